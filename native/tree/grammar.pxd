# The symbols that are valid at each location of a program, and random trees built from them.

from islands._native.core.random cimport Rng
from islands._native.tree.nodes cimport MAX_ARITY, SLOT_COUNT, Location, Node

cdef enum:
    MAX_LOCAL_SYMBOLS = 2 * SLOT_COUNT + MAX_ARITY + 2

# The symbols that one location offers besides the primitives: arguments, calls and store accesses.
ctypedef struct LocalSymbols:
    # 0 where new subtrees use arguments in place of the program's inputs.
    int input_count
    int function_count
    int terminal_count
    Node functions[MAX_LOCAL_SYMBOLS]
    Node terminals[MAX_LOCAL_SYMBOLS]


cdef class Grammar:
    cdef readonly int input_count
    # The limit for the whole program, excluding its PROGRAM node.
    cdef readonly int max_nodes
    # The limit for each body.
    cdef readonly int max_depth
    cdef int min_initial_depth, max_initial_depth, mutation_depth
    cdef double function_point_probability
    cdef bint has_constants, has_integer_constants
    cdef double min_constant, max_constant
    # The probability that a new terminal is a constant. If 0, it equals that of one input.
    cdef double constant_probability
    # The primitives, as arrays of nodes. `terminals` excludes inputs and constants.
    cdef bytes function_bytes, terminal_bytes
    cdef const Node* functions
    cdef const Node* terminals
    cdef int function_count, terminal_count

    cdef void collect_symbols(self, LocalSymbols* symbols, const Location* location) noexcept nogil
    cdef float draw_constant(self, Rng* rng) noexcept nogil
    cdef Node draw_terminal(self, const LocalSymbols* symbols, Rng* rng) noexcept nogil
    # Return a terminal if there are no functions.
    cdef Node draw_function(self, const LocalSymbols* symbols, Rng* rng) noexcept nogil

    # The `grow_` methods write a random tree to `out`.
    # Koza's full or grow method, with at most `max_size` nodes. With `is_root`, the first node is a
    # function if the limits allow it.
    cdef void grow_tree(self, Node* out, const LocalSymbols* symbols, int max_depth, int max_size,
                        bint is_full, bint is_root, Rng* rng) noexcept nogil
    # One sample of ramped half-and-half.
    cdef void grow_initial_tree(self, Node* out, const LocalSymbols* symbols, int max_size,
                                Rng* rng) noexcept nogil
    # A replacement for the subtree at `location` that keeps the program within its limits.
    cdef void grow_replacement(self, Node* out, const Location* location, Rng* rng) noexcept nogil
    # Approximately `size` nodes, and at most `size + 1`.
    cdef void grow_to_size(self, Node* out, const LocalSymbols* symbols, int max_depth, int size,
                           Rng* rng) noexcept nogil

    # Return a random node of a body in [begin, end): a function with `function_point_probability`.
    cdef Node* draw_crossover_point(self, const Node* begin, const Node* end,
                                    Rng* rng) noexcept nogil
    # Return whether the program stays valid and within its limits with `replacement` at `location`.
    cdef bint can_replace(self, const Location* location, const Node* replacement) noexcept nogil


# Return whether every node of `tree` would be valid at `location`.
cdef bint is_tree_in_scope(const Location* location, const Node* tree) noexcept nogil
