"""Koza's architecture-altering operations, which add and delete definitions and parameters.

Each operation edits a working copy, which replaces the program only if every step succeeds.
Operations that edit several calls iterate backwards, so that no unvisited node moves.
"""

from libc.stdint cimport uint32_t
from libc.string cimport memmove

from islands._native.core.random cimport draw_below, draw_bernoulli
from islands._native.tree cimport nodes
from islands._native.tree.grammar cimport LocalSymbols, is_tree_in_scope
from islands._native.tree.nodes cimport (
    SLOTS_PER_TYPE,
    Location,
    Signature,
    copy_tree,
    count_store_indices,
    find_definition,
    get_child,
    get_first_definition,
    is_same_tree,
    locate_node,
    make_node,
    replace_subtree,
    resize_subtree,
    skip_subtree,
)
from islands._native.tree.operators cimport Operator

import numpy as np

# The probability that a terminal of an extracted subtree is lifted: it stays with the caller, as an
# argument of the new call. A larger subtree is lifted with half of this probability.
cdef double LIFT_PROBABILITY = 0.5


cdef class ArchitectureOperators:
    """The limits and scratch buffers of the operations."""

    def __init__(self, settings, Grammar grammar):
        cdef Py_ssize_t capacity = grammar.max_nodes + 4 * MAX_ARITY
        self.grammar = grammar
        self.max_definitions = settings.max_definitions
        self.max_arguments = settings.max_arguments
        self.max_store_size = settings.max_store_size
        self.scratch_array = np.empty(4 * capacity, np.uint64)
        self.program = <Node*><size_t>self.scratch_array.ctypes.data
        self.new_definition = self.program + capacity
        self.new_subtree = self.new_definition + capacity

    cdef bint apply_operator(self, int operator, Node* program, Rng* rng) noexcept nogil:
        cdef bint is_applied
        self.rng = rng
        copy_tree(self.program, program)
        mark_impure_definitions(self)
        if operator == Operator.SUBROUTINE_DUPLICATION:
            is_applied = duplicate_subroutine(self)
        elif operator == Operator.ARGUMENT_DUPLICATION:
            is_applied = duplicate_argument(self)
        elif operator == Operator.ARGUMENT_DELETION:
            is_applied = delete_argument(self)
        elif operator >= Operator.SUBROUTINE_DELETION:
            is_applied = delete_definition(
                self, nodes.SUBROUTINE + operator - Operator.SUBROUTINE_DELETION)
        elif operator == Operator.STORE_ADDITION:
            is_applied = add_store(self)
        else:
            is_applied = extract_definition(
                self, nodes.SUBROUTINE + operator - Operator.SUBROUTINE_CREATION)
        if is_applied:
            copy_tree(program, self.program)
        return is_applied


# Shared steps

cdef bint is_pure(ArchitectureOperators self, const Node* tree) noexcept nogil:
    """Return whether `tree` neither reads nor changes a store or the world."""
    cdef int i, op
    for i in range(tree.size):
        op = tree[i].op
        if (op == nodes.ACTION or op == nodes.SENSOR or op == nodes.READ or op == nodes.WRITE
                or op == nodes.CALL and self.impure_slot_mask >> tree[i].data.index & 1):
            return False
    return True


cdef void mark_impure_definitions(ArchitectureOperators self) noexcept nogil:
    cdef const Node* definition = get_first_definition(self.program)
    self.impure_slot_mask = 0
    while definition < skip_subtree(self.program):
        # A call to an iteration only returns its precomputed result.
        if definition.op != nodes.ITERATION and not is_pure(self, definition):
            self.impure_slot_mask |= 1ULL << definition.data.signature.slot
        definition = skip_subtree(definition)


cdef Node* draw_definition(ArchitectureOperators self, int op,
                           bint needs_parameters) noexcept nogil:
    """Draw a definition of type `op`, or of any type if `needs_parameters`. NULL if none exists."""
    cdef Node* definition = get_first_definition(self.program)
    cdef Node* chosen = NULL
    cdef int candidate_count = 0
    cdef bint is_candidate
    while definition < skip_subtree(self.program):
        is_candidate = definition.op == op
        if needs_parameters:
            is_candidate = (
                definition.op != nodes.STORE and definition.data.signature.parameter_count > 0)
        if is_candidate:
            candidate_count += 1
            if not draw_below(self.rng, candidate_count):
                chosen = definition
        definition = skip_subtree(definition)
    return chosen


cdef int find_free_slot(ArchitectureOperators self, int op) noexcept nogil:
    """Return the first unused slot of type `op`, or -1 if `max_definitions` are in use."""
    cdef int first_slot = (op - nodes.SUBROUTINE) * SLOTS_PER_TYPE
    cdef int slot, used_count = 0, free_slot = -1
    for slot in range(first_slot + SLOTS_PER_TYPE - 1, first_slot - 1, -1):
        if find_definition(self.program, slot) == NULL:
            free_slot = slot
        else:
            used_count += 1
    return free_slot if used_count < self.max_definitions else -1


cdef bint try_replace_subtree(ArchitectureOperators self, Node* node,
                              const Node* replacement) noexcept nogil:
    cdef Location location = locate_node(self.program, node)
    if not self.grammar.can_replace(&location, replacement):
        return False
    replace_subtree(self.program, node, replacement)
    return True


cdef void replace_with_random_subtree(ArchitectureOperators self, Node* node) noexcept nogil:
    cdef Location location = locate_node(self.program, node)
    self.grammar.grow_replacement(self.new_subtree, &location, self.rng)
    replace_subtree(self.program, node, self.new_subtree)


cdef bint try_insert_definition(ArchitectureOperators self, Node* position,
                                const Node* definition) noexcept nogil:
    """Insert `definition` at `position`: another definition, or the end of the program."""
    if self.program.size - 1 + definition.size > self.grammar.max_nodes:
        return False
    memmove(position + definition.size, position,
            (skip_subtree(self.program) - position) * sizeof(Node))
    copy_tree(position, definition)
    self.program.size += definition.size
    self.program.arity += 1
    return True


cdef inline void append_child(Node* parent, const Node* child) noexcept nogil:
    copy_tree(skip_subtree(parent), child)
    parent.size += child.size
    parent.arity += 1


cdef inline bint is_call_to(const Node* node, uint32_t slot) noexcept nogil:
    return node.op == nodes.CALL and node.data.index == slot


cdef inline bint is_argument(const Node* node, uint32_t index) noexcept nogil:
    return node.op == nodes.ARGUMENT and node.data.index == index


cdef inline bint is_local_variable(const Node* node) noexcept nogil:
    return nodes.ARGUMENT <= node.op <= nodes.INDEX


# Duplication

cdef bint duplicate_subroutine(ArchitectureOperators self) noexcept nogil:
    """Copy a subroutine, and redirect each call to the copy with probability 1/2."""
    cdef Node* original = draw_definition(self, nodes.SUBROUTINE, False)
    cdef int i, slot = find_free_slot(self, nodes.SUBROUTINE)
    if original == NULL or slot < 0:
        return False
    copy_tree(self.new_definition, original)
    self.new_definition.data.signature.slot = slot
    for i in range(self.program.size):
        if is_call_to(self.program + i, original.data.signature.slot) and draw_below(self.rng, 2):
            self.program[i].data.index = slot
    return try_insert_definition(self, skip_subtree(original), self.new_definition)


cdef bint duplicate_argument(ArchitectureOperators self) noexcept nogil:
    """Copy a parameter, and redirect each use to the copy with probability 1/2."""
    cdef Node* definition = draw_definition(self, 0, True)
    if definition == NULL or definition.data.signature.parameter_count >= self.max_arguments:
        return False
    cdef Signature old_signature = definition.data.signature
    cdef uint32_t parameter = draw_below(self.rng, old_signature.parameter_count)
    cdef Node* node
    cdef int i
    definition.data.signature.parameter_count += 1
    for i in range(definition.size):
        if is_argument(definition + i, parameter) and draw_below(self.rng, 2):
            definition[i].data.index = old_signature.parameter_count
    for i in range(self.program.size - 1, 0, -1):
        node = self.program + i
        if is_call_to(node, old_signature.slot):
            copy_tree(self.new_subtree, node)
            append_child(self.new_subtree, get_child(node, parameter))
            # An impure argument would change the behaviour if it were evaluated twice.
            if not (is_pure(self, get_child(node, parameter))
                    and try_replace_subtree(self, node, self.new_subtree)):
                return False
    return True


# Deletion

cdef bint delete_argument(ArchitectureOperators self) noexcept nogil:
    """Delete a parameter, and replace each use with a random subtree."""
    cdef Node* definition = draw_definition(self, 0, True)
    if definition == NULL:
        return False
    cdef Signature old_signature = definition.data.signature
    cdef uint32_t parameter = draw_below(self.rng, old_signature.parameter_count)
    cdef Node* node
    cdef int i
    definition.data.signature.parameter_count -= 1
    for i in range(self.program.size - 1, 0, -1):
        node = self.program + i
        if is_call_to(node, old_signature.slot):
            resize_subtree(self.program, get_child(node, parameter), 0)
            node.arity -= 1
    definition = find_definition(self.program, old_signature.slot)
    for i in range(definition.size - 1, 0, -1):
        if is_argument(definition + i, parameter):
            replace_with_random_subtree(self, definition + i)
        elif definition[i].op == nodes.ARGUMENT and definition[i].data.index > parameter:
            definition[i].data.index -= 1
    return True


cdef bint delete_definition(ArchitectureOperators self, int op) noexcept nogil:
    """Delete a definition of type `op`.

    Each write to it is replaced with the written value, and any other use with a random subtree.
    """
    cdef Node* node = draw_definition(self, op, False)
    if node == NULL:
        return False
    cdef uint32_t slot = node.data.signature.slot
    cdef int i
    resize_subtree(self.program, node, 0)
    self.program.arity -= 1
    for i in range(self.program.size - 1, 0, -1):
        node = self.program + i
        if node.op == nodes.WRITE and node.data.index == slot:
            copy_tree(self.new_subtree, node + 1)
            replace_subtree(self.program, node, self.new_subtree)
        elif is_call_to(node, slot) or node.op == nodes.READ and node.data.index == slot:
            replace_with_random_subtree(self, node)
    return True


# Creation and addition

cdef int try_lift_subtree(ArchitectureOperators self, const Node* tree) noexcept nogil:
    """Return the index of the parameter that replaces `tree`, or -1 if it is not lifted."""
    cdef int index
    for index in range(self.lifted_count):
        if is_same_tree(self.lifted_subtrees[index], tree):
            return index
    if self.lifted_count == self.max_lifted_count:
        return -1
    # The caller's local variables are out of scope in the new definition, so they must be lifted.
    cdef double probability = LIFT_PROBABILITY if tree.arity == 0 else LIFT_PROBABILITY / 2
    if not (is_local_variable(tree)
            or draw_bernoulli(self.rng, probability) and is_pure(self, tree)):
        return -1
    self.lifted_subtrees[self.lifted_count] = tree
    self.lifted_count += 1
    return self.lifted_count - 1


cdef bint copy_with_parameters(ArchitectureOperators self, Node* out, const Node* tree,
                               bint is_root) noexcept nogil:
    """Copy `tree` with parameters in place of lifted subtrees. False if a local variable stays."""
    cdef int parameter = -1 if is_root and tree.arity else try_lift_subtree(self, tree)
    if parameter >= 0:
        out[0] = make_node(nodes.ARGUMENT, 0, parameter)
        return True
    if is_local_variable(tree):
        return False
    out[0] = make_node(tree.op, tree.arity, tree.data.index)
    tree += 1
    for _ in range(out.arity):
        if not copy_with_parameters(self, skip_subtree(out), tree, False):
            return False
        out.size += skip_subtree(out).size
        tree = skip_subtree(tree)
    return True


cdef bint extract_definition(ArchitectureOperators self, int op) noexcept nogil:
    """Move a random subtree into a new definition of type `op`, and replace it with a call.

    The subtree becomes the body of a subroutine, iteration or loop, or the ground branch of a
    recursion. Any other bodies are random.
    """
    cdef Node* program = self.program
    cdef Node* definition = self.new_definition
    cdef Node placeholder = make_node(nodes.CONSTANT, 0, 0)
    cdef int i, slot = find_free_slot(self, op)
    cdef int body_count = 4 if op >= nodes.LOOP else 1
    cdef int extracted_index = (<int>nodes.LOOP_BODY if op == nodes.LOOP
                                else <int>nodes.RECURSION_GROUND if op == nodes.RECURSION else 0)
    cdef Location location = locate_node(
        program, self.grammar.draw_crossover_point(program + 1, skip_subtree(program), self.rng))
    self.lifted_count = 0
    self.max_lifted_count = 0 if op == nodes.ITERATION else self.max_arguments
    if slot < 0 or not copy_with_parameters(self, self.new_subtree, location.node, True):
        return False
    definition[0] = make_node(op, 0, 0)
    definition.data.signature = Signature(slot, self.lifted_count, 0, 0)
    for i in range(body_count):
        append_child(definition, self.new_subtree if i == extracted_index else &placeholder)
    self.new_subtree[0] = make_node(nodes.CALL, 0, slot)
    for i in range(self.lifted_count):
        append_child(self.new_subtree, self.lifted_subtrees[i])

    # The definition is inserted immediately before its caller, or last if the caller is the result
    # branch, so that the definitions which the subtree uses remain visible.
    cdef Py_ssize_t caller_offset = location.definition - program if location.definition else 0
    if program.size - 1 - location.node.size + self.new_subtree.size > self.grammar.max_nodes or (
            self.lifted_count and location.depth == self.grammar.max_depth):
        return False
    replace_subtree(program, location.node, self.new_subtree)
    definition = program + (caller_offset or program.size)
    if not try_insert_definition(self, definition, self.new_definition):
        return False
    for i in range(body_count):
        if i != extracted_index:
            replace_with_random_subtree(self, get_child(definition, i))
    # This check fails if the subtree contains a recursion's call to itself.
    location = locate_node(program, get_child(definition, extracted_index))
    return is_tree_in_scope(&location, location.node)


cdef bint add_store(ArchitectureOperators self) noexcept nogil:
    """Add a store of random shape, with one read and one write."""
    cdef int slot = find_free_slot(self, nodes.STORE)
    cdef int shape = draw_below(self.rng, nodes.MATRIX + 1)
    cdef Node store = make_node(nodes.STORE, 0, 0)
    store.data.signature = Signature(slot, shape, 1, 1)
    if shape != nodes.CELL:
        store.data.signature.row_count += draw_below(self.rng, self.max_store_size)
    if shape == nodes.MATRIX:
        store.data.signature.column_count += draw_below(self.rng, self.max_store_size)
    return (slot >= 0 and try_insert_definition(self, skip_subtree(self.program), &store)
            and add_store_access(self, &store, nodes.READ)
            and add_store_access(self, &store, nodes.WRITE))


cdef bint add_store_access(ArchitectureOperators self, const Node* store, int op) noexcept nogil:
    """Replace a random subtree with a READ of `store`, or wrap it in a WRITE."""
    cdef Node* node = self.program + 1 + draw_below(self.rng, self.program.size - 1)
    cdef LocalSymbols symbols
    cdef Node index_node
    if node.op >= nodes.SUBROUTINE:
        return False
    cdef Location location = locate_node(self.program, node)
    self.grammar.collect_symbols(&symbols, &location)
    self.new_subtree[0] = make_node(op, 0, store.data.signature.slot)
    if op == nodes.WRITE:
        append_child(self.new_subtree, node)
    for _ in range(count_store_indices(store)):
        index_node = self.grammar.draw_terminal(&symbols, self.rng)
        append_child(self.new_subtree, &index_node)
    return try_replace_subtree(self, node, self.new_subtree)
