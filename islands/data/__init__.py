"""Readers for the files that users supply, and the split of rows into training and test sets."""
