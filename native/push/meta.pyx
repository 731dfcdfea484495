"""Meta-GP: a second population of Push programs creates the children, and evolves alongside."""

from libc.stdint cimport uint8_t

from islands._native.core.population cimport Individual
from islands._native.core.random cimport draw_below, draw_bernoulli
from islands._native.push.code cimport Point, count_points, is_same_code
from islands._native.push.interpreter cimport PushInterpreter
from islands._native.push.variation cimport META, NEWCOMER, NativePushKind
from islands._native.schemes.genetic cimport GenerationalLoop

import numpy as np

# A variation program gets a credit of 1 for a child that beats both parents, and this much for a
# new child that equals the better one.
cdef double NEUTRAL_CREDIT = 0.05
# Credits and child counts are multiplied by this in each generation.
cdef double CREDIT_DECAY = 0.8

# The columns of a variation program's row of doubles. Its points follow the header.
cdef enum:
    CREDIT, CHILD_COUNT, HEADER_LENGTH


def decode_variation_programs(bytes algorithm_state, Py_ssize_t count, Py_ssize_t max_size):
    """Return (mean credit, code) for each variation program that has created a child.

    Args:
        algorithm_state: From the saved state of a MetaGenerational.
        count: The number of variation programs.
        max_size: Their maximum size in points.
    """
    rows = np.frombuffer(algorithm_state)[-count * (HEADER_LENGTH + max_size):].reshape(count, -1)
    cdef bytes code
    programs = []
    for row in rows[rows[:, CHILD_COUNT] > 0]:
        code = row[HEADER_LENGTH:].tobytes()
        programs.append((float(row[CREDIT] / row[CHILD_COUNT]),
                         code[:count_points(<Point*><char*>code) * sizeof(Point)]))
    return programs


cdef class MetaGenerational(GenerationalLoop):
    """A generational loop in which variation programs take turns to create the children.

    The programs are appended to `algorithm_state`, so checkpoints and digests include them.
    """

    cdef NativePushKind genome_kind, program_kind
    cdef PushInterpreter interpreter
    cdef Py_ssize_t program_count, row_length
    cdef double turnover
    # The index of the program that creates the first child of the batch. The rows follow it.
    cdef double* next_program

    def create_variation_programs(self, NativePushKind program_kind, Py_ssize_t count,
                                  double turnover):
        """Create the variation programs, which are genomes of `program_kind`."""
        cdef Py_ssize_t index, base_state_size = len(self.algorithm_state)
        cdef Py_ssize_t max_size = program_kind.language.max_size
        self.genome_kind, self.program_kind = self.kind, program_kind
        self.program_count, self.turnover = count, turnover
        self.interpreter = PushInterpreter(self.genome_kind.language, max_size)
        self.row_length = HEADER_LENGTH + max_size
        self.algorithm_state = np.concatenate(
            [self.algorithm_state, np.zeros(1 + count * self.row_length)])
        self.state_values = <double*><size_t>self.algorithm_state.ctypes.data
        self.next_program = self.state_values + base_state_size
        for index in range(count):
            program_kind.create_genome(<uint8_t*>self.get_program(index), &self.context)

    cdef inline double* get_row(self, Py_ssize_t index) noexcept nogil:
        return self.next_program + 1 + index * self.row_length

    cdef inline Point* get_program(self, Py_ssize_t index) noexcept nogil:
        return <Point*>(self.get_row(index) + <Py_ssize_t>HEADER_LENGTH)

    cdef inline Py_ssize_t get_program_index(self, Py_ssize_t child) noexcept nogil:
        return (<Py_ssize_t>self.next_program[0] + child) % self.program_count

    cdef int create_children(self, Py_ssize_t count) except -1 nogil:
        cdef Py_ssize_t child, parent, mate
        cdef Individual* individual
        cdef Point* code
        cdef const Point* first
        cdef const Point* second
        self.selection.select_parents(self.population, self.fitness, self.selected_slots, 2 * count,
                                      &self.counters.rng)
        for child in range(count):
            parent, mate = self.selected_slots[2 * child], self.selected_slots[2 * child + 1]
            individual = self.copy_parent(child, parent)
            # A child is credited only against the better of its two parents.
            individual.parent_score = max(individual.parent_score,
                                          self.population.individuals[mate].score)
            code = <Point*>self.offspring.get_genome(child)
            first = <Point*>self.population.get_genome(parent)
            second = <Point*>self.population.get_genome(mate)
            self.interpreter.load_program(self.get_program(self.get_program_index(child)))
            if self.genome_kind.construct_offspring(code, self.interpreter, first, second,
                                                    &self.counters.rng):
                individual.operators = 1 << NEWCOMER
            elif not is_same_code(code, first) and not is_same_code(code, second):
                individual.operators = 1 << META
        return 0

    cdef int select_survivors(self, Py_ssize_t count) except -1 nogil:
        cdef Py_ssize_t index
        cdef Individual* child
        cdef double* row
        for index in range(count):
            child = &self.offspring.individuals[index]
            row = self.get_row(self.get_program_index(index))
            row[<int>CHILD_COUNT] += 1
            if child.operators == 1 << META and child.score >= child.parent_score:
                row[<int>CREDIT] += 1 if child.score > child.parent_score else NEUTRAL_CREDIT
        self.next_program[0] = self.get_program_index(count)
        for index in range(self.program_count):
            self.get_row(index)[<int>CREDIT] *= CREDIT_DECAY
            self.get_row(index)[<int>CHILD_COUNT] *= CREDIT_DECAY
            if draw_bernoulli(&self.counters.rng, self.turnover):
                self.replace_program()
        return GenerationalLoop.select_survivors(self, count)

    cdef inline double get_mean_credit(self, Py_ssize_t index) noexcept nogil:
        cdef double* row = self.get_row(index)
        return row[<int>CREDIT] / row[<int>CHILD_COUNT] if row[<int>CHILD_COUNT] else 0

    cdef Py_ssize_t run_tournament(self, int sign) noexcept nogil:
        """Return the best of three random programs, or the worst if `sign` is -1."""
        cdef Py_ssize_t candidate, winner = draw_below(&self.counters.rng, self.program_count)
        for _ in range(2):
            candidate = draw_below(&self.counters.rng, self.program_count)
            if sign * self.get_mean_credit(candidate) > sign * self.get_mean_credit(winner):
                winner = candidate
        return winner

    cdef void replace_program(self) noexcept nogil:
        """Replace a poor program with a child that one good program builds from two others."""
        cdef Py_ssize_t replaced_index = self.run_tournament(-1)
        cdef double* row = self.get_row(replaced_index)
        if not row[<int>CHILD_COUNT]:
            return
        self.program_kind.interpreter.load_program(self.get_program(self.run_tournament(1)))
        cdef const Point* first = self.get_program(self.run_tournament(1))
        cdef const Point* second = self.get_program(self.run_tournament(1))
        self.program_kind.construct_offspring(
            self.get_program(replaced_index), self.program_kind.interpreter, first, second,
            &self.counters.rng)
        row[<int>CREDIT] = row[<int>CHILD_COUNT] = 0
