"""Scope rules and random tree generation. grammar.pxd documents the interface."""

from libc.math cimport floor

from islands._native.core.random cimport draw_below, draw_bernoulli, draw_uniform
from islands._native.tree.nodes cimport (
    ARGUMENT,
    CALL,
    CONSTANT,
    ELEMENT,
    INDEX,
    INPUT,
    ITERATION,
    LOOP,
    READ,
    RECURSION,
    RECURSION_BODY,
    STORE,
    SUBROUTINE,
    WRITE,
    compute_height,
    count_store_indices,
    find_definition,
    get_first_definition,
    make_node,
    skip_subtree,
)

cdef enum:
    # After this many draws, a crossover point may be either a function or a terminal.
    MAX_POINT_ATTEMPTS = 32


cdef bint is_definition_visible(const Location* location, const Node* definition) noexcept nogil:
    if definition == location.definition:
        return definition.op == RECURSION and location.body_index == RECURSION_BODY
    return (definition.op == STORE or location.definition == NULL
            or definition < location.definition)


cdef inline bint is_node_in_scope(const Location* location, const Node* node) noexcept nogil:
    """Return whether `node`, whose opcode is scope-dependent, would be valid at `location`."""
    cdef const Node* enclosing = location.definition
    cdef const Node* target
    if node.op == ARGUMENT:
        return enclosing != NULL and node.data.index < enclosing.data.signature.parameter_count
    if node.op == ELEMENT or node.op == INDEX:
        return enclosing != NULL and (
            enclosing.op == ITERATION or enclosing.op == LOOP and node.op == INDEX)
    target = find_definition(location.program, node.data.index)
    if target == NULL or not is_definition_visible(location, target):
        return False
    if node.op == CALL:
        return node.arity == target.data.signature.parameter_count
    return node.arity == count_store_indices(target) + (node.op == WRITE)


cdef bint is_tree_in_scope(const Location* location, const Node* tree) noexcept nogil:
    cdef int i
    for i in range(tree.size):
        if tree[i].op >= ARGUMENT and not is_node_in_scope(location, tree + i):
            return False
    return True


cdef inline void add_symbol(LocalSymbols* symbols, int op, int arity, int index) noexcept nogil:
    if arity:
        symbols.functions[symbols.function_count] = make_node(op, arity, index)
        symbols.function_count += 1
    else:
        symbols.terminals[symbols.terminal_count] = make_node(op, 0, index)
        symbols.terminal_count += 1


cdef class Grammar:
    """The primitive set and size limits of a tree kind.

    Args:
        settings: The kind's `TreeSettings`.
        functions: One encoded node for each primitive that has arguments.
        terminals: One encoded node for each primitive that has none.
    """

    def __init__(self, settings, bytes functions, bytes terminals):
        self.input_count = len(settings.inputs)
        self.max_nodes = settings.max_nodes
        self.max_depth = settings.max_depth
        self.min_initial_depth, self.max_initial_depth = [
            min(depth, self.max_depth) for depth in settings.initial_depth]
        self.mutation_depth = settings.mutation_depth
        self.function_point_probability = settings.function_points
        self.has_constants = bool(settings.constants)
        self.min_constant, self.max_constant = settings.constants or (0, 0)
        self.has_integer_constants = settings.whole_constants
        self.constant_probability = settings.constant_share or 0
        self.function_bytes, self.terminal_bytes = functions, terminals
        self.functions = <const Node*><const char*>functions
        self.terminals = <const Node*><const char*>terminals
        self.function_count = len(functions) // sizeof(Node)
        self.terminal_count = len(terminals) // sizeof(Node)

    cdef void collect_symbols(self, LocalSymbols* symbols, const Location* location) noexcept nogil:
        cdef const Node* enclosing = location.definition
        cdef const Node* definition = get_first_definition(location.program)
        cdef int slot, parameter
        symbols.input_count = self.input_count
        symbols.function_count = symbols.terminal_count = 0
        while definition < skip_subtree(location.program):
            slot = definition.data.signature.slot
            if definition.op == STORE:
                add_symbol(symbols, READ, count_store_indices(definition), slot)
                add_symbol(symbols, WRITE, count_store_indices(definition) + 1, slot)
            elif is_definition_visible(location, definition):
                add_symbol(symbols, CALL, definition.data.signature.parameter_count, slot)
            definition = skip_subtree(definition)
        if enclosing == NULL:
            return
        for parameter in range(enclosing.data.signature.parameter_count):
            add_symbol(symbols, ARGUMENT, 0, parameter)
        # As in Koza's runs, a subroutine's terminals are its arguments, not the program's inputs.
        if enclosing.op == SUBROUTINE and enclosing.data.signature.parameter_count:
            symbols.input_count = 0
        if enclosing.op == ITERATION:
            add_symbol(symbols, ELEMENT, 0, 0)
        if enclosing.op == ITERATION or enclosing.op == LOOP:
            add_symbol(symbols, INDEX, 0, 0)

    cdef float draw_constant(self, Rng* rng) noexcept nogil:
        cdef double width = self.max_constant - self.min_constant
        if self.has_integer_constants:
            return self.min_constant + floor(draw_uniform(rng) * (width + 1))
        return self.min_constant + draw_uniform(rng) * width

    cdef Node draw_terminal(self, const LocalSymbols* symbols, Rng* rng) noexcept nogil:
        cdef Node constant = make_node(CONSTANT, 0, 0)
        cdef int symbol_count = symbols.input_count + self.terminal_count + symbols.terminal_count
        cdef int choice = draw_below(
            rng, symbol_count + (self.has_constants and not self.constant_probability))
        if choice == symbol_count or (
                self.constant_probability and draw_bernoulli(rng, self.constant_probability)):
            constant.data.constant = self.draw_constant(rng)
            return constant
        if choice < symbols.input_count:
            return make_node(INPUT, 0, choice)
        choice -= symbols.input_count
        if choice < self.terminal_count:
            return self.terminals[choice]
        return symbols.terminals[choice - self.terminal_count]

    cdef Node draw_function(self, const LocalSymbols* symbols, Rng* rng) noexcept nogil:
        cdef int choice = draw_below(rng, self.function_count + symbols.function_count)
        if choice < self.function_count:
            return self.functions[choice]
        if symbols.function_count:
            return symbols.functions[choice - self.function_count]
        return self.draw_terminal(symbols, rng)

    cdef void grow_tree(self, Node* out, const LocalSymbols* symbols, int max_depth, int max_size,
                        bint is_full, bint is_root, Rng* rng) noexcept nogil:
        cdef int function_count = self.function_count + symbols.function_count
        cdef int symbol_count = (function_count + symbols.input_count + self.terminal_count
                                 + symbols.terminal_count + self.has_constants)
        cdef int remaining_children
        if max_depth > 1 and (
                is_full or is_root or <int>draw_below(rng, symbol_count) < function_count):
            out[0] = self.draw_function(symbols, rng)
            if out.arity < max_size:
                # Dividing the remaining size evenly keeps size-limited trees from being left-heavy.
                for remaining_children in range(out.arity, 0, -1):
                    self.grow_tree(skip_subtree(out), symbols, max_depth - 1,
                                   (max_size - out.size) // remaining_children, is_full, False, rng)
                    out.size += skip_subtree(out).size
                return
        out[0] = self.draw_terminal(symbols, rng)

    cdef void grow_initial_tree(self, Node* out, const LocalSymbols* symbols, int max_size,
                                Rng* rng) noexcept nogil:
        cdef int max_depth = self.min_initial_depth + draw_below(
            rng, self.max_initial_depth - self.min_initial_depth + 1)
        self.grow_tree(out, symbols, max_depth, max_size, draw_below(rng, 2), True, rng)

    cdef void grow_replacement(self, Node* out, const Location* location, Rng* rng) noexcept nogil:
        cdef LocalSymbols symbols
        cdef int max_depth = min(self.max_depth - location.depth + 1, self.mutation_depth)
        cdef int max_size = self.max_nodes + 1 - location.program.size + location.node.size
        self.collect_symbols(&symbols, location)
        self.grow_tree(out, &symbols, max_depth, max_size, False, False, rng)

    cdef void grow_to_size(self, Node* out, const LocalSymbols* symbols, int max_depth, int size,
                           Rng* rng) noexcept nogil:
        cdef int remaining_children, spare_size, extra_size
        if max_depth > 1 and size > 1:
            out[0] = self.draw_function(symbols, rng)
            # Binary functions produce only odd sizes, so round up as often as down.
            if out.arity < size + <int>draw_below(rng, 2):
                for remaining_children in range(out.arity, 0, -1):
                    spare_size = max(size - out.size - remaining_children, 0)
                    extra_size = (spare_size if remaining_children == 1
                                  else draw_below(rng, 2 * spare_size // remaining_children + 1))
                    self.grow_to_size(skip_subtree(out), symbols, max_depth - 1, 1 + extra_size,
                                      rng)
                    out.size += skip_subtree(out).size
                return
        out[0] = self.draw_terminal(symbols, rng)

    cdef Node* draw_crossover_point(self, const Node* begin, const Node* end,
                                    Rng* rng) noexcept nogil:
        cdef bint needs_function = (
            draw_bernoulli(rng, self.function_point_probability) and end - begin > 1)
        cdef const Node* node
        cdef int attempt_count = 0
        while True:
            node = begin + draw_below(rng, end - begin)
            attempt_count += 1
            if node.op < SUBROUTINE and (
                    (node.arity > 0) == needs_function or attempt_count > MAX_POINT_ATTEMPTS):
                return <Node*>node

    cdef bint can_replace(self, const Location* location, const Node* replacement) noexcept nogil:
        cdef int max_height = self.max_depth - location.depth + 1
        return (location.program.size - 1 - location.node.size + replacement.size <= self.max_nodes
                and (replacement.size <= max_height or compute_height(replacement) <= max_height)
                and is_tree_in_scope(location, replacement))
