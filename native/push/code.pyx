"""Encodes and decodes Push points for Python, and generates random code."""

cimport cython

from islands._native.core.random cimport draw_below, draw_uniform

import numpy as np

MAX_MAGNITUDE = MAGNITUDE_LIMIT
POINT_BYTES = sizeof(Point)
TAG_COUNT = TAG_LIMIT
STACK_CODE_COUNT = 1 << STACK_BITS
NAME_SYMBOL_COUNT = NAME_BASE - 1

cdef enum:
    # Random code uses few distinct names, so that it is likely to reuse a name that it has defined.
    COMMON_NAME_COUNT = 8


def encode_point(int operation, int64_t low=0, int64_t high=0):
    """Return the point with the payload `high << STACK_BITS | low`."""
    return box_point(operation, high << STACK_BITS | low)


def encode_number(int stack, double number):
    """Return the point of a literal on the INTEGER, FLOAT or BOOLEAN stack."""
    return box_literal(stack, number)


def encode_list(Py_ssize_t size, Py_ssize_t length):
    """Return the header of a list with `size` points and `length` direct items."""
    return box_list(size, length)


def decode_point(Point point):
    """Return (operation, value). A float's operation is None, and a list's value is its size."""
    cdef uint32_t operation = get_operation(point)
    if operation > SWAPSUB:
        return None, get_number(FLOAT, point)
    if operation == LIST:
        return operation, count_points(&point)
    return operation, get_integer(point) if operation == INTEGER_VALUE else get_payload(point)


@cython.final
cdef class Language:
    """The atoms that random code is drawn from, and the limits on program size and run time."""

    def __init__(self, atoms, integer_range, float_range, max_size, subtree_size, max_steps):
        self.atoms = np.array(atoms, np.uint64)
        self.min_constant[<int>INTEGER], self.max_constant[<int>INTEGER] = integer_range
        self.min_constant[<int>FLOAT], self.max_constant[<int>FLOAT] = float_range
        self.max_size, self.subtree_size = max_size, min(subtree_size, max_size)
        self.max_steps = max_steps
        self.item_sizes = np.zeros(max_size, np.intp)

    cdef Point draw_constant(self, int stack, Rng* rng) noexcept nogil:
        if stack == NAME:
            return box_point(NAME_VALUE, 1 + draw_below(rng, COMMON_NAME_COUNT))
        if stack == BOOLEAN:
            return box_point(BOOLEAN_VALUE, draw_below(rng, 2))
        cdef double span = self.max_constant[stack] - self.min_constant[stack]
        if stack == FLOAT:
            return box_literal(FLOAT, self.min_constant[stack] + span * draw_uniform(rng))
        cdef int64_t offset = <int64_t>((span + 1) * draw_uniform(rng))
        return box_literal(INTEGER, self.min_constant[stack] + offset)

    cdef Point draw_atom(self, Rng* rng) noexcept nogil:
        cdef Point atom = self.atoms[draw_below(rng, self.atoms.shape[0])]
        if get_operation(atom) == CONSTANT:
            return self.draw_constant(get_payload(atom), rng)
        # A tag of TAG_LIMIT is a placeholder for a random tag.
        if TAG <= get_operation(atom) <= TAGGED and get_payload(atom) >> STACK_BITS == TAG_LIMIT:
            return atom - (<Point>(1 + draw_below(rng, TAG_LIMIT)) << STACK_BITS)
        return atom

    cdef void generate_code(self, Point* code, Py_ssize_t max_size, Rng* rng) noexcept nogil:
        """Push 3's RANDOM-CODE. A subtree's first point holds its size until it is generated."""
        cdef Py_ssize_t node, child, remaining, length, other, size = 1 + draw_below(rng, max_size)
        assert_in_bounds(1 <= max_size <= self.max_size)
        code[0] = size
        for node in range(size):
            remaining, length = code[node] - 1, 0
            if not remaining:
                code[node] = self.draw_atom(rng)
                continue
            while remaining:
                # Inside-out Fisher-Yates shuffle of the item sizes.
                other = draw_below(rng, length + 1)
                self.item_sizes[length] = self.item_sizes[other]
                self.item_sizes[other] = 1 + draw_below(rng, remaining - 1)
                remaining -= self.item_sizes[other]
                length += 1
            code[node] = box_list(code[node], length)
            child = node + 1
            for other in range(length):
                code[child] = self.item_sizes[other]
                child += self.item_sizes[other]
