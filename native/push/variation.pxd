from islands._native.core.kind cimport Kind
from islands._native.core.random cimport Rng
from islands._native.push.code cimport Language, Point
from islands._native.push.interpreter cimport PushInterpreter

# The bit numbers that `vary_genome` and `cross_genomes` return. They are stored in archives, so the
# order is fixed. The last four are also the values of `variation_method`.
cpdef enum Operator:
    MUTATION, CONJUGATION, META, NEWCOMER
    CROSSOVER, SELF_COMPOSITION, ASYMMETRIC_COLLISION, COLLISION


cdef class NativePushKind(Kind):
    cdef readonly Language language
    cdef PushInterpreter interpreter
    cdef int variation_method
    cdef Py_ssize_t initial_size
    cdef double conjugation_probability
    cdef bint keeps_clones
    cdef Point[:, ::1] scratch

    # Write to `target` the child that the interpreter's program builds from zippers of `first` and
    # `second`, which may be NULL. Returns whether it was replaced by a random program.
    cdef bint construct_offspring(self, Point* target, PushInterpreter interpreter,
                                  const Point* first, const Point* second, Rng* rng) noexcept nogil
    cdef void compose_programs(self, Point* target, const Point* f, const Point* g,
                               Rng* rng) noexcept nogil
    cdef void replace_subtree(self, Point* target, const Point* code, Py_ssize_t index,
                              const Point* part) noexcept nogil
