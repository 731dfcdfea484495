"""Converts between a critter's genome and its two programs, for Python."""

from libc.stdint cimport uint16_t


def encode_programs(bytes outside not None, bytes inside not None):
    """Return the genome with these programs, each a byte string of instruction codes."""
    cdef uint16_t[2] lengths = [len(outside), len(inside)]
    return (<char*>lengths)[:HEADER_SIZE] + outside + inside


def decode_programs(bytes genome not None):
    """Return the programs for outside and inside the scent. The second may be empty."""
    if len(genome) < HEADER_SIZE:
        raise ValueError(f"a critter's genome has at least {HEADER_SIZE} bytes, not {len(genome)}")
    cdef Py_ssize_t boundary = HEADER_SIZE + get_length(genome, 0)
    return genome[HEADER_SIZE:boundary], genome[boundary:]
