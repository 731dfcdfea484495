# The reference interpreter, which runs any program on one fitness case at a time. The specialised
# evaluators (`evaluate_block`, ant.pyx, parity.pyx) must give the same results.

from libc.stdint cimport int64_t

from islands._native.tree.nodes cimport SLOT_COUNT, Node

cdef enum:
    # The maximum case count of `evaluate_block`.
    BLOCK_SIZE = 256

# The values of one input: case i has values[i * stride].
ctypedef struct StridedColumn:
    const double* values
    Py_ssize_t stride

# The local variables of one call to a definition.
ctypedef struct Frame:
    const double* arguments
    double index
    double element

# The run-time state of one definition.
ctypedef struct DefinitionState:
    const Node* definition
    # An iteration's result.
    double value
    # A store's cells. A stack or queue is a ring buffer that holds `count` values from `start`.
    double* cells
    int start
    int count


cdef class TreeInterpreter:
    cdef readonly int64_t max_steps
    cdef int max_passes, max_recursion
    # The external primitives, indexed by `data.index`.
    cdef public list callables
    # The first exception that a callable raised, or None.
    cdef object pending_error
    # The first argument of the user's actions.
    cdef object world

    # The current fitness case. The caller sets these.
    cdef const double* inputs
    cdef const double* sequence
    cdef Py_ssize_t sequence_length

    cdef const Node* program
    # Indexed by slot.
    cdef DefinitionState states[SLOT_COUNT]
    # The cells of all stores. `cell_count` exceeds `cell_capacity` only if allocation failed.
    cdef double* cells
    cdef Py_ssize_t cell_count, cell_capacity
    cdef int64_t remaining_steps
    cdef int recursion_depth
    # While this is set, no definition body and no external primitive runs.
    cdef bint is_halted

    # `program` is not copied, and must stay valid while it is loaded.
    cdef void load_program(self, const Node* program) noexcept nogil
    cdef void clear_stores(self) noexcept nogil
    # Reset the step limit and `is_halted`, and compute the result of each iteration.
    cdef void start_case(self) noexcept nogil
    # Call `start_case` and evaluate the result branch. Return NaN if the program was halted.
    cdef double run_case(self) noexcept nogil
    # Raise and clear `pending_error`, if there is one.
    cdef int raise_pending_error(self) except -1

    # A problem that has its own world overrides these two.
    cdef double call_external(self, const Node* node, const double* arguments) noexcept nogil
    cdef bint read_sensor(self, const Node* node) noexcept nogil


# Return the value of the subtree at `node`. `frame` may be NULL in the result branch.
cdef double evaluate_node(TreeInterpreter interpreter, const Node* node,
                          const Frame* frame) noexcept nogil

# Return whether `evaluate_block` can run the program: one branch, with no sequence access and no
# external primitives.
cdef bint is_vectorizable(const Node* program) noexcept nogil
# Write the values of a vectorizable subtree in the cases [start, start + count) to out[:count].
cdef void evaluate_block(const Node* node, const StridedColumn* inputs, Py_ssize_t start, int count,
                         double* out) noexcept nogil
