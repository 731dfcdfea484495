# The implementation of `RowLoops`. Each loops_*.pyx includes it, and the compiler vectorises the
# plain loops for that module's instruction set.
#
# Every floating-point literal is cast to float, because Cython would otherwise emit a double.

from libc.math cimport fabsf, sqrtf
from libc.string cimport memset

from islands._native.core.elementary cimport (
    approximate_cos,
    approximate_exp,
    approximate_log,
    approximate_sin,
    compute_exp,
    compute_tanh,
)
from islands._native.regression.limits cimport MAX_GENOME_NODES
from islands._native.regression.loops cimport (
    BLOCK_ROWS,
    BLOCK_STRIDE,
    LANE_COUNT,
    InputColumns,
    RowLoops,
)
from islands._native.tree.nodes cimport Node, Op, get_last_operand_index

cdef extern from *:
    # An output array that aliases no input.
    ctypedef float* OutputArray "float* __restrict__"

cdef enum:
    # The rows in the widest vector register. Every `count` is a multiple of it, and the loops use
    # `count & -VECTOR_ROWS` so that the compiler emits no remainder loop.
    VECTOR_ROWS = 16
    # The rows that are summed in single precision before the sum is added to a double.
    PARTIAL_SUM_ROWS = 1024


cdef inline Py_ssize_t round_up(Py_ssize_t value, Py_ssize_t power_of_two) noexcept nogil:
    return (value + power_of_two - 1) & -power_of_two


cdef inline void fill_rows(OutputArray out, float value, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count & -VECTOR_ROWS):
        out[i] = value


cdef void apply_operation(int op, OutputArray out, const float* a, const float* b,
                          Py_ssize_t count) noexcept nogil:
    """Write op(a, b) to `out`. For a unary operation, `b` must equal `a`."""
    cdef Py_ssize_t i, n = count & -VECTOR_ROWS
    if op == Op.ADD:
        for i in range(n):
            out[i] = a[i] + b[i]
    elif op == Op.SUBTRACT:
        for i in range(n):
            out[i] = a[i] - b[i]
    elif op == Op.MULTIPLY or op == Op.SQUARE:
        for i in range(n):
            out[i] = a[i] * b[i]
    elif op == Op.DIVIDE:
        for i in range(n):
            out[i] = a[i] / b[i]
    elif op == Op.QUOTIENT:
        for i in range(n):
            out[i] = a[i] / sqrtf(<float>1 + b[i] * b[i])
    elif op == Op.MINIMUM:
        for i in range(n):
            out[i] = a[i] if a[i] < b[i] else b[i]
    elif op == Op.MAXIMUM:
        for i in range(n):
            out[i] = a[i] if a[i] > b[i] else b[i]
    elif op == Op.NEGATE:
        for i in range(n):
            out[i] = -a[i]
    elif op == Op.ABSOLUTE:
        for i in range(n):
            out[i] = fabsf(a[i])
    elif op == Op.SQRT:
        for i in range(n):
            out[i] = sqrtf(a[i])
    elif op == Op.SIN:
        for i in range(n):
            out[i] = approximate_sin(a[i])
    elif op == Op.COS:
        for i in range(n):
            out[i] = approximate_cos(a[i])
    elif op == Op.TANH:
        for i in range(n):
            out[i] = compute_tanh(a[i])
    elif op == Op.EXP:
        for i in range(n):
            out[i] = approximate_exp(a[i])
    elif op == Op.LOG:
        for i in range(n):
            out[i] = approximate_log(a[i])


cdef void apply_chain_rule(int op, bint is_second, OutputArray out, const float* adjoint,
                           const float* value, const float* a, const float* b,
                           Py_ssize_t count) noexcept nogil:
    """Run one step of reverse-mode differentiation through value = op(a, b).

    `adjoint` is the root's derivative by `value`. `out` receives the root's derivative by `a`, or
    by `b` if `is_second`. For a unary operation, `b` must equal `a`.
    """
    cdef Py_ssize_t i, n = count & -VECTOR_ROWS
    cdef const float* operand = b if is_second else a
    cdef float sign = -1 if op in (Op.NEGATE, Op.COS) or (op == Op.SUBTRACT and is_second) else 1
    if op == Op.ADD or op == Op.SUBTRACT or op == Op.NEGATE:
        for i in range(n):
            out[i] = sign * adjoint[i]
    elif op == Op.MULTIPLY or op == Op.EXP:
        apply_operation(Op.MULTIPLY, out, adjoint,
                        value if op == Op.EXP else a if is_second else b, n)
    elif op == Op.DIVIDE and is_second:
        for i in range(n):
            out[i] = -adjoint[i] * value[i] / b[i]
    elif op == Op.QUOTIENT and is_second:
        for i in range(n):
            out[i] = -adjoint[i] * value[i] * b[i] / (<float>1 + b[i] * b[i])
    elif op == Op.DIVIDE or op == Op.QUOTIENT or op == Op.LOG:
        apply_operation(Op.DIVIDE if op == Op.LOG else op, out, adjoint, b, n)
    elif op == Op.MINIMUM or op == Op.MAXIMUM or op == Op.ABSOLUTE:
        sign = -1 if op == Op.ABSOLUTE else 0
        for i in range(n):
            out[i] = adjoint[i] * (<float>1 if value[i] == operand[i] else sign)
    elif op == Op.SQUARE:
        for i in range(n):
            out[i] = adjoint[i] * (a[i] + a[i])
    elif op == Op.SQRT:
        for i in range(n):
            out[i] = adjoint[i] / (value[i] + value[i] + <float>1e-18)
    elif op == Op.TANH:
        for i in range(n):
            out[i] = adjoint[i] * (<float>1 - value[i] * value[i])
    else:
        apply_operation(Op.COS if op == Op.SIN else Op.SIN, out, a, a, n)
        for i in range(n):
            out[i] *= sign * adjoint[i]


cdef inline void evaluate_block(const Node* tree, const InputColumns* inputs, Py_ssize_t start,
                                Py_ssize_t count, float* scratch,
                                const float** values) noexcept nogil:
    """Make values[i] point to the values of tree[i] in the rows [start, start + count).

    The blocks of constants are filled only when `start` is 0, and are reused afterwards.
    """
    cdef int node
    for node in reversed(range(tree.size)):
        if tree[node].op == Op.INPUT:
            values[node] = inputs.values + tree[node].data.index * inputs.stride + start
            continue
        if tree[node].arity:
            apply_operation(tree[node].op, scratch, values[node + 1],
                            values[get_last_operand_index(tree, node)], count)
        elif not start:
            fill_rows(scratch, tree[node].data.constant, count)
        values[node] = scratch
        scratch += BLOCK_STRIDE


cdef inline float store_centred_block(OutputArray out, const float* values, Py_ssize_t start,
                                      Py_ssize_t count, float scale, float mean) noexcept nogil:
    """Write (values - mean) * scale to out[start:start + count], and return `mean`.

    If `start` is 0, `mean` is first estimated from the leading rows. Without centring, products of
    single-precision columns would lose a small variance next to a large mean.
    """
    cdef Py_ssize_t i
    if not start:
        mean = 0
        for i in range(VECTOR_ROWS):
            mean += values[i] * <float>(1.0 / VECTOR_ROWS)
    for i in range(count & -VECTOR_ROWS):
        out[start + i] = (values[i] - mean) * scale
    return mean


cdef inline void clear_padding(float* column, Py_ssize_t row_count) noexcept nogil:
    memset(column + row_count, 0, (round_up(row_count, LANE_COUNT) - row_count) * sizeof(float))


cdef inline double compute_partial_dot_product(const float* a, const float* b,
                                               Py_ssize_t count) noexcept nogil:
    """Sum in a fixed order. `count` must be a positive multiple of LANE_COUNT."""
    cdef float lanes[<int>LANE_COUNT]
    cdef float sums[8]
    cdef Py_ssize_t i, group
    for i in range(LANE_COUNT):
        lanes[i] = a[i] * b[i]
    for group in range(1, count // LANE_COUNT):
        a += LANE_COUNT
        b += LANE_COUNT
        for i in range(LANE_COUNT):
            lanes[i] += a[i] * b[i]
    for i in range(8):
        sums[i] = (lanes[i] + lanes[i + 16]) + (lanes[i + 8] + lanes[i + 24])
    return (((<double>sums[0] + sums[4]) + (<double>sums[2] + sums[6]))
            + ((<double>sums[1] + sums[5]) + (<double>sums[3] + sums[7])))


cdef inline void add_scaled_column(OutputArray out, const float* column, float weight,
                                   Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count & -VECTOR_ROWS):
        out[i] += weight * column[i]


cdef inline void prepare_irls_block(const float* log_odds, const float* classes, const float* ones,
                                    Py_ssize_t count, OutputArray row_weights, OutputArray response,
                                    OutputArray losses) noexcept nogil:
    cdef Py_ssize_t i
    # The odds and the probability that the model gives to the wrong class.
    cdef float sign, error_odds, error_probability
    for i in range(count & -VECTOR_ROWS):
        sign = classes[i] + classes[i] - <float>1
        error_odds = compute_exp(-sign * log_odds[i])
        error_probability = error_odds / (<float>1 + error_odds)
        row_weights[i] = error_probability * (<float>1 - error_probability) + <float>1e-6
        response[i] = ones[i] * (log_odds[i] + sign * error_probability / row_weights[i])
        losses[i] = approximate_log(<float>1 + error_odds)


cdef class SimdRowLoops(RowLoops):
    """The row loops for the instruction set of this module."""

    cdef float evaluate_tree(self, const Node* tree, float scale, const InputColumns* inputs,
                             float* out) noexcept nogil:
        cdef const float* values[<int>MAX_GENOME_NODES]
        cdef Py_ssize_t start = 0, count, stop = round_up(inputs.row_count, VECTOR_ROWS)
        cdef float mean = 0
        while start < stop:
            count = min(stop - start, <Py_ssize_t>BLOCK_ROWS)
            evaluate_block(tree, inputs, start, count, self.scratch, values)
            mean = store_centred_block(out, values[0], start, count, scale, mean)
            start += count
        clear_padding(out, inputs.row_count)
        return mean * scale

    cdef void differentiate_tree(self, const Node* tree, float scale, const InputColumns* inputs,
                                 float** out) noexcept nogil:
        cdef const float* values[<int>MAX_GENOME_NODES]
        cdef float means[<int>MAX_GENOME_NODES]
        # The number of constants in tree[:i].
        cdef int constant_counts[<int>MAX_GENOME_NODES + 1]
        cdef float* adjoints = self.scratch + tree.size * BLOCK_STRIDE
        cdef Py_ssize_t start = 0, count, stop = round_up(inputs.row_count, VECTOR_ROWS)
        cdef int node, operand, child
        constant_counts[0] = 0
        for node in range(tree.size):
            constant_counts[node + 1] = constant_counts[node] + (tree[node].op == Op.CONSTANT)
        fill_rows(adjoints, 1, BLOCK_ROWS)
        while start < stop:
            count = min(stop - start, <Py_ssize_t>BLOCK_ROWS)
            evaluate_block(tree, inputs, start, count, self.scratch, values)
            for node in range(tree.size):
                if tree[node].op == Op.CONSTANT:
                    means[node] = store_centred_block(
                        out[constant_counts[node]], adjoints + node * BLOCK_STRIDE, start, count,
                        scale, means[node])
                for operand in range(tree[node].arity):
                    child = get_last_operand_index(tree, node) if operand else node + 1
                    # A subtree without constants needs no derivative.
                    if constant_counts[child + tree[child].size] > constant_counts[child]:
                        apply_chain_rule(
                            tree[node].op, operand, adjoints + child * BLOCK_STRIDE,
                            adjoints + node * BLOCK_STRIDE, values[node], values[node + 1],
                            values[get_last_operand_index(tree, node)], count)
            start += count
        for node in range(constant_counts[tree.size]):
            clear_padding(out[node], inputs.row_count)

    cdef double compute_dot_product(self, const float* a, const float* b,
                                    Py_ssize_t row_count) noexcept nogil:
        cdef double total = 0
        cdef Py_ssize_t start = 0, stop = round_up(row_count, LANE_COUNT)
        while start < stop:
            total += compute_partial_dot_product(
                a + start, b + start, min(stop - start, <Py_ssize_t>PARTIAL_SUM_ROWS))
            start += PARTIAL_SUM_ROWS
        return total

    cdef void multiply_columns(self, const float* a, const float* b, Py_ssize_t row_count,
                               float* out) noexcept nogil:
        apply_operation(Op.MULTIPLY, out, a, b, round_up(row_count, LANE_COUNT))

    cdef void combine_columns(self, float** columns, const double* weights, int column_count,
                              Py_ssize_t row_count, float* out) noexcept nogil:
        cdef Py_ssize_t count = round_up(row_count, LANE_COUNT)
        cdef int column
        fill_rows(out, 0, count)
        for column in range(column_count):
            if weights[column]:
                add_scaled_column(out, columns[column], weights[column], count)

    cdef double prepare_irls_step(self, const float* log_odds, const float* classes,
                                  const float* ones, Py_ssize_t row_count, float* row_weights,
                                  float* response) noexcept nogil:
        cdef double total = 0
        cdef Py_ssize_t start = 0, count, stop = round_up(row_count, LANE_COUNT)
        while start < stop:
            count = min(stop - start, <Py_ssize_t>BLOCK_ROWS)
            prepare_irls_block(log_odds + start, classes + start, ones + start, count,
                               row_weights + start, response + start, self.scratch)
            total += compute_partial_dot_product(self.scratch, ones + start, count)
            start += count
        return 2 * total
