"""The compiled modules. The .pxd files in core/ document the contracts for Cython plug-ins."""
