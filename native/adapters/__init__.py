"""Implementations of the Cython contracts that delegate to plug-ins written in Python."""
