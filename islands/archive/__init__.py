"""Reads and writes a run directory and its HDF5 archive. docs/archive.md specifies the format.

Importing this package does not import h5py. Only `segment` and its importers do.
"""
