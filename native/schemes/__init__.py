"""The search loops of the built-in schemes."""
