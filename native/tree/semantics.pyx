"""Compares subtrees by their behaviour at fixed random points, for semantic crossover.

External primitives are never called. A hash of the arguments replaces each result.
"""

from libc.math cimport INFINITY, fabs

from islands._native.core.elementary cimport convert_to_bits
from islands._native.core.random cimport Rng, draw_below, draw_uniform, seed_rng
from islands._native.tree.interpreter cimport Frame, evaluate_node
from islands._native.tree.nodes cimport ACTION, MAX_ARITY, Node

import numpy as np

cdef enum:
    POINT_COUNT = 24
    SEQUENCE_LENGTH = 4

# A smaller relative difference is attributed to rounding, and ignored.
cdef double RELATIVE_TOLERANCE = 1e-6


cdef inline uint64_t update_hash(uint64_t state, uint64_t value) noexcept nogil:
    state = (state + value + 1) * 0x9E3779B97F4A7C15ULL
    return state ^ (state >> 29)


cdef class SemanticSampler(TreeInterpreter):
    """Samples values uniformly from `settings.semantic_range`, or from 0 and 1 if `is_boolean`."""

    def __init__(self, settings, bint is_boolean):
        cdef Rng rng
        super().__init__(settings)
        self.point_size = MAX_ARITY + SEQUENCE_LENGTH + len(settings.inputs)
        self.sequence_length = SEQUENCE_LENGTH
        seed_rng(&rng, 0, 0)
        low, high = settings.semantic_range
        values = [draw_below(&rng, 2) if is_boolean else low + (high - low) * draw_uniform(&rng)
                  for _ in range(POINT_COUNT * self.point_size)]
        self.point_array = np.array(values, float)
        self.points = <const double*><size_t>self.point_array.ctypes.data

    cdef double call_external(self, const Node* node, const double* arguments) noexcept nogil:
        cdef uint64_t result = update_hash(
            self.action_hash if node.op == ACTION else 0, node.data.index)
        cdef int i
        for i in range(node.arity):
            # NaN is hashed as 1, because its bit pattern differs between CPUs.
            result = update_hash(
                result, convert_to_bits(arguments[i]) if arguments[i] == arguments[i] else 1)
        if node.op == ACTION:
            self.action_hash = result
        # Map the top 24 bits to [-1, 1).
        return (result >> 40) / 8388608.0 - 1

    cdef bint read_sensor(self, const Node* node) noexcept nogil:
        return update_hash(self.action_hash, node.data.index) >> 63

    cdef void sample_subtree(self, const Location* location, double* values,
                             uint64_t* action_hashes) noexcept nogil:
        cdef Frame frame
        cdef int point
        self.load_program(location.program)
        for point in range(POINT_COUNT):
            frame.arguments = self.points + point * self.point_size
            self.sequence = frame.arguments + MAX_ARITY
            self.inputs = self.sequence + SEQUENCE_LENGTH
            frame.index = point % SEQUENCE_LENGTH
            frame.element = self.sequence[point % SEQUENCE_LENGTH]
            self.action_hash = point
            self.clear_stores()
            self.start_case()
            # Only the subtree's own actions count, not those of the iterations.
            self.action_hash = point
            values[point] = evaluate_node(self, location.node, &frame)
            action_hashes[point] = self.action_hash

    cdef double compute_distance(self, const Location* first,
                                 const Location* second) noexcept nogil:
        cdef double values[2][POINT_COUNT]
        cdef uint64_t action_hashes[2][POINT_COUNT]
        cdef double difference, total = 0
        cdef int point
        self.sample_subtree(first, values[0], action_hashes[0])
        self.sample_subtree(second, values[1], action_hashes[1])
        for point in range(POINT_COUNT):
            difference = fabs(values[0][point] - values[1][point])
            if not difference < INFINITY:
                return INFINITY
            if action_hashes[0][point] != action_hashes[1][point]:
                total += 1
            elif difference > RELATIVE_TOLERANCE * fabs(values[0][point]):
                total += difference
        return total / POINT_COUNT
