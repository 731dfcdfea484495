"""The reference interpreter and the block evaluator. interpreter.pxd documents the interface."""

from libc.math cimport INFINITY, NAN, fabs, floor, fmod, sqrt
from libc.stdlib cimport free, malloc
from libc.string cimport memset

from islands._native.core.elementary cimport (
    compute_cos,
    compute_exp,
    compute_log,
    compute_sin,
    compute_tanh,
)
from islands._native.tree cimport nodes
from islands._native.tree.nodes cimport (
    MAX_ARITY,
    Signature,
    get_child,
    get_first_definition,
    get_store_shape,
    skip_subtree,
)

from islands.user_code.results import convert_to_float

# Built-in operations


cdef inline double apply_unary(int op, double a) noexcept nogil:
    if op == nodes.NEGATE:
        return -a
    elif op == nodes.ABSOLUTE:
        return fabs(a)
    elif op == nodes.SQUARE:
        return a * a
    elif op == nodes.SQRT:
        return sqrt(fabs(a))
    elif op == nodes.SIN:
        return compute_sin(a)
    elif op == nodes.COS:
        return compute_cos(a)
    elif op == nodes.TANH:
        return compute_tanh(a)
    elif op == nodes.EXP:
        return compute_exp(a)
    elif op == nodes.LOG:
        return compute_log(fabs(a)) if <float>a else 0
    return not a > 0


cdef inline double apply_binary(int op, double a, double b) noexcept nogil:
    if op == nodes.ADD:
        return a + b
    elif op == nodes.SUBTRACT:
        return a - b
    elif op == nodes.MULTIPLY:
        return a * b
    elif op == nodes.DIVIDE:
        return a / b if b else 1
    elif op == nodes.QUOTIENT:
        return a / sqrt(1 + b * b)
    elif op == nodes.MINIMUM:
        return a if a < b else b
    elif op == nodes.MAXIMUM:
        return a if a > b else b
    elif op == nodes.LESS:
        return a < b
    elif op == nodes.AND:
        return (a > 0) & (b > 0)
    elif op == nodes.OR:
        return (a > 0) | (b > 0)
    elif op == nodes.NAND:
        return not (a > 0) & (b > 0)
    elif op == nodes.NOR:
        return not (a > 0) | (b > 0)
    return (a > 0) != (b > 0)


cdef inline Py_ssize_t wrap_index(double index, Py_ssize_t size) noexcept nogil:
    """Return floor(index) modulo `size`, or 0 if `index` is not finite."""
    if not fabs(index) < INFINITY:
        return 0
    index = floor(index)
    if not 0 <= index < size:
        index = fmod(index, size)
    return <Py_ssize_t>index + (size if index < 0 else 0)


# Evaluation of a block of cases

cdef bint is_vectorizable(const Node* program) noexcept nogil:
    cdef int i
    for i in range(1, program.size):
        if program[i].op > nodes.PROGN:
            return False
    return True


cdef void evaluate_block(const Node* node, const StridedColumn* inputs, Py_ssize_t start, int count,
                         double* out) noexcept nogil:
    cdef double second[BLOCK_SIZE]
    cdef double third[BLOCK_SIZE]
    cdef double constant
    cdef StridedColumn column
    cdef int i, op = node.op
    if op == nodes.INPUT or op == nodes.CONSTANT:
        constant = node.data.constant
        column = inputs[node.data.index] if op == nodes.INPUT else StridedColumn(&constant, 0)
        for i in range(count):
            out[i] = column.values[(start + i) * column.stride]
        return
    if op == nodes.PROGN:
        evaluate_block(get_child(node, node.arity - 1), inputs, start, count, out)
        return
    evaluate_block(node + 1, inputs, start, count, out)
    if node.arity > 1:
        evaluate_block(skip_subtree(node + 1), inputs, start, count, second)
    if op == nodes.IFLTE:
        # Reduce (iflte a b c d) to (if (a <= b) c d).
        for i in range(count):
            out[i] = out[i] <= second[i]
        evaluate_block(get_child(node, 2), inputs, start, count, second)
    if node.arity > 2:
        evaluate_block(get_child(node, node.arity - 1), inputs, start, count, third)
        for i in range(count):
            out[i] = second[i] if out[i] > 0 else third[i]
    else:
        dispatch_elementwise(op, out, second, count)


cdef inline void dispatch_elementwise(int op, double* a, const double* b, int count) noexcept nogil:
    """Pass each common opcode as a constant, so that the compiler vectorises its inlined loop."""
    if op == nodes.ADD:
        apply_elementwise(nodes.ADD, a, b, count)
    elif op == nodes.SUBTRACT:
        apply_elementwise(nodes.SUBTRACT, a, b, count)
    elif op == nodes.MULTIPLY:
        apply_elementwise(nodes.MULTIPLY, a, b, count)
    elif op == nodes.DIVIDE:
        apply_elementwise(nodes.DIVIDE, a, b, count)
    elif op == nodes.MINIMUM:
        apply_elementwise(nodes.MINIMUM, a, b, count)
    elif op == nodes.MAXIMUM:
        apply_elementwise(nodes.MAXIMUM, a, b, count)
    elif op == nodes.SIN:
        apply_elementwise(nodes.SIN, a, b, count)
    elif op == nodes.COS:
        apply_elementwise(nodes.COS, a, b, count)
    elif op == nodes.EXP:
        apply_elementwise(nodes.EXP, a, b, count)
    else:
        apply_elementwise(op, a, b, count)


cdef inline void apply_elementwise(int op, double* a, const double* b, int count) noexcept nogil:
    """Set a[i] to op(a[i]) or op(a[i], b[i])."""
    cdef int i
    if nodes.NEGATE <= op <= nodes.LOG or op == nodes.NOT:
        for i in range(count):
            a[i] = apply_unary(op, a[i])
    else:
        for i in range(count):
            a[i] = apply_binary(op, a[i], b[i])


# Evaluation of one case

cdef double evaluate_node(TreeInterpreter interpreter, const Node* node,
                          const Frame* frame) noexcept nogil:
    cdef const Node* child = node + 1
    cdef double value
    cdef int op = node.op
    if op == nodes.INPUT:
        return interpreter.inputs[node.data.index]
    if op == nodes.CONSTANT:
        return node.data.constant
    if op <= nodes.NOT:
        value = evaluate_node(interpreter, child, frame)
        if node.arity == 1:
            return apply_unary(op, value)
        return apply_binary(op, value, evaluate_node(interpreter, skip_subtree(child), frame))
    if op == nodes.ARGUMENT:
        return frame.arguments[node.data.index]
    elif op == nodes.ELEMENT:
        return frame.element
    elif op == nodes.INDEX:
        return frame.index
    elif op == nodes.SENSOR:
        return evaluate_node(
            interpreter, child if interpreter.read_sensor(node) else skip_subtree(child), frame)
    elif op == nodes.IF_ELSE:
        value = evaluate_node(interpreter, child, frame)
        child = skip_subtree(child)
        return evaluate_node(interpreter, child if value > 0 else skip_subtree(child), frame)
    elif op == nodes.IFLTE:
        value = evaluate_node(interpreter, child, frame)
        child = skip_subtree(child)
        if not value <= evaluate_node(interpreter, child, frame):
            child = skip_subtree(child)
        return evaluate_node(interpreter, skip_subtree(child), frame)
    return evaluate_variadic(interpreter, node, frame)


cdef double evaluate_variadic(TreeInterpreter interpreter, const Node* node,
                              const Frame* frame) noexcept nogil:
    """Evaluate all arguments into an array, and apply PROGN, AT, a call or a store access."""
    cdef double values[MAX_ARITY]
    cdef const Node* child = node + 1
    cdef int i
    for i in range(node.arity):
        values[i] = evaluate_node(interpreter, child, frame)
        child = skip_subtree(child)
    if node.op == nodes.PROGN:
        return values[node.arity - 1]
    elif node.op == nodes.AT:
        if not interpreter.sequence_length:
            return 0
        return interpreter.sequence[wrap_index(values[0], interpreter.sequence_length)]
    if interpreter.is_halted:
        return 0
    if node.op == nodes.CALL:
        return call_definition(interpreter, &interpreter.states[node.data.index], values)
    elif node.op == nodes.READ:
        return read_store(&interpreter.states[node.data.index], values)
    elif node.op == nodes.WRITE:
        write_store(&interpreter.states[node.data.index], values[0], values + 1)
        return values[0]
    return interpreter.call_external(node, values)


cdef inline double evaluate_body(TreeInterpreter interpreter, const Node* body,
                                 const Frame* frame) noexcept nogil:
    """Evaluate a body of a definition, which costs one step for each of its nodes."""
    interpreter.remaining_steps -= body.size
    interpreter.is_halted |= interpreter.remaining_steps < 0
    return 0 if interpreter.is_halted else evaluate_node(interpreter, body, frame)


cdef double call_definition(TreeInterpreter interpreter, const DefinitionState* state,
                            const double* arguments) noexcept nogil:
    cdef Frame frame = Frame(arguments, 0, 0)
    if state.definition.op == nodes.SUBROUTINE:
        return evaluate_body(interpreter, state.definition + 1, &frame)
    if state.definition.op == nodes.LOOP:
        return run_loop(interpreter, state.definition + 1, &frame)
    if state.definition.op == nodes.RECURSION:
        return run_recursion(interpreter, state.definition + 1, &frame)
    return state.value


cdef double run_loop(TreeInterpreter interpreter, const Node* start, Frame* frame) noexcept nogil:
    """Run the bodies (start condition body update), and return the last value of `body`, or 0."""
    cdef const Node* condition = skip_subtree(start)
    cdef const Node* body = skip_subtree(condition)
    cdef double value = 0
    evaluate_body(interpreter, start, frame)
    while frame.index < interpreter.max_passes and evaluate_body(interpreter, condition, frame) > 0:
        value = evaluate_body(interpreter, body, frame)
        evaluate_body(interpreter, skip_subtree(body), frame)
        frame.index += 1
    return value


cdef double run_recursion(TreeInterpreter interpreter, const Node* condition,
                          const Frame* frame) noexcept nogil:
    """Run the bodies (condition body update ground), and return the value of `body` or `ground`."""
    cdef const Node* body = skip_subtree(condition)
    cdef const Node* update = skip_subtree(body)
    cdef double value
    if not (evaluate_body(interpreter, condition, frame) > 0
            and interpreter.recursion_depth < interpreter.max_recursion):
        return evaluate_body(interpreter, skip_subtree(update), frame)
    interpreter.recursion_depth += 1
    value = evaluate_body(interpreter, body, frame)
    interpreter.recursion_depth -= 1
    evaluate_body(interpreter, update, frame)
    return value


# Stores

cdef inline int count_cells(const Node* definition) noexcept nogil:
    return definition.data.signature.row_count * definition.data.signature.column_count


cdef inline double* locate_cell(DefinitionState* store, const double* indices) noexcept nogil:
    """Return the addressed cell of a CELL, VECTOR or MATRIX store."""
    cdef Signature signature = store.definition.data.signature
    cdef int shape = get_store_shape(store.definition)
    if shape == nodes.CELL:
        return store.cells
    if shape == nodes.VECTOR:
        return store.cells + wrap_index(indices[0], signature.row_count)
    return (store.cells + wrap_index(indices[0], signature.row_count) * signature.column_count
            + wrap_index(indices[1], signature.column_count))


cdef inline double read_store(DefinitionState* store, const double* indices) noexcept nogil:
    """Return a cell, or remove and return an entry of a stack or queue: 0 if it is empty."""
    cdef int shape = get_store_shape(store.definition)
    cdef int capacity = store.definition.data.signature.row_count
    if shape != nodes.STACK and shape != nodes.QUEUE:
        return locate_cell(store, indices)[0]
    if not store.count:
        return 0
    store.count -= 1
    if shape == nodes.STACK:
        return store.cells[(store.start + store.count) % capacity]
    cdef double oldest = store.cells[store.start]
    store.start = (store.start + 1) % capacity
    return oldest


cdef inline void write_store(DefinitionState* store, double value,
                             const double* indices) noexcept nogil:
    """Set a cell, or append to a stack or queue. A full one discards its oldest entry."""
    cdef int shape = get_store_shape(store.definition)
    cdef int capacity = store.definition.data.signature.row_count
    if shape != nodes.STACK and shape != nodes.QUEUE:
        locate_cell(store, indices)[0] = value
        return
    store.cells[(store.start + store.count) % capacity] = value
    if store.count < capacity:
        store.count += 1
    else:
        store.start = (store.start + 1) % capacity


cdef class TreeInterpreter:
    """Runs programs on single fitness cases.

    Args:
        settings: The kind's `TreeSettings`, for the limits on steps, passes and recursion.
        callables: The function of each external primitive, by its index.
    """

    def __init__(self, settings, list callables=None):
        self.max_steps = settings.max_steps
        self.max_passes = settings.max_passes
        self.max_recursion = settings.max_recursion
        self.callables = callables or []

    def __dealloc__(self):
        free(self.cells)

    cdef void load_program(self, const Node* program) noexcept nogil:
        cdef const Node* definition = get_first_definition(program)
        self.program = program
        self.cell_count = 0
        while definition < skip_subtree(program):
            self.states[definition.data.signature.slot].definition = definition
            self.cell_count += count_cells(definition)
            definition = skip_subtree(definition)
        if self.cell_count > self.cell_capacity:
            free(self.cells)
            self.cells = <double*>malloc(self.cell_count * sizeof(double))
            self.cell_capacity = self.cell_count if self.cells else 0

    cdef void clear_stores(self) noexcept nogil:
        cdef const Node* definition = get_first_definition(self.program)
        cdef double* cells = self.cells
        if not 0 < self.cell_count <= self.cell_capacity:
            return
        memset(cells, 0, self.cell_count * sizeof(double))
        while definition < skip_subtree(self.program):
            self.states[definition.data.signature.slot] = DefinitionState(
                definition, 0, cells, 0, 0)
            cells += count_cells(definition)
            definition = skip_subtree(definition)

    cdef void start_case(self) noexcept nogil:
        cdef const Node* definition = get_first_definition(self.program)
        cdef Frame frame
        cdef double value
        cdef Py_ssize_t index
        self.is_halted = self.cell_count > self.cell_capacity or self.pending_error is not None
        while definition < skip_subtree(self.program):
            if definition.op == nodes.ITERATION:
                value = 0
                for index in range(self.sequence_length):
                    # The step limit applies to each element, so sequences can have any length.
                    self.remaining_steps = self.max_steps
                    frame = Frame(NULL, index, self.sequence[index])
                    value = evaluate_body(self, definition + 1, &frame)
                self.states[definition.data.signature.slot].value = value
            definition = skip_subtree(definition)
        self.remaining_steps = self.max_steps

    cdef double run_case(self) noexcept nogil:
        self.start_case()
        cdef double value = evaluate_node(self, self.program + 1, NULL)
        return NAN if self.is_halted else value

    cdef int raise_pending_error(self) except -1:
        error, self.pending_error = self.pending_error, None
        if error is not None:
            raise error
        return 0

    cdef double call_external(self, const Node* node, const double* arguments) noexcept nogil:
        with gil:
            return call_user_function(self, node, arguments)

    cdef bint read_sensor(self, const Node* node) noexcept nogil:
        return False


cdef double call_user_function(TreeInterpreter interpreter, const Node* node,
                               const double* arguments) noexcept:
    """Call a PURE or ACTION primitive. An exception halts the program, and is kept as pending."""
    try:
        function = interpreter.callables[node.data.index]
        values = [arguments[i] for i in range(node.arity)]
        if node.op == nodes.PURE:
            result = function(*values)
        elif (result := function(interpreter.world, *values)) is None:
            return 0
        return result if isinstance(result, float) else convert_to_float(result)
    except BaseException as error:
        interpreter.pending_error, interpreter.is_halted = error, True
        return 0
