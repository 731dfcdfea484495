"""Compares groups of runs: summaries, statistical tests and their tables."""
