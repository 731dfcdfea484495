# Arithmetic, comparison and trigonometric instructions, with identical results on every platform.

cdef inline double compute_shifted_sine(double x, int64_t quarter_turns) noexcept nogil:
    """Return sin(x + quarter_turns * pi/2) for |x| <= 1e12, using only IEEE basic operations."""
    cdef int64_t turns = <int64_t>(x * 0.6366197723675814 + (0.5 if x > 0 else -0.5))
    # Cody-Waite reduction. `low` and `high` have 20 significant bits each, and each part of pi/2
    # has 33, so their products are exact.
    cdef double low = turns % (1 << 20), high = turns - low
    x = (x - high * 1.5707963267341256) - low * 1.5707963267341256
    x = (x - high * 6.077100506303966e-11) - low * 6.077100506303966e-11
    x -= turns * 2.0222662487959506e-21
    turns += quarter_turns
    cdef bint is_cosine = turns & 1
    cdef double series = 1
    cdef int power
    for power in range(17 - is_cosine, 1, -2):
        series = 1 - series * (x * x / (power * (power - 1)))
    return (series if is_cosine else x * series) * (-1 if turns & 2 else 1)


cdef inline void execute_trigonometry(InterpreterState* state, int operation) noexcept nogil:
    if not get_depth(state, FLOAT):
        return
    cdef double x = get_number(FLOAT, pop_item(state, FLOAT))
    cdef double y = compute_shifted_sine(x, operation == COS)
    if operation == TAN:
        y /= compute_shifted_sine(x, 1)
    push_item(state, FLOAT, box_literal(FLOAT, y))


cdef inline double compute_modulo(int stack, double a, double b) noexcept nogil:
    """Return a mod b, with the sign of b. fmod is exact, so it is the same on every platform."""
    cdef double remainder = fmod(a, b) if stack == FLOAT else <int64_t>a % <int64_t>b
    return remainder + b if remainder and (remainder < 0) != (b < 0) else remainder


cdef inline void execute_binary_operation(InterpreterState* state, int operation,
                                          int stack) noexcept nogil:
    if get_depth(state, stack) < 2:
        return
    cdef double a = get_number(stack, get_item(state, stack, 1)[0])
    cdef double b = get_number(stack, get_item(state, stack, 0)[0])
    if not b and (operation == DIVIDE or operation == MODULO):
        return
    state.top[stack] -= 2
    if operation == LESS or operation == GREATER:
        push_boolean(state, a < b if operation == LESS else a > b)
        return
    if operation == ADD:
        a += b
    elif operation == SUBTRACT:
        a -= b
    elif operation == MULTIPLY:
        a *= b
    elif operation == DIVIDE:
        a /= b
    elif operation == MODULO:
        a = compute_modulo(stack, a, b)
    elif operation == MIN:
        a = min(a, b)
    else:
        a = max(a, b)
    push_item(state, stack, box_literal(stack, a))
