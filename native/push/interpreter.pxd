# The Push 3 interpreter.
#
# Stacks hold points. Lists are immutable and live in the heap, so a stack holds a REFERENCE to one.
# A zipper is a tree with a location in it: `heap offset of the root << 32 | index of the location`.

cimport cython
from libc.stdint cimport int64_t

from islands._native.push.code cimport STACK_COUNT, Language, Point, assert_in_bounds
from islands._native.core.random cimport Rng

cdef enum:
    MAX_BINDINGS = 1000

ctypedef struct Bindings:
    Py_ssize_t count
    int64_t keys[MAX_BINDINGS]
    Point values[MAX_BINDINGS]

ctypedef struct InterpreterState:
    Point* bottom[STACK_COUNT]
    # One past the top item.
    Point* top[STACK_COUNT]
    Point* heap
    # The first unused point of the heap.
    Point* heap_top
    # A run ends once the heap or the EXEC stack has grown beyond its limit.
    Point* heap_limit
    Point* exec_limit
    # The maximum size in points of code that an instruction builds.
    Py_ssize_t code_limit
    Point* scratch
    const Point* inputs
    Py_ssize_t input_count
    Rng* rng
    bint is_quoting_name
    Bindings names
    Bindings tags


@cython.final
cdef class PushInterpreter:
    cdef InterpreterState state
    cdef readonly Language language
    cdef Py_ssize_t stack_size, heap_size
    # The total over all runs so far.
    cdef public int64_t step_count

    # Copy a program to the heap. It can then be run any number of times.
    cdef void load_program(self, const Point* program) noexcept nogil
    # Run the loaded program. It starts on CODE and EXEC, and each input literal on its own stack.
    cdef void run_program(self, const Point* inputs, Py_ssize_t count, Rng* rng) noexcept nogil
    # Run the loaded program on zippers of `second`, unless NULL, and of `first` on top. Returns the
    # root of the top zipper, valid until the next run, or NULL if it exceeds `max_size` points.
    cdef const Point* construct_child(self, const Point* first, const Point* second,
                                      Py_ssize_t max_size, Rng* rng) noexcept nogil

    cdef void reset_state(self, Rng* rng) noexcept nogil
    cdef void run_until_limit(self) noexcept nogil
    cdef inline void check_bounds(self) noexcept nogil
    cdef const Point* validate_code(self, bytes code) except NULL


cdef inline Py_ssize_t get_depth(InterpreterState* state, int stack) noexcept nogil:
    return state.top[stack] - state.bottom[stack]


cdef inline Point* get_item(InterpreterState* state, int stack, Py_ssize_t index) noexcept nogil:
    """The top item has index 0."""
    assert_in_bounds(0 <= index < get_depth(state, stack))
    return state.top[stack] - 1 - index
