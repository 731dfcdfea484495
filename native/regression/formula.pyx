"""Converts between tree genomes and sums of terms. formula.pxd documents the interface."""

from libc.string cimport memmove

from islands._native.regression.intervals cimport compute_bounds
from islands._native.tree.nodes cimport (
    Op,
    compute_height,
    copy_tree,
    make_node,
    replace_subtree,
    skip_subtree,
)


cdef void append_terms(Formula* formula, const Node* node, int max_terms) noexcept nogil:
    if node.op in (Op.ADD, Op.SUBTRACT) and formula.term_count + 1 < max_terms:
        # One term is reserved for the second operand.
        append_terms(formula, node + 1, max_terms - 1)
        append_terms(formula, skip_subtree(node + 1), max_terms)
    else:
        copy_tree(formula.terms[formula.term_count].nodes, node)
        formula.term_count += 1


cdef void read_formula(Formula* formula, const Node* program, int max_terms) noexcept nogil:
    formula.term_count = 0
    append_terms(formula, program + 1, max_terms)


cdef Node* write_balanced_sum(Node* out, const Term* terms, int count) noexcept nogil:
    """Write the sum of terms[:count] as a balanced tree, and return the address after it."""
    if count == 1:
        return copy_tree(out, terms[0].nodes)
    cdef Node* end = write_balanced_sum(out + 1, terms, count // 2)
    end = write_balanced_sum(end, terms + count // 2, count - count // 2)
    out[0] = make_node(Op.ADD, 2, 0)
    out.size = end - out
    return end


cdef bint write_formula(Node* program, const Formula* formula, int max_nodes,
                        int max_depth) noexcept nogil:
    cdef Node tree[<int>MAX_GENOME_NODES]
    # The genome omits each weight with its product, and the intercept with its sum.
    cdef int node_count = compute_formula_size(formula) - 2 * formula.term_count - 2
    if node_count > max_nodes:
        return False
    tree[0] = make_node(Op.CONSTANT, 0, 0)
    if formula.term_count:
        write_balanced_sum(tree, formula.terms, formula.term_count)
    if node_count > max_depth and compute_height(tree) > max_depth:
        return False
    copy_tree(program + 1, tree)
    program.size = 1 + tree[0].size
    return True


cdef inline bint has_constant_operands(const Node* node) noexcept nogil:
    return (node.arity and node[1].op == Op.CONSTANT and node.size == node.arity + 1
            and node[node.arity].op == Op.CONSTANT)


cdef void simplify_term(Node* term, const Interval* input_bounds) noexcept nogil:
    cdef Interval bounds[<int>MAX_GENOME_NODES]
    cdef Node folded = make_node(Op.CONSTANT, 0, 0)
    cdef Node* operand
    cdef int i
    for i in reversed(range(term.size)):
        if has_constant_operands(term + i) and compute_bounds(term + i, input_bounds, bounds):
            folded.data.constant = (bounds[0].low + bounds[0].high) / 2
            replace_subtree(term, term + i, &folded)
    while Op.ADD <= term.op <= Op.DIVIDE or term.op == Op.NEGATE:
        if term.op == Op.NEGATE or skip_subtree(term + 1).op == Op.CONSTANT:
            operand = term + 1
        elif term[1].op == Op.CONSTANT and term.op != Op.DIVIDE:
            operand = term + 2
        else:
            break
        memmove(term, operand, operand.size * sizeof(Node))
