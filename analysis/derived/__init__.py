"""Computes the data behind the attributes of `Run` that the archive does not store directly."""
