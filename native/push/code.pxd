# The representation of Push code.
#
# Code is a flat array of points in depth-first order. A point is an atom or a list header. The size
# of a list is its point count, header included, and its length is the number of its direct items.
#
# A point is NaN-boxed in 64 bits. A float is stored as itself. Every other point is a NaN, which no
# program can compute, with 8 bits of operation and 44 bits of payload.

from libc.stdint cimport int64_t, uint32_t, uint64_t
from libc.string cimport memcmp, memcpy

from islands._native.core.random cimport Rng

ctypedef uint64_t Point

cdef extern from *:
    """
    #ifdef ISLANDS_CHECKED
    #define assert_in_bounds(test) ((test) ? (void)0 : Py_FatalError("Push access out of bounds"))
    #else
    #define assert_in_bounds(test) ((void)0)
    #endif
    #define NAN_BOX 0xFFF0000000000000ULL
    #define PAYLOAD_MASK ((1ULL << 44) - 1)
    #define MAGNITUDE_LIMIT 1e12
    """
    # Cython does not check pointer arithmetic, so the checked build asserts these conditions.
    void assert_in_bounds(bint condition) noexcept nogil
    const uint64_t NAN_BOX, PAYLOAD_MASK
    # Numbers saturate at this magnitude. Integers up to it are exact as doubles.
    const double MAGNITUDE_LIMIT

cpdef enum Stack:
    INTEGER, FLOAT, BOOLEAN, NAME, CODE, EXEC, ZIP

cdef enum:
    STACK_COUNT = 7
    # A list header's payload is `length << SIZE_BITS | size`.
    SIZE_BITS = 22
    # An instruction's payload has a stack in its low bits, and may have a tag or a second stack
    # in the others.
    STACK_BITS = 3
    # A name is an integer in this base, with one nonzero digit for each character.
    NAME_BASE = 45
    TAG_LIMIT = 1000

cpdef enum Operation:
    INTEGER_VALUE, LIST, BOOLEAN_VALUE, NAME_VALUE, INPUT
    # A list on a stack. The payload is the list's offset in the interpreter's heap.
    REFERENCE
    # An ephemeral random constant: the code generator replaces it with a random literal.
    CONSTANT
    # The rest are instructions. The payload is the stack that they operate on.
    EQUAL, DEFINE, DUP, POP, SWAP, ROT, FLUSH, STACKDEPTH, YANK, YANKDUP, SHOVE, RAND, CONVERT
    ADD, SUBTRACT, MULTIPLY, DIVIDE, MODULO, MIN, MAX, LESS, GREATER, SIN, COS, TAN, AND, OR, NOT
    CHOOSE, DO_RANGE, DO_COUNT, DO_TIMES, DO, K, S, Y
    APPEND, ATOM, CAR, CDR, CONS, CONTAINER, CONTAINS, DEFINITION, DISCREPANCY, EXTRACT, INSERT
    INSTRUCTIONS, LENGTH, PAIR, MEMBER, NOOP, NTH, NTHCDR, IS_NULL, POSITION, SIZE, SUBST
    QUOTE_NAME, RANDBOUNDNAME, TAG, UNTAG, TAGGED
    DOWN, LEFT, RIGHT, ROOT, RLOC, RRLOC, REGROW, SWAPSUB

ctypedef union PointBits:
    double number
    Point point


cdef inline Point box_point(int operation, int64_t payload) noexcept nogil:
    return NAN_BOX | <Point>operation << 44 | <Point>payload & PAYLOAD_MASK


cdef inline uint32_t get_operation(Point point) noexcept nogil:
    """For a float, the result is above every Operation."""
    return <uint32_t>((point ^ NAN_BOX) >> 44)


cdef inline int64_t get_payload(Point point) noexcept nogil:
    return point & PAYLOAD_MASK


cdef inline int64_t get_integer(Point point) noexcept nogil:
    return <int64_t>(point << 20) >> 20


cdef inline double get_number(int stack, Point point) noexcept nogil:
    cdef PointBits bits
    bits.point = point
    return bits.number if stack == FLOAT else <double>get_integer(point)


cdef inline Point box_literal(int stack, double number) noexcept nogil:
    """Return the point of an integer, a float or a Boolean, saturated at MAGNITUDE_LIMIT."""
    cdef PointBits bits
    if stack == BOOLEAN:
        return box_point(BOOLEAN_VALUE, number != 0)
    # Adding zero turns -0.0 into 0.0, so that equal floats have equal bits.
    bits.number = max(min(number, MAGNITUDE_LIMIT), -MAGNITUDE_LIMIT) + 0.0
    return bits.point if stack == FLOAT else box_point(INTEGER_VALUE, <int64_t>bits.number)


cdef inline Point box_list(Py_ssize_t size, Py_ssize_t length) noexcept nogil:
    return box_point(LIST, length << SIZE_BITS | size)


cdef inline bint is_list(const Point* code) noexcept nogil:
    return get_operation(code[0]) == LIST


cdef inline Py_ssize_t count_points(const Point* code) noexcept nogil:
    return code[0] & ((1 << SIZE_BITS) - 1) if is_list(code) else 1


cdef inline Py_ssize_t get_length(const Point* code) noexcept nogil:
    """Return the number of direct items. An atom has length 1."""
    return get_payload(code[0]) >> SIZE_BITS if is_list(code) else 1


cdef inline bint is_same_code(const Point* first, const Point* second) noexcept nogil:
    return first[0] == second[0] and not memcmp(first, second, count_points(first) * sizeof(Point))


cdef inline void copy_code(Point* target, const Point* code) noexcept nogil:
    memcpy(target, code, count_points(code) * sizeof(Point))


cdef inline Py_ssize_t find_child(const Point* code, Py_ssize_t node,
                                  Py_ssize_t index) noexcept nogil:
    """Return the index of the child of `node` whose subtree contains the point `index`."""
    node += 1
    while node + count_points(code + node) <= index:
        node += count_points(code + node)
    return node


cdef inline Py_ssize_t find_parent(const Point* code, Py_ssize_t index) noexcept nogil:
    """Return the index of the list that directly contains the point `index`, or 0 for the root."""
    cdef Py_ssize_t parent = 0, node = 0
    while node < index:
        parent, node = node, find_child(code, node, index)
    return parent


cdef inline Py_ssize_t get_spliced_size(const Point* code, Py_ssize_t index,
                                        const Point* part) noexcept nogil:
    return count_points(code) - count_points(code + index) + count_points(part)


cdef inline void splice_code(Point* target, const Point* code, Py_ssize_t index,
                             const Point* part) noexcept nogil:
    """Write `code` with `part` in place of the subtree at `index`. Neither may overlap `target`."""
    cdef Py_ssize_t node = 0, old_size = count_points(code + index), new_size = count_points(part)
    assert_in_bounds(0 <= index < count_points(code))
    memcpy(target, code, index * sizeof(Point))
    copy_code(target + index, part)
    memcpy(target + index + new_size, code + index + old_size,
           (count_points(code) - index - old_size) * sizeof(Point))
    while node < index:
        target[node] += new_size - old_size
        node = find_child(code, node, index)


# The atoms that random code is drawn from, and the limits on program size and run time.
cdef class Language:
    cdef const Point[::1] atoms
    # The range of random constants, indexed by INTEGER and FLOAT.
    cdef double[2] min_constant
    cdef double[2] max_constant
    cdef readonly Py_ssize_t max_size, subtree_size, max_steps
    # Scratch space for the sizes of one list's items.
    cdef Py_ssize_t[::1] item_sizes

    cdef Point draw_constant(self, int stack, Rng* rng) noexcept nogil
    cdef Point draw_atom(self, Rng* rng) noexcept nogil
    # Write random code whose size is uniform from 1 to `max_size` points.
    cdef void generate_code(self, Point* code, Py_ssize_t max_size, Rng* rng) noexcept nogil
