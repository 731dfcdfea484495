from libc.stdint cimport uint64_t

from islands._native.core.random cimport Rng
from islands._native.tree.grammar cimport Grammar
from islands._native.tree.nodes cimport MAX_ARITY, Node


cdef class ArchitectureOperators:
    cdef Grammar grammar
    cdef int max_definitions, max_arguments, max_store_size

    # The remaining attributes are valid only during a call of `apply_operator`.
    cdef Rng* rng
    cdef object scratch_array
    # The working copy of the program, and buffers in which to build a definition and a subtree.
    cdef Node* program
    cdef Node* new_definition
    cdef Node* new_subtree
    # Bit `slot` is set if calling that definition reads or changes state.
    cdef uint64_t impure_slot_mask
    # The subtrees that become the arguments of a call to a new definition.
    cdef const Node* lifted_subtrees[MAX_ARITY]
    cdef int lifted_count, max_lifted_count

    # Apply an architecture-altering `Operator`. If it is not applicable, leave `program` unchanged
    # and return False.
    cdef bint apply_operator(self, int operator, Node* program, Rng* rng) noexcept nogil
