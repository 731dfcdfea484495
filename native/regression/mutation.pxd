# Mutates a formula one term at a time.
#
# The columns of a table can have any units, so each new constant is drawn on the scale of the
# subtree that it is combined with.

from libc.stdint cimport uint32_t

from islands._native.core.random cimport Rng
from islands._native.regression.formula cimport Formula
from islands._native.regression.intervals cimport Interval
from islands._native.tree.grammar cimport Grammar
from islands._native.tree.nodes cimport Node


cdef class FormulaMutator:
    cdef Grammar grammar
    cdef const Interval* input_bounds
    cdef int max_terms
    # Bit `op` is set if `genome.functions` includes that operation.
    cdef uint32_t function_mask
    # These are valid only during a call of `mutate_program`.
    cdef Rng* rng
    cdef Formula formula, mate_formula

    # Mutate `program`, possibly with a term of the program `mate`. The changed term becomes the
    # last. Return the bit of the most similar tree `Operator`, or 0 if `program` is unchanged.
    cdef uint32_t mutate_program(self, Node* program, const Node* mate, Rng* rng) noexcept nogil

    # Internal steps
    cdef int mutate_formula(self, const Node* mate) noexcept nogil
    cdef int mutate_term(self, Node* term) noexcept nogil
    cdef Node draw_input(self) noexcept nogil
    cdef const Node* draw_function(self) noexcept nogil
    cdef double draw_log_normal(self, double sigma) noexcept nogil
    cdef void generate_subtree(self, Node* out) noexcept nogil
    cdef void draw_operand(self, Node* out, double copy_probability) noexcept nogil
    cdef void wrap_in_random_function(self, Node* tree) noexcept nogil
    cdef void apply_unary(self, Node* tree, int op) noexcept nogil
    cdef void apply_binary(self, Node* tree, int op, Node* other) noexcept nogil
    cdef void apply_constant(self, Node* tree, int op, double value) noexcept nogil
    cdef void add_random_offset(self, Node* tree, Interval bounds) noexcept nogil
    cdef void shift_away_from_zero(self, Node* tree, bint must_be_positive) noexcept nogil
    cdef Interval estimate_bounds(self, const Node* tree) noexcept nogil
