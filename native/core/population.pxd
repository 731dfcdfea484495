# The storage of individuals: four parallel arrays of records, genomes, errors and traces.
#
# A slot is an index into these arrays. Internally a higher score is always better, whatever the
# problem's goal, and a failed evaluation scores -infinity.

from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy

from islands._native.core.kind cimport EXPRESSED_WORDS, Kind

cdef enum EvaluationStatus:
    UNSCORED = 0
    SCORED = 1
    SOLVED = 2
    FAILED = 3
    # The evaluation stopped early because it could not reach `threshold`. The score is -infinity.
    ABANDONED = 4

# An individual's record. Its bytes are digested and stored in checkpoints, so it has no padding and
# its layout must not change. `INDIVIDUAL_DTYPE` mirrors it.
ctypedef struct Individual:
    # Unique in the run, and increasing on each island.
    int64_t id
    # 0 for a random individual.
    int64_t parent_id
    # The nearest ancestor, itself included, that was an island's best. Phylogenies link these.
    int64_t best_ancestor_id
    # The score that selection uses.
    double score
    # The score that determines the best individual and is shown to the user. It equals `score`
    # unless the cases are resampled or the evaluator shapes `score` to guide selection.
    double reported_score
    double parent_score
    # The scheme discards the individual if it scores below this, so evaluation may stop early.
    double threshold
    # A factor on the kind's mutation rates. Children inherit it, so a scheme can let it evolve.
    double mutation_scale
    # The seed of the cases on which it is evaluated.
    uint64_t case_seed
    # Bit i is set if gene i ran in the last evaluation. All bits are set if that is unknown.
    uint64_t expressed[EXPRESSED_WORDS]
    # The mask of the operators that produced it.
    uint32_t operators
    # For an individual in a batch, the population slot from which it was copied.
    int32_t slot
    # An `EvaluationStatus`.
    int64_t status


cdef class Population:
    cdef readonly Kind kind
    # The number of slots, which never changes.
    cdef readonly Py_ssize_t size
    # The length of an error row.
    cdef readonly Py_ssize_t error_count
    # The distance between genomes in bytes: `kind.capacity`, rounded up to a multiple of 64.
    cdef Py_ssize_t stride
    # Pointers into the NumPy arrays below, which are valid as long as the population exists.
    cdef Individual* individuals
    cdef uint8_t* genome_data
    cdef double* error_data
    cdef uint8_t* trace_data
    # The arrays that own the memory, with the shapes (size,), (size, stride), (size, error_count)
    # and (size, kind.trace_size).
    cdef readonly object records
    cdef readonly object genomes
    cdef readonly object errors
    cdef readonly object traces

    # Return `slot`, or raise IndexError if it is out of range. The methods below do not check.
    cdef Py_ssize_t check_slot(self, Py_ssize_t slot) except -1

    cdef inline uint8_t* get_genome(self, Py_ssize_t slot) noexcept nogil:
        return self.genome_data + slot * self.stride

    cdef inline double* get_errors(self, Py_ssize_t slot) noexcept nogil:
        return self.error_data + slot * self.error_count

    cdef inline uint8_t* get_trace(self, Py_ssize_t slot) noexcept nogil:
        return self.trace_data + slot * self.kind.trace_size

    # Overwrite `slot` with an individual of `source`, which has the same kind and `error_count`.
    cdef inline void copy_individual(self, Py_ssize_t slot, Population source,
                                     Py_ssize_t source_slot) noexcept nogil:
        cdef const uint8_t* genome = source.get_genome(source_slot)
        self.individuals[slot] = source.individuals[source_slot]
        memcpy(self.get_genome(slot), genome, self.kind.get_size(genome))
        if self.error_count:
            memcpy(self.get_errors(slot), source.get_errors(source_slot),
                   self.error_count * sizeof(double))
        if self.kind.trace_size:
            memcpy(self.get_trace(slot), source.get_trace(source_slot), self.kind.trace_size)
