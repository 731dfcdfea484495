"""Proves by interval arithmetic that a tree is safe. intervals.pxd documents the interface."""

from libc.math cimport fabs, sqrt

from islands._native.core.elementary cimport (
    approximate_cos,
    approximate_exp,
    approximate_log,
    approximate_sin,
    compute_tanh,
)
from islands._native.regression.limits cimport MAX_GENOME_NODES
from islands._native.tree.nodes cimport Op, get_last_operand_index, is_same_tree, skip_subtree

cdef double PI = 3.141592653589793
cdef double MAX_MAGNITUDE = 1e30
cdef double MIN_MAGNITUDE = 1e-30
# The domains in which the `approximate_` functions are used.
cdef double MAX_ANGLE = 1000
cdef double MIN_EXPONENT = -87
cdef double MAX_EXPONENT = 69
# A relative margin that exceeds the rounding error of a few single-precision operations.
cdef double ROUNDING_MARGIN = 1e-6
# A value whose range is narrower than this fraction of its magnitude is mostly rounding error.
cdef double MIN_RELATIVE_WIDTH = 1e-4


cdef inline Interval add_intervals(Interval a, Interval b) noexcept nogil:
    return Interval(a.low + b.low - ROUNDING_MARGIN * (fabs(a.low) + fabs(b.low)),
                    a.high + b.high + ROUNDING_MARGIN * (fabs(a.high) + fabs(b.high)))


cdef inline Interval multiply_intervals(Interval a, Interval b) noexcept nogil:
    cdef double p = a.low * b.low, q = a.low * b.high, r = a.high * b.low, s = a.high * b.high
    return Interval(min(min(p, q), min(r, s)), max(max(p, q), max(r, s)))


cdef inline Interval compute_absolute_bounds(Interval a) noexcept nogil:
    return Interval(max(0.0, max(a.low, -a.high)), get_magnitude(a))


cdef inline Interval compute_square_bounds(Interval a) noexcept nogil:
    a = compute_absolute_bounds(a)
    return Interval(a.low * a.low, a.high * a.high)


cdef inline Interval compute_sinusoid_bounds(Interval angle, double low_value, double high_value,
                                             double peak_angle) noexcept nogil:
    """Bound sin or cos, given its values at both ends of `angle` and the angle of a maximum."""
    # Number the extrema so that maxima are even, and find the last one before each end.
    cdef int low_extremum = <int>((angle.low - peak_angle) / PI + 1024)
    cdef int high_extremum = <int>((angle.high - peak_angle) / PI + 1024)
    cdef int extremum_count = high_extremum - low_extremum
    cdef double margin = ROUNDING_MARGIN * (1 + get_magnitude(angle))
    cdef Interval bounds = Interval(min(low_value, high_value) - margin,
                                    max(low_value, high_value) + margin)
    if extremum_count > 1 or (extremum_count == 1 and high_extremum & 1):
        bounds.low = -1 - ROUNDING_MARGIN
    if extremum_count > 1 or (extremum_count == 1 and not high_extremum & 1):
        bounds.high = 1 + ROUNDING_MARGIN
    return bounds


cdef inline bint compute_function_bounds(const Node* node, Interval a, Interval b,
                                         Interval* out) noexcept nogil:
    """Bound `node` for operands in `a` and `b`. Return False if it may be undefined."""
    if node.op == Op.ADD:
        out[0] = add_intervals(a, b)
    elif node.op == Op.SUBTRACT:
        out[0] = add_intervals(a, Interval(-b.high, -b.low))
    elif node.op == Op.MULTIPLY:
        out[0] = multiply_intervals(a, b)
        if out.low < 0 and is_same_tree(node + 1, skip_subtree(node + 1)):
            out[0] = compute_square_bounds(a)
    elif node.op == Op.DIVIDE:
        out[0] = multiply_intervals(a, Interval(1 / b.high, 1 / b.low))
        return b.low > MIN_MAGNITUDE or b.high < -MIN_MAGNITUDE
    elif node.op == Op.QUOTIENT:
        b = compute_square_bounds(b)
        out[0] = multiply_intervals(a, Interval(1 / sqrt(1 + b.high), 1 / sqrt(1 + b.low)))
        return b.high < MAX_MAGNITUDE
    elif node.op == Op.MINIMUM:
        out[0] = Interval(min(a.low, b.low), min(a.high, b.high))
    elif node.op == Op.MAXIMUM:
        out[0] = Interval(max(a.low, b.low), max(a.high, b.high))
    elif node.op == Op.NEGATE:
        out[0] = Interval(-a.high, -a.low)
    elif node.op == Op.ABSOLUTE:
        out[0] = compute_absolute_bounds(a)
    elif node.op == Op.SQUARE:
        out[0] = compute_square_bounds(a)
    elif node.op == Op.SQRT and a.low >= 0:
        out[0] = Interval(sqrt(a.low), sqrt(a.high))
    elif node.op == Op.SIN and get_magnitude(a) <= MAX_ANGLE:
        out[0] = compute_sinusoid_bounds(a, approximate_sin(a.low), approximate_sin(a.high), PI / 2)
    elif node.op == Op.COS and get_magnitude(a) <= MAX_ANGLE:
        out[0] = compute_sinusoid_bounds(a, approximate_cos(a.low), approximate_cos(a.high), 0)
    elif node.op == Op.TANH:
        out[0] = Interval(compute_tanh(a.low), compute_tanh(a.high))
    elif node.op == Op.EXP and a.high <= MAX_EXPONENT and a.low >= MIN_EXPONENT:
        out[0] = Interval(approximate_exp(a.low), approximate_exp(a.high))
    elif node.op == Op.LOG and a.low > MIN_MAGNITUDE:
        out[0] = add_intervals(Interval(approximate_log(a.low), approximate_log(a.high)),
                               Interval(-ROUNDING_MARGIN, ROUNDING_MARGIN))
    else:
        return False
    return True


cdef bint compute_bounds(const Node* tree, const Interval* input_bounds,
                         Interval* bounds) noexcept nogil:
    cdef bint depends_on_input[<int>MAX_GENOME_NODES]
    cdef int i, last
    cdef double magnitude
    for i in reversed(range(tree.size)):
        depends_on_input[i] = tree[i].op == Op.INPUT
        if tree[i].op == Op.INPUT:
            bounds[i] = input_bounds[tree[i].data.index]
        elif tree[i].op == Op.CONSTANT:
            bounds[i] = Interval(tree[i].data.constant, tree[i].data.constant)
        elif not tree[i].arity:
            return False
        else:
            last = get_last_operand_index(tree, i)
            depends_on_input[i] = depends_on_input[i + 1] | depends_on_input[last]
            if not compute_function_bounds(tree + i, bounds[i + 1], bounds[last], bounds + i):
                return False
            magnitude = get_magnitude(bounds[i])
            if not magnitude < MAX_MAGNITUDE or (
                    depends_on_input[i]
                    and bounds[i].high - bounds[i].low < MIN_RELATIVE_WIDTH * magnitude):
                return False
    return True


cdef float compute_scale(Interval interval) noexcept nogil:
    cdef double width = interval.high - interval.low
    cdef double min_width = max(MIN_RELATIVE_WIDTH * get_magnitude(interval), MIN_MAGNITUDE)
    return 1 / width if width > min_width else 0
