"""Finds, archives, loads and calls the Python code that an experiment names."""
