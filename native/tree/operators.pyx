"""Exports the `Operator` enumeration of operators.pxd to Python."""
