# A formula is a tree genome that is interpreted as a sum of terms. Fitting gives each term a
# weight, and the sum an intercept. Neither is stored in the genome.

from libc.string cimport memcpy

from islands._native.regression.intervals cimport Interval
from islands._native.regression.limits cimport MAX_GENOME_NODES, MAX_TERMS
from islands._native.tree.nodes cimport Node

cdef enum:
    # In a printed formula, a weight adds a constant, a product and a sum.
    NODES_PER_WEIGHT = 3

ctypedef struct Term:
    # The weight of the term's scaled column. Since scaling gives the term a range of width 1, this
    # is also the most by which the term can change the formula within the input bounds.
    double weight
    Node nodes[MAX_GENOME_NODES]

ctypedef struct Formula:
    int term_count
    double intercept
    Term terms[MAX_TERMS]


cdef inline void copy_term(Term* target, const Term* term) noexcept nogil:
    target.weight = term.weight
    memcpy(target.nodes, term.nodes, term.nodes[0].size * sizeof(Node))


cdef inline void remove_term(Formula* formula, int index) noexcept nogil:
    formula.term_count -= 1
    for index in range(index, formula.term_count):
        copy_term(&formula.terms[index], &formula.terms[index + 1])


cdef inline int compute_formula_size(const Formula* formula) noexcept nogil:
    """Return the node count of the printed formula, including the weights and the intercept."""
    cdef int i, size = 1
    for i in range(formula.term_count):
        size += formula.terms[i].nodes[0].size + NODES_PER_WEIGHT
    return size


# Split `program` at its topmost sums and differences into at most `max_terms` terms.
cdef void read_formula(Formula* formula, const Node* program, int max_terms) noexcept nogil
# Write the sum of the terms to `program`. If that exceeds a limit, change nothing and return False.
cdef bint write_formula(Node* program, const Formula* formula, int max_nodes,
                        int max_depth) noexcept nogil
# Fold constants, and remove outer factors and offsets, which the weight and the intercept absorb.
cdef void simplify_term(Node* term, const Interval* input_bounds) noexcept nogil
