"""Double-precision kernels that decide whether a formula is exact.

The search depends on that decision, so they use exactly rounded operations in a fixed order, and
give the same bits on every CPU.
"""

from libc.math cimport NAN, copysign, fabs, floor, frexp, ldexp, pow, sqrt
from libc.stdint cimport int32_t

from islands._native.tree.nodes cimport Op

import numpy as np

# The opcode of a power, which occurs in final formulas but never in a genome.
cdef enum:
    POWER = -1
POWER_CODE = POWER

# ln 2 and pi/2, each split into a head, whose small multiples are exact, and a tail.
cdef double LN2_HEAD = 0.6931471803691238
cdef double LN2_TAIL = 1.9082149292705877e-10
cdef double HALF_PI_HEAD = 1.5707963267341256
cdef double HALF_PI_TAIL = 6.077100506506192e-11
cdef double MAX_ANGLE = 1e6
cdef double MAX_EXPONENT = 700
# A column is dependent if the earlier ones explain all but this fraction of its norm.
cdef double MIN_INDEPENDENCE = 1e-8

cdef enum:
    MAX_SERIES_ORDER = 24

cdef double reciprocals[<int>MAX_SERIES_ORDER]
for denominator in range(1, MAX_SERIES_ORDER):
    reciprocals[denominator] = 1.0 / denominator


cdef double compute_small_expm1(double x) noexcept nogil:
    """Return exp(x) - 1 for |x| <= 0.35."""
    cdef double series = 0
    cdef int order
    for order in range(14, 0, -1):
        series = x * reciprocals[order] * (1 + series)
    return series


cdef double compute_exp(double x) noexcept nogil:
    if not fabs(x) < MAX_EXPONENT:
        return NAN
    cdef double exponent = floor(x / LN2_HEAD + 0.5)
    x = (x - exponent * LN2_HEAD) - exponent * LN2_TAIL
    return ldexp(1 + compute_small_expm1(x), <int>exponent)


cdef double compute_tanh(double x) noexcept nogil:
    cdef double doubled = 50 if fabs(x) > 25 else 2 * fabs(x)
    cdef double excess = (
        compute_small_expm1(doubled) if doubled < 0.35 else compute_exp(doubled) - 1)
    return copysign(excess / (excess + 2), x)


cdef double compute_log(double x) noexcept nogil:
    if not x > 0:
        return NAN
    cdef int exponent, order
    cdef double z, series = 0, mantissa = frexp(x, &exponent)
    if mantissa < 0.7071067811865476:
        mantissa *= 2
        exponent -= 1
    z = (mantissa - 1) / (mantissa + 1)
    for order in range(21, 0, -2):
        series = reciprocals[order] + z * z * series
    return exponent * LN2_HEAD + (exponent * LN2_TAIL + 2 * z * series)


cdef double compute_sine(double x, int quarter_turns) noexcept nogil:
    """Return sin(x + quarter_turns * pi / 2)."""
    if not fabs(x) < MAX_ANGLE:
        return NAN
    cdef double series = 1, nearest = floor(x / HALF_PI_HEAD + 0.5)
    cdef int order, quadrant = (<int>nearest + quarter_turns) & 3
    x = (x - nearest * HALF_PI_HEAD) - nearest * HALF_PI_TAIL
    for order in range(17 - (quadrant & 1), 1, -2):
        series = 1 - x * x * (reciprocals[order] * reciprocals[order - 1]) * series
    if not quadrant & 1:
        series *= x
    return -series if quadrant & 2 else series


cdef inline (double, double, double) apply_operator(int code, double a, double b) noexcept nogil:
    """Return the operator's value, and its derivatives by `a` and by `b`."""
    cdef double value
    if code == Op.ADD:
        return a + b, 1, 1
    if code == Op.SUBTRACT:
        return a - b, 1, -1
    if code == Op.MULTIPLY:
        return a * b, b, a
    if code == Op.DIVIDE:
        return a / b, 1 / b, -a / b / b
    if code == Op.QUOTIENT:
        value = 1 / sqrt(1 + b * b)
        return a * value, value, -a * b * value * value * value
    if code == Op.MINIMUM or code == Op.MAXIMUM:
        if (a < b) == (code == Op.MINIMUM):
            return a, 1, 0
        return b, 0, 1
    if code == Op.NEGATE:
        return -a, -1, 0
    if code == Op.ABSOLUTE:
        return fabs(a), copysign(1, a), 0
    if code == Op.SQUARE:
        return a * a, 2 * a, 0
    if code == Op.SQRT:
        return sqrt(a), 0.5 / sqrt(a) if a else 0, 0
    if code == Op.SIN:
        return compute_sine(a, 0), compute_sine(a, 1), 0
    if code == Op.COS:
        return compute_sine(a, 1), compute_sine(a, 2), 0
    if code == Op.TANH:
        value = compute_tanh(a)
        return value, 1 - value * value, 0
    if code == Op.EXP:
        value = compute_exp(a)
        return value, value, 0
    if code == Op.LOG:
        return compute_log(a), 1 / a, 0
    if code == POWER:
        return pow(a, b), b * pow(a, b - 1) if a else 0, 0
    return NAN, NAN, NAN


def differentiate_tree(const int32_t[::1] codes, const int32_t[::1] last_children,
                       double[:, ::1] values):
    """Evaluate a tree whose nodes are in prefix order, and differentiate it by each node.

    `codes` holds each node's `Op` or `POWER_CODE`, and `last_children` the index of its last
    child, or 0 for a leaf. `values[node, row]` is given for the leaves, and filled for the other
    nodes. Returns the derivatives of the root, in an array of the same shape.
    """
    cdef Py_ssize_t node, row, last
    cdef double by_first, by_last
    result = np.ones((values.shape[0], values.shape[1]))
    cdef double[:, ::1] derivatives = result
    for node in reversed(range(codes.shape[0])):
        last = last_children[node]
        for row in range(values.shape[1] if last else 0):
            values[node, row], by_first, by_last = apply_operator(
                codes[node], values[node + 1, row], values[last, row])
            derivatives[last, row] = by_last
            derivatives[node + 1, row] = by_first
    for node in range(codes.shape[0]):
        last = last_children[node]
        for row in range(values.shape[1] if last else 0):
            derivatives[node + 1, row] *= derivatives[node, row]
            if last != node + 1:
                derivatives[last, row] *= derivatives[node, row]
    return result


cpdef double sum_products(const double[::1] a, const double[::1] b) noexcept nogil:
    """Return the dot product, summed in index order."""
    cdef double total = 0
    cdef Py_ssize_t index
    for index in range(a.shape[0]):
        total += a[index] * b[index]
    return total


def solve_least_squares(double[:, ::1] columns):
    """Regress the last of `columns` on the others, by modified Gram-Schmidt, in place.

    Returns the coefficients, with 0 for each dependent column, and the number of independent ones.
    The last column then holds the residuals.
    """
    cdef Py_ssize_t pivot, other, row, count = columns.shape[0] - 1, rank = 0
    cdef double square, factor
    cdef double[:, ::1] factors = np.zeros((count + 1, count + 1))
    cdef double[::1] squares = np.empty(count + 1)
    result = np.zeros(count)
    cdef double[::1] coefficients = result
    for pivot in range(count):
        squares[pivot] = sum_products(columns[pivot], columns[pivot])
    for pivot in range(count):
        square = sum_products(columns[pivot], columns[pivot])
        if not square > MIN_INDEPENDENCE * MIN_INDEPENDENCE * squares[pivot]:
            continue
        rank += 1
        for other in range(pivot + 1, count + 1):
            factor = factors[pivot, other] = sum_products(columns[pivot], columns[other]) / square
            for row in range(columns.shape[1]):
                columns[other, row] -= factor * columns[pivot, row]
    for pivot in reversed(range(count)):
        coefficients[pivot] = factors[pivot, count]
        for other in range(pivot + 1, count):
            coefficients[pivot] -= factors[pivot, other] * coefficients[other]
    return result, rank
