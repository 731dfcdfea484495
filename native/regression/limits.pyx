"""Exports the `FormulaLimit` enumeration of limits.pxd to Python."""
