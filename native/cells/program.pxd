# A genome as the kernel runs it: a list of rules over planes, with nothing left to check.
#
# A rule is some tests and then some effects. A gene gives one rule for each symmetric copy, and
# more if tests follow its effects. Code that cannot affect the result is left out.

from libc.stdint cimport int16_t, int32_t, uint8_t, uint16_t, uint32_t, uint64_t

from islands._native.cells.genome cimport (
    DIRECTION_COUNT, FIRST_MODULE_REGISTER, Genome, Operand,
)

cdef enum:
    # The action flags of a cell are a bit for each direction to divide in, and this.
    DEATH_FLAG = 16
    # Module registers are renumbered to follow the other variables.
    MAX_MODULE_REGISTERS = 128
    LOCAL_VARIABLE_COUNT = FIRST_MODULE_REGISTER + MAX_MODULE_REGISTERS
    MAX_STATE_PLANES = LOCAL_VARIABLE_COUNT * DIRECTION_COUNT
    # Memoized rules may read the plain values of this many numeric registers, from r0.
    MEMO_KEY_COUNT = 8
    # In `observed`, the bits below this are the messages.
    OBSERVE_REGISTERS = 256
    OBSERVE_ALL = 2 * OBSERVE_REGISTERS - 1

cdef enum Action:
    # Tests leave their result in the sign bit. SIGN is that of plane + value, which wraps around,
    # so that one addition does for "below" and for "at least". The others are xored with `flip`.
    SIGN, EQUAL, ABOVE, ABOVE_PLANE, EQUAL_PLANE, ODD
    # Effects with a constant: plane = value, plane += value, plane |= value.
    PUT, PUT_SUM, PUT_BITS
    # Effects with another plane, in the order of their opcodes.
    PUT_PLANE, PUT_PLANE_SUM, PUT_PLANE_DIFFERENCE, PUT_MAXIMUM, PUT_MINIMUM
    # The next colour is `other`, except where that is empty.
    PAINT_PLANE
    # Only the kernel uses these.
    LOAD_MASK, FIRST_SIGN, WIDEN, PRODUCE

# Constants are held in both halves of a word, or for a colour in all four quarters.
ctypedef struct Operation:
    int16_t* plane
    const int16_t* other
    int32_t value
    int32_t flip
    Action action

ctypedef struct Rule:
    # The first two SIGN tests of a gene are stored here, so that many rules take no loop.
    int16_t* first_planes[2]
    int32_t first_values[2]
    # Its other operations: SIGN tests, other tests, and effects.
    const Operation* tests
    const Operation* other_tests
    const Operation* effects
    const Operation* end
    # Only a production that cannot overflow. Any other is among the effects.
    int16_t* production
    int32_t amount
    int32_t colour
    int16_t gene_index
    # Whether it continues with the mask of the rule before it.
    uint8_t continues
    uint8_t has_operations
    uint8_t paints
    # Nonzero if any cell has passed its tests.
    uint64_t has_run

# The values of one slot of one variable, at every site.
ctypedef struct StatePlane:
    int16_t* values
    # By direction: what cells read of it, or NULL.
    int16_t* views[<int>DIRECTION_COUNT]
    Operand operand
    bint is_written
    # Whether it can affect a colour. Otherwise it is only observed.
    bint is_causal

# A copy of a plane as cells read it: shifted, with noise, and as the step began.
ctypedef struct View:
    int16_t* values
    const int16_t* source
    Operand operand
    bint is_constant

# A register whose values come from outside, and which no gene writes.
ctypedef struct Binding:
    Operand operand
    int16_t* values

# The planes that every grid has. Message i starts at messages + i * stride, and so on.
ctypedef struct FixedPlanes:
    int16_t* zeros
    int16_t* colours
    int16_t* next_colours
    int16_t* inputs
    int16_t* action_flags
    int16_t* messages
    int16_t* productions
    int16_t* memo_keys
    Py_ssize_t stride


cdef class PlanePool:
    """Aligned planes with zeros on both sides, allocated on demand and kept for reuse."""

    cdef void** allocations
    cdef Py_ssize_t capacity, allocated_count, used_count
    cdef Py_ssize_t plane_length, guard_length

    # Return a plane with arbitrary values at its sites. All are released by zeroing `used_count`.
    cdef int16_t* acquire_plane(self) noexcept nogil


cdef class Program:
    # Inputs of `compile_genome`.

    cdef FixedPlanes planes
    # The messages and registers that must be computed even if no gene reads them.
    cdef uint32_t observed
    # Whether the observed ones must also settle, for a state to count as a fixed point.
    cdef bint observes_causally
    cdef bint has_noise
    cdef bint uses_memo
    cdef const Binding* bindings
    cdef int binding_count

    # Its results.

    cdef Rule* rules
    cdef int rule_count
    # The rules [memo_start, memo_stop) only set a constant colour from the registers whose bits are
    # in `memo_key_bits`. If `uses_memo`, they read those from the memo's key planes.
    cdef int memo_start, memo_stop
    cdef uint32_t memo_key_bits
    cdef StatePlane* state_planes
    cdef int state_plane_count
    cdef View* views
    cdef int view_count
    # A bit for each message that is read or observed, is read, and is produced.
    cdef uint32_t needed_messages, causal_messages, produced_messages
    cdef bint divides, dies

    cdef PlanePool pool
    cdef Operation* operations
    cdef Py_ssize_t rule_capacity, operation_capacity
    cdef int plane_capacity, view_capacity
    cdef Rule* rule
    cdef Operation* operation
    cdef int first_test_count
    cdef bint is_in_memo
    cdef int production_bounds[8]
    cdef uint16_t module_registers[<int>MAX_MODULE_REGISTERS]
    cdef int module_register_count
    # By local variable: a bit for each slot that is needed, and that is causal.
    cdef uint16_t needed_slots[<int>LOCAL_VARIABLE_COUNT]
    cdef uint16_t causal_slots[<int>LOCAL_VARIABLE_COUNT]
    # By local variable and slot: 1 + the index in `state_planes`, or 0.
    cdef uint16_t plane_numbers[<int>MAX_STATE_PLANES]

    cdef void compile_genome(self, const Genome* genome) noexcept nogil
    # Return the plane of an operand's variable and slot, or NULL if the program has none.
    cdef int16_t* find_plane(self, Operand operand) noexcept nogil
    # The same, but add a plane of zeros if the program has none.
    cdef int16_t* acquire_plane(self, Operand operand) noexcept nogil
