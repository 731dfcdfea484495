"""Creates and varies Push programs, by subtree operators or by autoconstruction."""

from libc.stdint cimport uint8_t, uint32_t

from islands._native.core.kind cimport VariationContext
from islands._native.core.random cimport draw_below, draw_bernoulli, draw_uniform
from islands._native.push.code cimport (
    copy_code, count_points, get_spliced_size, is_same_code, splice_code,
)

import numpy as np

OPERATORS = tuple([operator.name.lower().replace("_", "-") for operator in Operator])

cdef enum:
    MAX_MUTATIONS = 64


cdef inline const Point* draw_donor(VariationContext* context) noexcept nogil:
    return <const Point*>(
        context.donors + draw_below(context.rng, context.donor_count) * context.donor_stride)


cdef class NativePushKind(Kind):
    """The native half of PushKind.

    Args:
        language: The atoms and the size limits.
        variation_method: "crossover" for standard GP, or the name of an autoconstruction operator.
        initial_size: The maximum size of a random program.
        conjugation_probability: The probability that a mutation takes its subtree from a donor.
        keeps_clones: Whether a constructed child that equals a parent is kept. Otherwise a random
            program replaces it.
    """

    def __init__(self, Language language, str variation_method, Py_ssize_t initial_size,
                 double conjugation_probability, bint keeps_clones):
        self.language = language
        self.interpreter = PushInterpreter(language)
        self.variation_method = OPERATORS.index(variation_method)
        self.initial_size = min(initial_size, language.max_size)
        self.conjugation_probability = conjugation_probability
        self.keeps_clones = keeps_clones
        self.capacity = language.max_size * sizeof(Point)
        self.scratch = np.zeros((2, language.max_size), np.uint64)

    cdef Py_ssize_t get_size(self, const uint8_t* genome) noexcept nogil:
        return count_points(<const Point*>genome) * sizeof(Point)

    cdef void create_genome(self, uint8_t* genome, VariationContext* context) noexcept nogil:
        self.language.generate_code(<Point*>genome, self.initial_size, context.rng)

    cdef void replace_subtree(self, Point* target, const Point* code, Py_ssize_t index,
                              const Point* part) noexcept nogil:
        """Splice `part` into `target`, a copy of `code`, unless the result would be too large."""
        if get_spliced_size(code, index, part) <= self.language.max_size:
            splice_code(target, code, index, part)

    cdef bint construct_offspring(self, Point* target, PushInterpreter interpreter,
                                  const Point* first, const Point* second, Rng* rng) noexcept nogil:
        cdef const Point* child = interpreter.construct_child(
            first, second, self.language.max_size, rng)
        if not child:
            child = first
        if not self.keeps_clones and (is_same_code(child, first)
                                      or second and is_same_code(child, second)):
            self.language.generate_code(target, self.initial_size, rng)
            return True
        if child != target:
            copy_code(target, child)
        return False

    cdef void compose_programs(self, Point* target, const Point* f, const Point* g,
                               Rng* rng) noexcept nogil:
        """Write g(g), f(g) or f(f, g) to `target`, according to `variation_method`."""
        self.interpreter.load_program(g if self.variation_method == SELF_COMPOSITION else f)
        cdef const Point* second = f if self.variation_method == COLLISION else NULL
        self.construct_offspring(target, self.interpreter, g, second, rng)

    cdef uint32_t vary_genome(self, uint8_t* genome, VariationContext* context) noexcept nogil:
        cdef Point* code = <Point*>genome
        cdef Point* parent = &self.scratch[0, 0]
        cdef const Point* part
        cdef Rng* rng = context.rng
        cdef Py_ssize_t index, available_size
        cdef uint32_t operators = 0
        if self.variation_method != CROSSOVER:
            part = draw_donor(context) if context.donor_count else parent
            copy_code(parent, code)
            self.compose_programs(code, part, parent, rng)
            return 1 << self.variation_method
        # The mutation scale is the mean number of subtrees to replace.
        for _ in range(<int>min(context.mutation_scale + draw_uniform(rng), MAX_MUTATIONS)):
            copy_code(parent, code)
            index = draw_below(rng, count_points(code))
            if context.donor_count and draw_bernoulli(rng, self.conjugation_probability):
                part = draw_donor(context)
                part += draw_below(rng, count_points(part))
                operators |= 1 << CONJUGATION
            else:
                part = &self.scratch[1, 0]
                available_size = (self.language.max_size - count_points(code)
                                  + count_points(code + index))
                self.language.generate_code(
                    <Point*>part, min(available_size, self.language.subtree_size), rng)
                operators |= 1 << MUTATION
            self.replace_subtree(code, parent, index, part)
        return operators

    cdef uint32_t cross_genomes(self, uint8_t* first, uint8_t* second,
                                VariationContext* context) noexcept nogil:
        cdef Point* first_parent = &self.scratch[0, 0]
        cdef Point* second_parent = &self.scratch[1, 0]
        copy_code(first_parent, <Point*>first)
        copy_code(second_parent, <Point*>second)
        if self.variation_method != CROSSOVER:
            self.compose_programs(<Point*>first, second_parent, first_parent, context.rng)
            self.compose_programs(<Point*>second, first_parent, second_parent, context.rng)
            return 1 << self.variation_method
        cdef Py_ssize_t first_index = draw_below(context.rng, count_points(first_parent))
        cdef Py_ssize_t second_index = draw_below(context.rng, count_points(second_parent))
        self.replace_subtree(<Point*>first, first_parent, first_index, second_parent + second_index)
        self.replace_subtree(<Point*>second, second_parent, second_index,
                             first_parent + first_index)
        return 1 << CROSSOVER

    cdef double compute_distance(self, const uint8_t* first, const uint8_t* second) noexcept nogil:
        """Return the fraction of points that match neither with aligned starts nor aligned ends."""
        cdef const Point* a = <const Point*>first
        cdef const Point* b = <const Point*>second
        cdef Py_ssize_t size_a = count_points(a), size_b = count_points(b)
        cdef Py_ssize_t i, match_count = 0, min_size = min(size_a, size_b)
        for i in range(min_size):
            match_count += a[i] == b[i] or a[size_a - min_size + i] == b[size_b - min_size + i]
        return 1 - <double>match_count / max(size_a, size_b)
