"""Experiment files, the validation of settings, and their comparison on resume."""
