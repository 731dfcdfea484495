# The memory layout of a tree genome: an array of 8-byte nodes in prefix order.
#
#   PROGRAM  result branch ...  definition  body ...  definition  body ...
#
# The whole genome is one tree. Its root is the PROGRAM node, whose first child is the result
# branch. The other children are definitions: Koza's automatically defined subroutines, iterations,
# loops, recursions and stores. A program without definitions has `program.arity == 1`, and its
# nodes are program[1:program.size]. A node's first child is `node + 1`, and its next sibling is
# `node + node.size`. Read backwards, a branch is postfix code that pushes the last argument first.
#
# Variation keeps every genome valid, so interpreters do no validation. An evaluator may overwrite
# `data.constant` of a CONSTANT node with any finite number.

from libc.stdint cimport uint8_t, uint16_t, uint32_t
from libc.string cimport memcmp, memcpy, memmove

# Opcodes. Archives store their values, and range comparisons depend on their order.
cpdef enum Op:
    CONSTANT  # data.constant
    INPUT  # data.index is the input's index
    ADD
    SUBTRACT
    MULTIPLY
    DIVIDE  # 1 for a zero divisor
    QUOTIENT  # a / sqrt(1 + b * b)
    MINIMUM
    MAXIMUM
    NEGATE
    ABSOLUTE
    SQUARE
    SQRT  # of the absolute value
    SIN
    COS
    TANH
    EXP
    LOG  # of the absolute value, and 0 for 0
    # Boolean operations treat a positive value as true, and return 1 or 0.
    LESS
    AND
    OR
    NAND
    NOR
    XOR
    NOT
    # Conditionals evaluate only the selected branch.
    IF_ELSE
    IFLTE  # (a b c d): c if a <= b, else d
    PROGN  # evaluates its arguments in order, and returns the last
    AT  # (i): element i of the sequence
    # External primitives, supplied by the problem or the user. data.index identifies them.
    PURE
    ACTION  # reads or changes the world
    SENSOR  # (a b): evaluates a if the sensor reads true, else b
    # All later opcodes are valid only in certain scopes.
    ARGUMENT  # data.index is the argument's index
    ELEMENT  # in an iteration: the current element of the sequence
    INDEX  # in an iteration or loop: the number of completed passes
    CALL  # data.index is the slot of a definition, as it is for READ and WRITE
    READ  # (indices...)
    WRITE  # (value indices...)
    # Definition types. These nodes have data.signature, and their children are their bodies.
    SUBROUTINE  # (body)
    ITERATION  # (body)
    LOOP  # (start condition body update)
    RECURSION  # (condition body update ground)
    STORE  # ()
    PROGRAM

cpdef enum StoreShape:
    CELL
    STACK
    QUEUE
    VECTOR
    MATRIX

cpdef enum TreeLimit:
    MAX_NODES = 20000
    MAX_DEPTH = 100
    MAX_ARITY = 8
    MAX_STORE_SIDE = 255
    # A slot identifies a definition: (op - SUBROUTINE) * SLOTS_PER_TYPE + the number in its name.
    SLOTS_PER_TYPE = 12
    SLOT_COUNT = 60

# Indices among a definition's bodies. A recursion may call itself only in RECURSION_BODY.
cdef enum:
    LOOP_BODY = 2
    RECURSION_BODY = 1
    RECURSION_GROUND = 3

ctypedef struct Signature:
    uint8_t slot
    # A store has no parameters, and keeps its StoreShape here: see `get_store_shape`.
    uint8_t parameter_count
    # The dimensions of a store. 0 in other definitions.
    uint8_t row_count
    uint8_t column_count

# All zero if the opcode does not use it, so that trees can be compared bytewise.
ctypedef union NodeData:
    float constant
    uint32_t index
    Signature signature

ctypedef struct Node:
    uint8_t op
    uint8_t arity
    # The node count of the subtree, including this node.
    uint16_t size
    NodeData data

# A node's position in its program, which determines its scope. The result branch can use every
# definition. A definition can use every store, and the other definitions that precede it.
ctypedef struct Location:
    Node* program
    # The enclosing definition, or NULL in the result branch.
    Node* definition
    # The index of the enclosing body among the definition's children.
    int body_index
    Node* node
    # 1 at the root of a body.
    int depth


cdef inline Node make_node(int op, int arity, uint32_t index) noexcept nogil:
    """Return a node of size 1. The caller adds the size of each child that it writes."""
    cdef Node node
    node.op = op
    node.arity = arity
    node.size = 1
    node.data.index = index
    return node


cdef inline Node* skip_subtree(const Node* node) noexcept nogil:
    """Return the address after the subtree at `node`: its next sibling, if it has one."""
    return <Node*>node + node.size


cdef inline Node* get_child(const Node* node, int index) noexcept nogil:
    node += 1
    for _ in range(index):
        node += node.size
    return <Node*>node


cdef inline int get_last_operand_index(const Node* tree, int index) noexcept nogil:
    """Return the index in `tree` of the last child of the unary or binary node tree[index]."""
    return index + 1 + (tree[index].arity - 1) * tree[index + 1].size


cdef inline Node* get_first_definition(const Node* program) noexcept nogil:
    """Return the first definition, or the end of `program` if it has none."""
    return skip_subtree(program + 1)


cdef inline Node* copy_tree(Node* target, const Node* tree) noexcept nogil:
    """Copy `tree` to `target`, and return the address after the copy."""
    memcpy(target, tree, tree.size * sizeof(Node))
    return skip_subtree(target)


cdef inline bint is_same_tree(const Node* first, const Node* second) noexcept nogil:
    return first.size == second.size and not memcmp(first, second, first.size * sizeof(Node))


cdef inline Node* find_definition(const Node* program, uint32_t slot) noexcept nogil:
    """Return the definition with this slot, or NULL."""
    cdef Node* definition = get_first_definition(program)
    while definition < skip_subtree(program):
        if definition.data.signature.slot == slot:
            return definition
        definition = skip_subtree(definition)
    return NULL


cdef inline int get_store_shape(const Node* store) noexcept nogil:
    return store.data.signature.parameter_count


cdef inline int count_store_indices(const Node* store) noexcept nogil:
    """Return the number of indices that address one cell: 1 in a vector, 2 in a matrix, else 0."""
    return max(get_store_shape(store) - <int>QUEUE, 0)


cdef inline Node* find_child_containing(const Node* parent, const Node* node) noexcept nogil:
    cdef Node* child = <Node*>parent + 1
    while skip_subtree(child) <= node:
        child = skip_subtree(child)
    return child


cdef inline Location locate_node(const Node* program, const Node* node) noexcept nogil:
    """Return the location of `node`, which must lie in a body of `program`."""
    cdef Location location = Location(<Node*>program, NULL, 0, <Node*>node, 1)
    cdef Node* ancestor = find_child_containing(program, node)
    if ancestor.op >= SUBROUTINE:
        location.definition = ancestor
        ancestor += 1
        while skip_subtree(ancestor) <= node:
            ancestor = skip_subtree(ancestor)
            location.body_index += 1
    while ancestor != node:
        ancestor = find_child_containing(ancestor, node)
        location.depth += 1
    return location


cdef inline void resize_subtree(Node* program, Node* node, int size) noexcept nogil:
    """Make the subtree at `node` occupy `size` nodes, which the caller then writes.

    This moves all later nodes, and updates the size of each ancestor.
    """
    cdef int growth = size - node.size
    cdef Node* ancestor = program
    if growth:
        memmove(node + size, skip_subtree(node),
                (skip_subtree(program) - skip_subtree(node)) * sizeof(Node))
        # The descent reads only nodes before `node`, which have not moved.
        while ancestor != node:
            ancestor.size += growth
            ancestor += 1
            while ancestor != node and skip_subtree(ancestor) <= node:
                ancestor = skip_subtree(ancestor)


cdef inline void replace_subtree(Node* program, Node* node, const Node* replacement) noexcept nogil:
    """Replace the subtree at `node`. `replacement` must not overlap `program`."""
    resize_subtree(program, node, replacement.size)
    copy_tree(node, replacement)


# Return the number of levels in `tree`: 1 for a terminal.
cdef int compute_height(const Node* tree) noexcept nogil
