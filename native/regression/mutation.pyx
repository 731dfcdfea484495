"""The mutation operator of the `front` scheme. mutation.pxd documents the interface."""

cimport cython
from libc.math cimport fabs
from libc.string cimport memmove

from islands._native.core.elementary cimport compute_exp
from islands._native.core.random cimport draw_below, draw_bernoulli, draw_normal, draw_uniform
from islands._native.regression.formula cimport read_formula, remove_term, write_formula
from islands._native.regression.intervals cimport compute_bounds, get_magnitude
from islands._native.regression.limits cimport MAX_GENOME_NODES
from islands._native.tree.nodes cimport Op, copy_tree, get_child, make_node, replace_subtree
from islands._native.tree.operators cimport Operator

cdef enum:
    MAX_ATTEMPTS = 12
    NO_OPERATOR = -1
    # The size of the largest subtree that is copied into a term.
    MAX_COPIED_SIZE = 24
    # An upper bound on the nodes that one mutation adds to a term.
    MAX_GROWTH = 2 * MAX_COPIED_SIZE + 32

# Widths and magnitudes are at least this large, since they are used as divisors.
cdef double MIN_SCALE = 1e-20


cdef inline double get_width(Interval bounds) noexcept nogil:
    return max(bounds.high - bounds.low, MIN_SCALE)


cdef inline void insert_parent(Node* tree, int op, const Node* second) noexcept nogil:
    """Replace `tree` with op(tree, second), or with op(tree) if `second` is NULL."""
    cdef int size = tree.size
    memmove(tree + 1, tree, size * sizeof(Node))
    tree[0] = make_node(op, 1 + (second != NULL), 0)
    tree.size = 1 + size
    if second != NULL:
        tree.size = copy_tree(tree + 1 + size, second) - tree


@cython.final
cdef class FormulaMutator:
    """`input_bounds_address` is that of an `Interval` for each input, which must stay valid."""

    def __init__(self, Grammar grammar, int max_terms, size_t input_bounds_address):
        self.grammar = grammar
        self.max_terms = max_terms
        self.input_bounds = <const Interval*>input_bounds_address
        for i in range(grammar.function_count):
            self.function_mask |= 1u << grammar.functions[i].op

    cdef uint32_t mutate_program(self, Node* program, const Node* mate, Rng* rng) noexcept nogil:
        cdef Interval bounds[<int>MAX_GENOME_NODES]
        cdef Formula* formula = &self.formula
        cdef int operator
        self.rng = rng
        for _ in range(MAX_ATTEMPTS):
            read_formula(formula, program, self.max_terms)
            operator = self.mutate_formula(mate)
            if (operator != NO_OPERATOR
                    and compute_bounds(formula.terms[formula.term_count - 1].nodes,
                                       self.input_bounds, bounds)
                    and write_formula(program, formula, self.grammar.max_nodes,
                                      self.grammar.max_depth)):
                return 1u << operator
        return 0

    cdef int mutate_formula(self, const Node* mate) noexcept nogil:
        """Add, copy, delete, merge or mutate a term of `formula`. Return the `Operator`."""
        cdef Formula* formula = &self.formula
        cdef Node term[<int>MAX_GENOME_NODES]
        cdef Node other_term[<int>MAX_GENOME_NODES]
        cdef int operator, other_index, index = draw_below(self.rng, formula.term_count)
        cdef double choice = draw_uniform(self.rng)
        # Whether the new term replaces terms[index]. Otherwise it is added.
        cdef bint should_replace = formula.term_count == self.max_terms
        copy_tree(term, formula.terms[index].nodes)
        if term[0].size + MAX_GROWTH > MAX_GENOME_NODES:
            choice = 0
        if choice < 0.15:
            self.generate_subtree(term)
            operator = Operator.SUBTREE_MUTATION
            should_replace |= draw_bernoulli(self.rng, 0.3)
        elif choice < 0.20:
            read_formula(&self.mate_formula, mate, self.max_terms)
            other_index = draw_below(self.rng, self.mate_formula.term_count)
            copy_tree(term, self.mate_formula.terms[other_index].nodes)
            operator = Operator.DONATION
        elif choice < 0.23 and formula.term_count > 1:
            remove_term(formula, index)
            return Operator.HOIST_MUTATION
        elif choice < 0.30 and formula.term_count > 1:
            # Merge two terms into their product, or into a function of their sum.
            remove_term(formula, index)
            other_index = draw_below(self.rng, formula.term_count)
            if formula.terms[other_index].nodes[0].size > MAX_COPIED_SIZE:
                return NO_OPERATOR
            copy_tree(other_term, formula.terms[other_index].nodes)
            self.apply_binary(
                term, Op.ADD if draw_bernoulli(self.rng, 0.6) else Op.MULTIPLY, other_term)
            if term[0].op == Op.ADD:
                self.wrap_in_random_function(term)
            index, should_replace, operator = other_index, True, Operator.SUBTREE_CROSSOVER
        else:
            operator = self.mutate_term(term)
            if term[0].size + MAX_GROWTH <= MAX_GENOME_NODES and draw_bernoulli(self.rng, 0.25):
                self.mutate_term(term)
            # If the original term stays too, pruning later keeps either or both.
            should_replace |= draw_bernoulli(self.rng, 0.6)
        if should_replace:
            remove_term(formula, index)
        copy_tree(formula.terms[formula.term_count].nodes, term)
        formula.term_count += 1
        return operator

    cdef int mutate_term(self, Node* term) noexcept nogil:
        """Replace one random subtree of `term`, and return the most similar `Operator`."""
        cdef Node replacement[<int>MAX_GENOME_NODES]
        cdef Node* node = term + draw_below(self.rng, term.size)
        cdef double magnitude, choice = draw_uniform(self.rng)
        cdef int op, operator
        if choice < 0.45:
            if node.op == Op.CONSTANT or draw_bernoulli(self.rng, 0.15):
                node = term
            copy_tree(replacement, node)
            self.wrap_in_random_function(replacement)
            operator = Operator.INSERTION_MUTATION
        elif choice < 0.65 and term.arity:
            while not node.arity:
                node -= 1
            copy_tree(replacement, get_child(node, draw_below(self.rng, node.arity)))
            operator = Operator.HOIST_MUTATION
        elif choice < 0.78:
            self.generate_subtree(replacement)
            operator = Operator.SUBTREE_MUTATION
        elif node.op == Op.CONSTANT and draw_bernoulli(self.rng, 0.6):
            magnitude = min(fabs(node.data.constant) * self.draw_log_normal(1), 1e30)
            replacement[0] = node[0]
            replacement[0].data.constant = magnitude * (
                -1 if (node.data.constant < 0) != draw_bernoulli(self.rng, 0.2) else 1)
            operator = Operator.CONSTANT_MUTATION
        elif not node.arity:
            replacement[0] = self.draw_input()
            operator = Operator.POINT_MUTATION
        else:
            copy_tree(replacement, node)
            for _ in range(MAX_ATTEMPTS):
                op = self.draw_function().op
                # Among the functions of formulas, the unary ones start at NEGATE.
                if op != node.op and (op >= Op.NEGATE) == (node.arity == 1):
                    replacement[0].op = op
                    break
            operator = Operator.POINT_MUTATION
        replace_subtree(term, node, replacement)
        return operator

    cdef Node draw_input(self) noexcept nogil:
        return make_node(Op.INPUT, 0, draw_below(self.rng, self.grammar.input_count))

    cdef const Node* draw_function(self) noexcept nogil:
        return self.grammar.functions + draw_below(self.rng, self.grammar.function_count)

    cdef double draw_log_normal(self, double sigma) noexcept nogil:
        return compute_exp(sigma * draw_normal(self.rng))

    cdef void generate_subtree(self, Node* out) noexcept nogil:
        """Write a small random tree: an operand, possibly wrapped in a function."""
        self.draw_operand(out, 0.25)
        if draw_bernoulli(self.rng, 0.6):
            self.wrap_in_random_function(out)

    cdef void draw_operand(self, Node* out, double copy_probability) noexcept nogil:
        """Write a small subtree of `formula` with `copy_probability`, and otherwise an input."""
        cdef const Node* node
        if draw_bernoulli(self.rng, copy_probability):
            node = &self.formula.terms[draw_below(self.rng, self.formula.term_count)].nodes[0]
            node += draw_below(self.rng, node.size)
            if node.op != Op.CONSTANT and node.size <= MAX_COPIED_SIZE:
                copy_tree(out, node)
                return
        out[0] = self.draw_input()

    cdef void wrap_in_random_function(self, Node* tree) noexcept nogil:
        cdef Node other[<int>MAX_GENOME_NODES]
        cdef const Node* function
        cdef double choice = draw_uniform(self.rng)
        if choice < 0.10:
            self.add_random_offset(tree, self.estimate_bounds(tree))
            return
        if choice < 0.15:
            self.apply_constant(tree, Op.MULTIPLY, self.draw_log_normal(0.7))
            return
        function = self.draw_function()
        if function.arity == 1 and choice < 0.75:
            self.apply_unary(tree, function.op)
            return
        self.draw_operand(other, 0.2)
        self.apply_binary(tree, function.op if function.arity == 2 else <int>Op.MULTIPLY, other)

    cdef void apply_unary(self, Node* tree, int op) noexcept nogil:
        """Replace `tree` with op(tree), after shifting and scaling it to suit the domain of op."""
        cdef Interval bounds = self.estimate_bounds(tree)
        cdef double scale, width = get_width(bounds)
        if op == Op.LOG or op == Op.SQRT:
            if (bounds.low < 0 or (op == Op.LOG and bounds.low == 0)
                    or draw_bernoulli(self.rng, 0.15)):
                self.shift_away_from_zero(tree, True)
        elif op == Op.SQUARE or op == Op.ABSOLUTE or op == Op.TANH:
            if draw_bernoulli(self.rng, 0.5):
                self.apply_constant(tree, Op.ADD, -bounds.low - width * draw_uniform(self.rng))
        if op in (Op.SIN, Op.COS, Op.EXP, Op.TANH) and (
                not 0.3 < width < 20 or draw_bernoulli(self.rng, 0.7)):
            scale = self.draw_log_normal(0.8) * (5 if op in (Op.SIN, Op.COS) else 3) / width
            self.apply_constant(
                tree, Op.MULTIPLY,
                -scale if op == Op.EXP and draw_bernoulli(self.rng, 0.65) else scale)
        insert_parent(tree, op, NULL)

    cdef void apply_binary(self, Node* tree, int op, Node* other) noexcept nogil:
        """Replace `tree` with op(tree, other), after shifting or scaling `other` to suit.

        A division may instead give other / tree or 1 / tree. An unavailable `op` changes nothing.
        """
        cdef Node divisor[<int>MAX_GENOME_NODES]
        cdef Interval other_bounds = self.estimate_bounds(other)
        cdef double magnitude, width_ratio
        if not self.function_mask >> op & 1:
            return
        if op == Op.DIVIDE and draw_bernoulli(self.rng, 0.3):
            copy_tree(divisor, tree)
            copy_tree(tree, other)
            if draw_bernoulli(self.rng, 0.3) and self.grammar.has_constants:
                tree[0] = make_node(Op.CONSTANT, 0, 0)
                tree.data.constant = 1
            other, other_bounds = divisor, self.estimate_bounds(divisor)
        if op == Op.DIVIDE:
            if other_bounds.low <= 0 <= other_bounds.high or draw_bernoulli(self.rng, 0.2):
                self.shift_away_from_zero(other, False)
        elif op == Op.MULTIPLY:
            if draw_bernoulli(self.rng, 0.25):
                self.add_random_offset(other, other_bounds)
        elif op == Op.QUOTIENT:
            magnitude = max(get_magnitude(other_bounds), MIN_SCALE)
            self.apply_constant(other, Op.MULTIPLY, self.draw_log_normal(1) * 2 / magnitude)
        else:
            width_ratio = get_width(self.estimate_bounds(tree)) / get_width(other_bounds)
            if not 0.1 < width_ratio < 10 or draw_bernoulli(self.rng, 0.5):
                self.apply_constant(other, Op.MULTIPLY, width_ratio * 0.3 * self.draw_log_normal(1))
        insert_parent(tree, op, other)

    cdef void apply_constant(self, Node* tree, int op, double value) noexcept nogil:
        """Replace `tree` with op(tree, value), if the grammar has both `op` and constants."""
        cdef Node constant = make_node(Op.CONSTANT, 0, 0)
        constant.data.constant = value
        if self.grammar.has_constants and self.function_mask >> op & 1 and fabs(value) < 1e30:
            insert_parent(tree, op, &constant)

    cdef void add_random_offset(self, Node* tree, Interval bounds) noexcept nogil:
        """Shift `tree` so that zero lies within its bounds, or at most one width outside them."""
        self.apply_constant(
            tree, Op.ADD, get_width(bounds) * (3 * draw_uniform(self.rng) - 2) - bounds.low)

    cdef void shift_away_from_zero(self, Node* tree, bint must_be_positive) noexcept nogil:
        """Shift `tree` so that zero lies outside its bounds, by a random fraction of the width."""
        cdef Interval bounds = self.estimate_bounds(tree)
        cdef double gap = get_width(bounds) * 0.2 * self.draw_log_normal(1.5)
        cdef bint is_positive = must_be_positive or draw_bernoulli(self.rng, 0.75)
        self.apply_constant(tree, Op.ADD, gap - bounds.low if is_positive else -gap - bounds.high)

    cdef Interval estimate_bounds(self, const Node* tree) noexcept nogil:
        """Return the bounds of `tree`, or [0, 1] if it is unsafe."""
        cdef Interval bounds[<int>MAX_GENOME_NODES]
        return bounds[0] if compute_bounds(tree, self.input_bounds, bounds) else Interval(0, 1)
