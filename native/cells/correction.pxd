# Error-directed variation. It picks a wrong site of a training case, and fits a colour rule that
# corrects it and many like it. Tests are added greedily, to exclude the sites that it would break.

from islands._native.cells.genes cimport Alphabet
from islands._native.cells.genome cimport Gene
from islands._native.cells.guide cimport ErrorGuide
from islands._native.core.random cimport Rng


# Fit a rule for position `index` of the genome that the guide has analysed. If `is_new`, it is
# to be inserted there. Otherwise `gene` is the colour rule that is there, and some of it is kept.
# Return whether a rule was found.
cdef bint fit_colour_rule(Gene* gene, int index, bint is_new, ErrorGuide guide,
                          const Alphabet* alphabet, Rng* rng) noexcept nogil
