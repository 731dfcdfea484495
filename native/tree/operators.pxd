# The variation operators of tree genomes.
#
# An operator's lower-case name is the `[genome]` key of its weight. Its value is its bit in
# `Individual.operators`, which archives store, so the order is fixed.

cpdef enum Operator:
    # Crossovers
    SUBTREE_CROSSOVER
    SIZE_FAIR_CROSSOVER
    SEMANTIC_CROSSOVER
    # Mutations within one branch
    SUBTREE_MUTATION
    SIZE_FAIR_MUTATION
    POINT_MUTATION
    CONSTANT_MUTATION
    INSERTION_MUTATION
    HOIST_MUTATION
    DONATION
    # Architecture-altering mutations
    SUBROUTINE_DUPLICATION
    ARGUMENT_DUPLICATION
    ARGUMENT_DELETION
    # The next two groups each follow the order of the definition types in `Op`.
    SUBROUTINE_CREATION
    ITERATION_ADDITION
    LOOP_ADDITION
    RECURSION_ADDITION
    STORE_ADDITION

    SUBROUTINE_DELETION
    ITERATION_DELETION
    LOOP_DELETION
    RECURSION_DELETION
    STORE_DELETION

cdef enum:
    FIRST_MUTATION = SUBTREE_MUTATION
    FIRST_ALTERATION = SUBROUTINE_DUPLICATION
