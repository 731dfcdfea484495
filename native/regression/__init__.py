"""Symbolic regression: fitting and varying formulas on the rows of a table."""
