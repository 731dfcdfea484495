# Training on example grids: every site holds a cell with an input, and must settle on a target.

from libc.stdint cimport int16_t, int32_t, int64_t, uint8_t, uint64_t

from islands._native.cells.genome cimport Genome
from islands._native.cells.grid cimport CellGrid
from islands._native.cells.guide cimport ErrorGuide
from islands._native.cells.library cimport FeatureSet

cdef enum:
    MAX_BATCHES = 4096

ctypedef struct ExampleResult:
    # The errors' cost in bits. A batch that was not developed counts as unchanged input.
    double loss
    # Likewise the wrong sites.
    int64_t error_count
    # The first batch with an error, or -1.
    int failing_index
    bint is_complete


cdef class ExampleBatch:
    """Examples that develop together, on one grid."""

    cdef CellGrid grid
    # None if module values are not kept.
    cdef FeatureSet features
    cdef list buffers
    cdef const int16_t* inputs
    cdef const int16_t* target
    # Each site's example, counted over all batches.
    cdef const int32_t* example_indices
    cdef Py_ssize_t step_count, hold, cell_count, initial_error_count
    cdef double error_bits
    cdef Genome* scratch_genome
    # Of the genome whose final state the grid holds, or 0.
    cdef uint64_t developed_digest
    cdef bint is_stable
    # Whether `target` has the expected colours. Without them, errors cannot direct variation.
    cdef bint has_target

    # Develop a genome, set `is_stable`, and return the wrong sites.
    cdef Py_ssize_t develop_genome(self, const Genome* genome, bint observes_all) noexcept nogil
    # The same, but with the modules at their final values from the first step on. That is far
    # quicker, and differs only if other genes remember what they read earlier. Returns -1, and
    # does nothing, if the genome or the batch does not allow it.
    cdef Py_ssize_t develop_with_final_modules(self, const Genome* genome,
                                               bint observes_all) noexcept nogil
    # Whether that gives the real result, in a way that is quick to prove.
    cdef bint is_final_state_known(self, const Genome* genome) noexcept nogil
    cdef double compute_loss(self, Py_ssize_t error_count) noexcept nogil


cdef class ExampleSet(ErrorGuide):
    """Batches from small to large. A genome goes on to the next only once it does well."""

    cdef list batch_objects
    cdef void* batches[<int>MAX_BATCHES]
    cdef int batch_count
    cdef readonly int64_t cell_count
    cdef readonly double estimated_nanoseconds
    cdef int64_t work

    # Stop early once the loss exceeds `max_loss`, or would with final module values. With
    # `is_exhaustive`, develop every batch. Unless `errors` is NULL, add each example's wrong sites.
    cdef ExampleResult evaluate_genome(self, const Genome* genome, double max_loss,
                                       bint is_exhaustive, double* errors) noexcept nogil
