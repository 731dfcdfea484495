# The capacities of the fixed-size buffers of symbolic regression.

cpdef enum FormulaLimit:
    MAX_TERMS = 32
    MAX_GENOME_NODES = 320
    # The node count of a printed formula, which includes its weights.
    MAX_FORMULA_SIZE = 300
