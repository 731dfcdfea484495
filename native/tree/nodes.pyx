"""The layout of tree genomes. nodes.pxd defines it, and this module exports its enumerations."""


cdef int compute_height(const Node* tree) noexcept nogil:
    cdef const Node* child = tree + 1
    cdef int max_height = 0
    for _ in range(tree.arity):
        max_height = max(max_height, compute_height(child) if child.arity else 1)
        child = skip_subtree(child)
    return max_height + 1
