"""Creates and varies critter programs, by point mutation and by cut-and-splice crossover."""

from libc.stdint cimport uint8_t, uint16_t, uint32_t
from libc.string cimport memcpy, memmove

from islands._native.core.kind cimport Kind, VariationContext
from islands._native.core.random cimport Rng, draw_below, draw_bernoulli, draw_uniform
from islands._native.critter.genome cimport HEADER_SIZE, get_length, get_program

import numpy as np

# The bit numbers that `vary_genome` and `cross_genomes` return. They are stored in archives, so the
# order is fixed.
cpdef enum Operator:
    SUBSTITUTION, INSERTION, DELETION, CONJUGATION, CROSSOVER

OPERATORS = tuple([member.name.lower() for member in Operator])

cdef enum:
    MAX_MUTATIONS = 64


cdef class NativeCritterKind(Kind):
    """The native half of CritterKind, whose settings the arguments are."""

    cdef int program_count, instruction_count
    cdef Py_ssize_t min_initial_length, max_initial_length, max_length
    cdef double conjugation_probability
    cdef uint8_t[::1] scratch

    def __init__(self, int program_count, int instruction_count, initial_lengths,
                 Py_ssize_t max_length, double conjugation_probability):
        self.program_count, self.instruction_count = program_count, instruction_count
        self.min_initial_length, self.max_initial_length = initial_lengths
        self.max_length, self.conjugation_probability = max_length, conjugation_probability
        self.capacity = HEADER_SIZE + program_count * max_length
        self.scratch = np.zeros(self.capacity, np.uint8)

    cdef Py_ssize_t get_size(self, const uint8_t* genome) noexcept nogil:
        return HEADER_SIZE + get_length(genome, 0) + get_length(genome, 1)

    cdef void create_genome(self, uint8_t* genome, VariationContext* context) noexcept nogil:
        cdef Py_ssize_t index
        cdef int program
        (<uint16_t*>genome)[1] = 0
        for program in range(self.program_count):
            (<uint16_t*>genome)[program] = self.min_initial_length + draw_below(
                context.rng, self.max_initial_length - self.min_initial_length + 1)
        for index in range(HEADER_SIZE, self.get_size(genome)):
            genome[index] = draw_below(context.rng, self.instruction_count)

    cdef bint replace_range(self, uint8_t* genome, int program, Py_ssize_t start,
                            Py_ssize_t removed_count, const uint8_t* added,
                            Py_ssize_t count) noexcept nogil:
        """Replace `removed_count` instructions at `start` with as many of `added` as fit.

        Returns False, and changes nothing, if the program would become empty or stay as it is.
        """
        cdef Py_ssize_t kept_count = get_length(genome, program) - removed_count
        cdef uint8_t* target = get_program(genome, program) + start
        count = min(count, self.max_length - kept_count)
        if not kept_count + count or not removed_count + count:
            return False
        memmove(target + count, target + removed_count,
                genome + self.get_size(genome) - (target + removed_count))
        memcpy(target, added, count)
        (<uint16_t*>genome)[program] = kept_count + count
        return True

    cdef void replace_tail(self, uint8_t* genome, int program, Py_ssize_t cut, const uint8_t* other,
                           Py_ssize_t other_cut) noexcept nogil:
        self.replace_range(genome, program, cut, get_length(genome, program) - cut,
                           get_program(other, program) + other_cut,
                           get_length(other, program) - other_cut)

    cdef uint32_t vary_genome(self, uint8_t* genome, VariationContext* context) noexcept nogil:
        cdef Rng* rng = context.rng
        cdef const uint8_t* donor
        cdef uint8_t instruction
        cdef uint32_t operators = 0
        cdef int program, operator
        cdef Py_ssize_t position
        # The mutation scale is the mean number of changes.
        for _ in range(<int>min(context.mutation_scale + draw_uniform(rng), MAX_MUTATIONS)):
            program, operator = draw_below(rng, self.program_count), draw_below(rng, 3)
            position = draw_below(rng, get_length(genome, program) + (operator == INSERTION))
            instruction = draw_below(rng, self.instruction_count)
            if context.donor_count and draw_bernoulli(rng, self.conjugation_probability):
                donor = context.donors + draw_below(rng, context.donor_count) * context.donor_stride
                self.replace_tail(genome, program, position, donor,
                                  draw_below(rng, get_length(donor, program)))
                operators |= 1 << CONJUGATION
            elif self.replace_range(genome, program, position, operator != INSERTION, &instruction,
                                    operator != DELETION):
                operators |= 1 << operator
        return operators

    cdef uint32_t cross_genomes(self, uint8_t* first, uint8_t* second,
                                VariationContext* context) noexcept nogil:
        """Cut each parent's program at an independent random index, and exchange the tails."""
        cdef Py_ssize_t first_cut, second_cut
        cdef int program
        memcpy(&self.scratch[0], first, self.get_size(first))
        for program in range(self.program_count):
            first_cut = draw_below(context.rng, get_length(first, program))
            second_cut = draw_below(context.rng, get_length(second, program))
            self.replace_tail(first, program, first_cut, second, second_cut)
            self.replace_tail(second, program, second_cut, &self.scratch[0], first_cut)
        return 1 << CROSSOVER
