# The contract of a parent selection method, for `GeneticLoop.selection`.

from libc.stdint cimport int32_t

from islands._native.core.population cimport Population
from islands._native.core.random cimport Rng


cdef class Selection:
    """Serves one population. It is not saved, so results must not depend on earlier calls."""

    # Fill selected_slots[:count] with independently drawn slots of `population`, and return 0.
    # `fitness` has one value per slot, where higher is better and -infinity marks a failed
    # evaluation. All random numbers must come from `rng`. The caller owns all the arguments.
    cdef int select_parents(self, Population population, const double* fitness,
                            int32_t* selected_slots, Py_ssize_t count, Rng* rng) except -1 nogil
