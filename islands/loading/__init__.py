"""Builds the components of an experiment, from its file or from a stored run."""
