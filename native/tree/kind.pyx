"""Creation, mutation and crossover of program trees."""

from libc.math cimport INFINITY, fabs, floor
from libc.stdint cimport uint8_t, uint32_t

from islands._native.core.kind cimport MAX_OPERATORS, Kind, VariationContext
from islands._native.core.random cimport Rng, draw_below, draw_bernoulli, draw_normal, draw_uniform
from islands._native.tree.architecture cimport ArchitectureOperators
from islands._native.tree.grammar cimport Grammar, LocalSymbols
from islands._native.tree.nodes cimport (
    CONSTANT,
    SUBROUTINE,
    Location,
    Node,
    copy_tree,
    find_definition,
    get_child,
    is_same_tree,
    locate_node,
    replace_subtree,
    skip_subtree,
)
from islands._native.tree.operators cimport FIRST_ALTERATION, FIRST_MUTATION, Operator
from islands._native.tree.semantics cimport SemanticSampler

import numpy as np

cdef enum:
    # Failed draws of a point or an operator, after which the genome is left unchanged.
    MAX_ATTEMPTS = 16
    MAX_MUTATION_COUNT = 64

# A subtree's size relative to a reference size.
cdef enum:
    SMALLER
    EQUAL
    LARGER


cdef inline bint is_size_fair_candidate(const Node* node, int size) noexcept nogil:
    return node.op < SUBROUTINE and node.size <= 2 * size + 1


cdef inline int compare_size(const Node* node, int size) noexcept nogil:
    """Return SMALLER, EQUAL or LARGER."""
    return (node.size >= size) + (node.size > size)


cdef Node* draw_size_fair_subtree(const Node* begin, const Node* end, int size,
                                  Rng* rng) noexcept nogil:
    """Draw a subtree in [begin, end) as in Langdon's size-fair crossover, or return NULL.

    It has at most `2 * size + 1` nodes, and `size` nodes on average.
    """
    cdef int counts[3]
    # The summed, and later the mean, absolute difference from `size` in each group.
    cdef double differences[3]
    cdef int i, group, chosen_group = EQUAL
    for group in range(3):
        counts[group] = 0
        differences[group] = 0
    for i in range(end - begin):
        if is_size_fair_candidate(begin + i, size):
            group = compare_size(begin + i, size)
            counts[group] += 1
            differences[group] += abs(begin[i].size - size)
    if counts[SMALLER] and counts[LARGER] and not (
            counts[EQUAL] and draw_bernoulli(rng, 1.0 / size)):
        differences[SMALLER] /= counts[SMALLER]
        differences[LARGER] /= counts[LARGER]
        chosen_group = LARGER
        if draw_bernoulli(rng, differences[LARGER] / (differences[SMALLER] + differences[LARGER])):
            chosen_group = SMALLER
    cdef int skip_count = draw_below(rng, counts[chosen_group])
    for i in range(end - begin):
        if (is_size_fair_candidate(begin + i, size)
                and compare_size(begin + i, size) == chosen_group):
            if not skip_count:
                return <Node*>begin + i
            skip_count -= 1
    return NULL


cdef int count_common_nodes(const Node* first, const Node* second) noexcept nogil:
    """Return the size of the common region: the nodes that match on every path from the roots."""
    if first.op != second.op or first.data.index != second.data.index:
        return 0
    cdef int common_count = 1, arity = min(first.arity, second.arity)
    first += 1
    second += 1
    for _ in range(arity):
        common_count += count_common_nodes(first, second)
        first = skip_subtree(first)
        second = skip_subtree(second)
    return common_count


cdef class TreeKind(Kind):
    """The native half of the tree genome kind.

    Args:
        settings: The kind's `TreeSettings`.
        grammar: The primitive set and size limits.
        template: An encoded program with the initial architecture, and a terminal for each body.
        is_boolean: Whether semantic crossover compares subtrees on inputs of 0 and 1.
    """

    cdef readonly Grammar grammar
    cdef bytes template_bytes
    cdef const Node* template_program
    cdef int operator_count
    # Cumulative operator weights. The sum restarts at FIRST_MUTATION.
    cdef double cumulative_weights[<int>MAX_OPERATORS]
    cdef ArchitectureOperators architecture_operators
    cdef SemanticSampler semantic_sampler
    cdef int semantic_trial_count
    # Whether crossover pairs only corresponding branches. It requires a fixed architecture.
    cdef bint has_branch_typing
    # Scratch space for three programs. Its contents do not persist between calls.
    cdef object scratch_array
    cdef Node* scratch

    def __init__(self, settings, Grammar grammar, bytes template, bint is_boolean):
        weights = settings.get_operator_weights()
        self.grammar = grammar
        self.template_bytes = template
        self.template_program = <const Node*><const char*>template
        self.capacity = (grammar.max_nodes + 1) * sizeof(Node)
        self.operator_count = len(weights)
        sums = [*np.cumsum(weights[:FIRST_MUTATION]), *np.cumsum(weights[FIRST_MUTATION:])]
        for operator, total in enumerate(sums):
            self.cumulative_weights[operator] = total
        self.architecture_operators = ArchitectureOperators(settings, grammar)
        if settings.semantic_crossover:
            self.semantic_sampler = SemanticSampler(settings, is_boolean)
        self.semantic_trial_count = settings.semantic_trials
        self.has_branch_typing = not any(weights[FIRST_ALTERATION:])
        self.scratch_array = np.empty(3 * (grammar.max_nodes + 16), np.uint64)
        self.scratch = <Node*><size_t>self.scratch_array.ctypes.data

    cdef Py_ssize_t get_size(self, const uint8_t* genome) noexcept nogil:
        return (<const Node*>genome).size * sizeof(Node)

    cdef double compute_distance(self, const uint8_t* first, const uint8_t* second) noexcept nogil:
        cdef const Node* first_program = <const Node*>first
        cdef const Node* second_program = <const Node*>second
        # The PROGRAM nodes always match, and are excluded.
        return 1 - 2.0 * (count_common_nodes(first_program, second_program) - 1) / (
            first_program.size + second_program.size - 2)

    cdef void create_genome(self, uint8_t* genome, VariationContext* context) noexcept nogil:
        cdef Node* program = <Node*>genome
        cdef Node* body = program + 1
        cdef Location location
        cdef LocalSymbols symbols
        cdef int i, max_size, remaining_bodies = 0
        copy_tree(program, self.template_program)
        for i in range(program.size):
            remaining_bodies += program[i].op < SUBROUTINE
        while remaining_bodies:
            while body.op >= SUBROUTINE:
                body += 1
            location = locate_node(program, body)
            max_size = 1 + (self.grammar.max_nodes + 1 - program.size) // remaining_bodies
            self.grammar.collect_symbols(&symbols, &location)
            self.grammar.grow_initial_tree(self.scratch, &symbols, max_size, context.rng)
            replace_subtree(program, body, self.scratch)
            body = skip_subtree(body)
            remaining_bodies -= 1

    cdef int draw_operator(self, int start, int stop, Rng* rng) noexcept nogil:
        """Draw an operator in [start, stop) by weight. Return -1 if all weights are zero."""
        cdef double threshold = draw_uniform(rng) * self.cumulative_weights[stop - 1]
        cdef int operator
        for operator in range(start, stop):
            if threshold < self.cumulative_weights[operator]:
                return operator
        return -1

    # Mutation. A method that returns False has left the program unchanged.

    cdef uint32_t vary_genome(self, uint8_t* genome, VariationContext* context) noexcept nogil:
        cdef uint32_t operator_mask = 0
        cdef int operator, remaining_count = 1, failure_count = 0
        if context.mutation_scale > 1:
            remaining_count = <int>min(context.mutation_scale + draw_uniform(context.rng),
                                       <double>MAX_MUTATION_COUNT)
        while remaining_count and failure_count < MAX_ATTEMPTS:
            operator = self.draw_operator(FIRST_MUTATION, self.operator_count, context.rng)
            if operator >= 0 and self.apply_mutation(operator, <Node*>genome, context):
                operator_mask |= 1u << operator
                remaining_count -= 1
            else:
                failure_count += 1
        return operator_mask

    cdef bint apply_mutation(self, int operator, Node* program,
                             VariationContext* context) noexcept nogil:
        if operator >= FIRST_ALTERATION:
            return self.architecture_operators.apply_operator(operator, program, context.rng)
        if operator == Operator.CONSTANT_MUTATION:
            return self.mutate_constant(program, context.rng)
        if operator == Operator.DONATION:
            return self.insert_donor_subtree(program, context)
        return self.mutate_random_node(operator, program, context.rng)

    cdef bint insert_donor_subtree(self, Node* program, VariationContext* context) noexcept nogil:
        cdef Location point
        if not context.donor_count:
            return False
        cdef const uint8_t* donor = (
            context.donors + draw_below(context.rng, context.donor_count) * context.donor_stride)
        cdef const Node* replacement = self.draw_replacement(
            Operator.DONATION, &point, program, <const Node*>donor, context.rng)
        if replacement == NULL or is_same_tree(replacement, point.node):
            return False
        replace_subtree(program, point.node, replacement)
        return True

    cdef bint mutate_random_node(self, int operator, Node* program, Rng* rng) noexcept nogil:
        """Apply subtree, size-fair, point, insertion or hoist mutation at a uniform random node."""
        cdef Node* node = program + 1 + draw_below(rng, program.size - 1)
        cdef Node* replacement = self.scratch
        cdef LocalSymbols symbols
        cdef int size
        if node.op >= SUBROUTINE:
            return False
        cdef Location location = locate_node(program, node)
        self.grammar.collect_symbols(&symbols, &location)
        if operator == Operator.POINT_MUTATION:
            return self.replace_symbol(node, &symbols, rng)
        if operator == Operator.SUBTREE_MUTATION:
            self.grammar.grow_replacement(replacement, &location, rng)
        elif operator == Operator.SIZE_FAIR_MUTATION:
            size = node.size - node.size // 2 + draw_below(rng, node.size // 2 * 2 + 1)
            self.grammar.grow_to_size(
                replacement, &symbols, self.grammar.max_depth - location.depth + 1, size, rng)
        elif operator == Operator.INSERTION_MUTATION:
            self.wrap_in_function(replacement, node, &symbols, rng)
        else:
            copy_tree(replacement,
                      get_child(node, draw_below(rng, node.arity)) if node.arity else node)
        if is_same_tree(replacement, node) or not self.grammar.can_replace(&location, replacement):
            return False
        replace_subtree(program, node, replacement)
        return True

    cdef bint replace_symbol(self, Node* node, const LocalSymbols* symbols,
                             Rng* rng) noexcept nogil:
        """Give `node` a different random symbol of the same arity."""
        cdef Node symbol
        for _ in range(MAX_ATTEMPTS):
            symbol = (self.grammar.draw_function(symbols, rng) if node.arity
                      else self.grammar.draw_terminal(symbols, rng))
            if symbol.arity == node.arity and (
                    symbol.op != node.op or symbol.data.index != node.data.index):
                node.op = symbol.op
                node.data = symbol.data
                return True
        return False

    cdef void wrap_in_function(self, Node* out, const Node* subtree, const LocalSymbols* symbols,
                               Rng* rng) noexcept nogil:
        """Write a random function to `out`, whose arguments are `subtree` and random terminals."""
        out[0] = self.grammar.draw_function(symbols, rng)
        cdef int i, subtree_index = draw_below(rng, out.arity)
        for i in range(out.arity):
            if i == subtree_index:
                copy_tree(skip_subtree(out), subtree)
            else:
                skip_subtree(out)[0] = self.grammar.draw_terminal(symbols, rng)
            out.size += skip_subtree(out).size

    cdef bint mutate_constant(self, Node* program, Rng* rng) noexcept nogil:
        """Perturb one constant, which reservoir sampling selects."""
        cdef Node* chosen = NULL
        cdef int i, constant_count = 0
        cdef double value, step
        for i in range(1, program.size):
            if program[i].op == CONSTANT:
                constant_count += 1
                if not draw_below(rng, constant_count):
                    chosen = program + i
        if chosen == NULL:
            return False
        value = chosen.data.constant
        if self.grammar.has_integer_constants:
            value = floor(value) + (1 if draw_below(rng, 2) else -1)
        else:
            # The step size is log-uniform, which allows both coarse and fine adjustment.
            step = draw_normal(rng)
            value += step * (fabs(value) + 0.1) / (1 << draw_below(rng, 12))
        if fabs(value) > 1e30:
            return False
        chosen.data.constant = value
        return True

    # Crossover. The `draw_` methods set `point` to a location in `program`, and return a subtree of
    # `mate` that can replace the subtree there. They return NULL if they find none.

    cdef Node* draw_replacement(self, int operator, Location* point, const Node* program,
                                const Node* mate, Rng* rng) noexcept nogil:
        cdef const Node* begin
        cdef const Node* end
        cdef const Node* definition
        cdef Node* replacement
        for _ in range(MAX_ATTEMPTS):
            point[0] = locate_node(
                program, self.grammar.draw_crossover_point(program + 1, skip_subtree(program), rng))
            begin, end = mate + 1, skip_subtree(mate)
            if self.has_branch_typing and point.definition == NULL:
                end = skip_subtree(begin)
            elif self.has_branch_typing:
                definition = find_definition(mate, point.definition.data.signature.slot)
                if definition != NULL:
                    begin = get_child(definition, point.body_index)
                    end = skip_subtree(begin)
            if operator == Operator.SIZE_FAIR_CROSSOVER:
                replacement = draw_size_fair_subtree(begin, end, point.node.size, rng)
            else:
                replacement = self.grammar.draw_crossover_point(begin, end, rng)
            if replacement != NULL and self.grammar.can_replace(point, replacement):
                return replacement
        return NULL

    cdef Node* draw_similar_replacement(self, Location* point, const Node* program,
                                        const Node* mate, Rng* rng) noexcept nogil:
        """Draw several pairs of subtrees, and keep that of least non-zero semantic distance."""
        cdef Location trial_point, source
        cdef Node* replacement
        cdef Node* best_replacement = NULL
        cdef double distance, min_distance = INFINITY
        cdef int trial_count = 0
        for _ in range(self.semantic_trial_count + MAX_ATTEMPTS):
            replacement = self.draw_replacement(
                Operator.SEMANTIC_CROSSOVER, &trial_point, program, mate, rng)
            if replacement == NULL:
                break
            source = locate_node(mate, replacement)
            distance = self.semantic_sampler.compute_distance(&trial_point, &source)
            if 0 < distance <= min_distance:
                best_replacement, min_distance, point[0] = replacement, distance, trial_point
            trial_count += distance > 0
            if trial_count == self.semantic_trial_count:
                break
        return best_replacement

    cdef Node* draw_crossover_subtree(self, int operator, Location* point, const Node* program,
                                      const Node* mate, Rng* rng) noexcept nogil:
        if operator == Operator.SEMANTIC_CROSSOVER:
            return self.draw_similar_replacement(point, program, mate, rng)
        return self.draw_replacement(operator, point, program, mate, rng)

    cdef uint32_t cross_genomes(self, uint8_t* first, uint8_t* second,
                                VariationContext* context) noexcept nogil:
        cdef Node* first_program = <Node*>first
        cdef Node* second_program = <Node*>second
        cdef Location first_point, second_point
        cdef const Node* from_first = NULL
        cdef int crossover = self.draw_operator(0, FIRST_MUTATION, context.rng)
        if crossover < 0:
            return 0
        cdef Node* from_second = self.draw_crossover_subtree(
            crossover, &first_point, first_program, second_program, context.rng)
        # The parents exchange the two subtrees if they can. Otherwise the second draws a new pair.
        if from_second != NULL and crossover != Operator.SIZE_FAIR_CROSSOVER:
            second_point = locate_node(second_program, from_second)
            if self.grammar.can_replace(&second_point, first_point.node):
                from_first = first_point.node
        if from_first == NULL:
            from_first = self.draw_crossover_subtree(
                crossover, &second_point, second_program, first_program, context.rng)
        if from_first != NULL:
            copy_tree(self.scratch, from_first)
        if from_second != NULL:
            replace_subtree(first_program, first_point.node, from_second)
        if from_first != NULL:
            replace_subtree(second_program, second_point.node, self.scratch)
        return (from_second != NULL or from_first != NULL) << crossover
