"""Writes files from a run: CSV tables, experiment directories and archives for sharing."""
