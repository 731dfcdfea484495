"""The evaluator of the even-parity problem. It is bit-parallel, with one fitness case per bit."""

from libc.math cimport INFINITY
from libc.stdint cimport int64_t, uint64_t

from islands._native.core.random cimport Rng, draw_uint64
from islands._native.tree cimport nodes
from islands._native.tree.cases cimport CASE_SET_COUNT, TRAINING, CaseEvaluator, CaseResult
from islands._native.tree.nodes cimport (
    MAX_ARITY,
    SLOT_COUNT,
    Node,
    get_first_definition,
    skip_subtree,
)

import numpy as np

cdef extern from *:
    int __builtin_popcountll(uint64_t) nogil

cdef enum:
    WIDE_WORD_COUNT = 8

# A block holds one Boolean value for each of the cases that are evaluated together.
ctypedef struct NarrowBlock:
    uint64_t words[1]

ctypedef struct WideBlock:
    uint64_t words[WIDE_WORD_COUNT]

ctypedef fused Block:
    NarrowBlock
    WideBlock

# The algebraic normal form of a terminal, or of a function of the arguments a and b:
#     source[node.data.index] ^ (a & a_mask) ^ (b & b_mask) ^ (a & b & product_mask)
# Most nodes thus run the same instructions, without a branch that the CPU would mispredict.
ctypedef struct NormalForm:
    # NULL if the opcode has no such form.
    const uint64_t* source
    uint64_t a_mask
    uint64_t b_mask
    uint64_t product_mask

cdef uint64_t ALL_BITS = 0xFFFFFFFFFFFFFFFFULL
cdef uint64_t[2 * WIDE_WORD_COUNT] CONSTANT_BLOCKS = (
    [0] * WIDE_WORD_COUNT + [ALL_BITS] * WIDE_WORD_COUNT)
cdef const uint64_t* FALSE_BLOCK = CONSTANT_BLOCKS
cdef const uint64_t* TRUE_BLOCK = FALSE_BLOCK + WIDE_WORD_COUNT


cdef class ParityEvaluator(CaseEvaluator):
    """Scores a program by the fraction of cases that it classifies correctly.

    Args:
        input_count: The order of the parity function.
        is_boolean: Whether all primitives are Boolean. Otherwise programs are interpreted.
        max_nodes: The value of `genome.max_nodes`.

    The other arguments are those of `CaseEvaluator`.
    """

    cdef int input_count
    cdef bint is_boolean
    # Indexed by opcode.
    cdef NormalForm normal_forms[<int>nodes.PROGRAM]
    # Owns the memory of the pointers below.
    cdef list arrays
    # Each set is an array of chunks. A chunk has a block for each input, then one for the target.
    cdef uint64_t* chunks[CASE_SET_COUNT]
    # A block for each node of the program. Block 1 is the result.
    cdef uint64_t* node_values
    cdef double* scalar_inputs

    def __init__(self, interpreter, set_sizes, resample_interval, needs_case_errors,
                 int input_count, bint is_boolean, max_nodes):
        super().__init__(interpreter, set_sizes, resample_interval, needs_case_errors,
                         1000 + 2 * set_sizes[0])
        self.input_count, self.is_boolean = input_count, is_boolean
        self.score_resolution = 1 / <double>self.set_sizes[TRAINING]
        self.arrays = []
        for case_set, size in enumerate(set_sizes):
            self.chunks[case_set] = self.allocate_words(
                (size // 64 + WIDE_WORD_COUNT) * (input_count + 1))
        self.node_values = self.allocate_words((max_nodes + 2) * WIDE_WORD_COUNT)
        self.scalar_inputs = <double*>self.allocate_words(input_count)
        self.normal_forms[<int>nodes.AND] = NormalForm(FALSE_BLOCK, 0, 0, ALL_BITS)
        self.normal_forms[<int>nodes.NAND] = NormalForm(TRUE_BLOCK, 0, 0, ALL_BITS)
        self.normal_forms[<int>nodes.OR] = NormalForm(FALSE_BLOCK, ALL_BITS, ALL_BITS, ALL_BITS)
        self.normal_forms[<int>nodes.NOR] = NormalForm(TRUE_BLOCK, ALL_BITS, ALL_BITS, ALL_BITS)
        self.normal_forms[<int>nodes.XOR] = NormalForm(FALSE_BLOCK, ALL_BITS, ALL_BITS, 0)
        self.normal_forms[<int>nodes.NOT] = NormalForm(TRUE_BLOCK, ALL_BITS, 0, 0)

    cdef uint64_t* allocate_words(self, Py_ssize_t word_count) except NULL:
        array = np.zeros(word_count, np.uint64)
        self.arrays.append(array)
        return <uint64_t*><size_t>array.ctypes.data

    cdef inline int get_block_width(self, int case_set) noexcept nogil:
        """Return the number of words in a block of this set."""
        return WIDE_WORD_COUNT if self.set_sizes[case_set] > 128 else 1

    cdef inline uint64_t* locate_words(self, int case_set, Py_ssize_t word_index) noexcept nogil:
        """Return the first input's word for the 64 cases from 64 * word_index.

        The words of the other inputs and of the target follow, with a stride of the block width.
        """
        cdef int width = self.get_block_width(case_set)
        return (self.chunks[case_set] + word_index // width * width * (self.input_count + 1)
                + word_index % width)

    cdef void generate_cases(self, int case_set, Rng* rng) noexcept nogil:
        cdef bint is_exhaustive = (
            self.input_count < 32 and self.set_sizes[case_set] == 1LL << self.input_count)
        cdef Py_ssize_t word_index
        cdef int i, width = self.get_block_width(case_set)
        cdef uint64_t is_even
        cdef uint64_t* words
        for word_index in range((self.set_sizes[case_set] + 63) // 64):
            words = self.locate_words(case_set, word_index)
            is_even = ALL_BITS
            # In an exhaustive set, input i is bit i of the case's index.
            for i in range(self.input_count):
                if not is_exhaustive:
                    words[i * width] = draw_uint64(rng)
                elif i < 6:
                    words[i * width] = ~(ALL_BITS // ((1ULL << (1 << i)) + 1))
                else:
                    words[i * width] = ALL_BITS * (word_index >> (i - 6) & 1)
                is_even ^= words[i * width]
            words[self.input_count * width] = is_even

    cdef CaseResult run_cases(self, const Node* program, int case_set, double* errors,
                              double min_score) noexcept nogil:
        cdef Py_ssize_t word_index, case_count = self.set_sizes[case_set], error_count = 0
        cdef int bit, bit_count, width = self.get_block_width(case_set)
        cdef bint uses_blocks = (
            self.is_boolean and can_run_bit_parallel(program, self.interpreter.max_steps))
        cdef uint64_t mismatches
        cdef const uint64_t* words
        cdef uint64_t* outputs
        self.interpreter.load_program(program)
        for word_index in range((case_count + 63) // 64):
            words = self.locate_words(case_set, word_index)
            outputs = self.node_values + width + word_index % width
            bit_count = min(case_count - 64 * word_index, 64)
            if not uses_blocks:
                if not self.interpret_cases(words, width, bit_count, outputs):
                    return CaseResult(-INFINITY, False, False)
            elif word_index % width == 0:
                self.normal_forms[<int>nodes.INPUT].source = words
                if width == 1:
                    evaluate_subtree(self, <NarrowBlock*>self.node_values, program, 1)
                else:
                    evaluate_subtree(self, <WideBlock*>self.node_values, program, 1)
            mismatches = outputs[0] ^ words[self.input_count * width]
            error_count += __builtin_popcountll(mismatches & ALL_BITS >> (64 - bit_count))
            if errors:
                for bit in range(bit_count):
                    errors[64 * word_index + bit] = mismatches >> bit & 1
            if error_count and <double>(case_count - error_count) / case_count < min_score:
                return CaseResult(-INFINITY, False, True)
        return CaseResult(<double>(case_count - error_count) / case_count, not error_count, False)

    cdef bint interpret_cases(self, const uint64_t* words, int width, int bit_count,
                              uint64_t* outputs) noexcept nogil:
        """Run the cases of one word, one at a time. Return False if a result is NaN."""
        cdef int bit, i
        cdef double value
        self.interpreter.inputs = self.scalar_inputs
        outputs[0] = 0
        for bit in range(bit_count):
            for i in range(self.input_count):
                self.scalar_inputs[i] = words[i * width] >> bit & 1
            self.interpreter.clear_stores()
            value = self.interpreter.run_case()
            if value != value:
                return False
            outputs[0] |= <uint64_t>(value > 0) << bit
        return True


cdef bint can_run_bit_parallel(const Node* program, int64_t max_steps) noexcept nogil:
    """Return whether all definitions are subroutines, and no case can exceed `max_steps`."""
    cdef int64_t steps_by_slot[SLOT_COUNT]
    cdef const Node* definition = get_first_definition(program)
    if program.arity == 1:
        return True
    while definition < skip_subtree(program):
        if definition.op != nodes.SUBROUTINE:
            return False
        steps_by_slot[definition.data.signature.slot] = min(
            definition.size - 1 + sum_call_steps(definition, steps_by_slot), max_steps + 1)
        definition = skip_subtree(definition)
    return sum_call_steps(program + 1, steps_by_slot) <= max_steps


cdef inline int64_t sum_call_steps(const Node* tree, const int64_t* steps_by_slot) noexcept nogil:
    cdef int64_t total = 0
    cdef int i
    for i in range(tree.size):
        if tree[i].op == nodes.CALL:
            total += steps_by_slot[tree[i].data.index]
    return total


cdef void evaluate_subtree(ParityEvaluator self, Block* values, const Node* program,
                           int root) noexcept nogil:
    """Set values[i] for each node i of the subtree at index `root`, in reverse prefix order."""
    cdef const Node* node
    cdef const NormalForm* form
    cdef const Block* source
    cdef Block a, b
    cdef int i, w, first_child_size = 0, end = root + program[root].size
    # `a` is always the value of node i + 1, which is the first child if node i has one.
    a = values[end]
    for i in range(end - 1, root - 1, -1):
        node = program + i
        form = &self.normal_forms[node.op]
        if form.source == NULL:
            evaluate_special_node(self, values, program, i)
            a = values[i]
        else:
            # A terminal also reads two operands, which its zero masks discard.
            b = values[i + 1 + first_child_size]
            source = <const Block*>form.source + node.data.index
            for w in range(<int>(sizeof(Block) // sizeof(uint64_t))):
                a.words[w] = (source.words[w] ^ b.words[w] & form.b_mask
                              ^ a.words[w] & (form.a_mask ^ b.words[w] & form.product_mask))
            values[i] = a
        first_child_size = node.size


cdef void evaluate_special_node(ParityEvaluator self, Block* values, const Node* program,
                                int index) noexcept nogil:
    """Set values[index] for a node without a normal form: CALL, CONSTANT, IF_ELSE or PROGN."""
    cdef const Node* node = program + index
    cdef const Node* child = node + 1
    cdef const uint64_t* caller_arguments = self.normal_forms[<int>nodes.ARGUMENT].source
    cdef Block arguments[MAX_ARITY]
    cdef int i, body_index
    for i in range(node.arity):
        arguments[i] = values[child - program]
        child = skip_subtree(child)
    if node.op == nodes.CALL:
        body_index = self.interpreter.states[node.data.index].definition + 1 - program
        self.normal_forms[<int>nodes.ARGUMENT].source = arguments[0].words
        evaluate_subtree(self, values, program, body_index)
        self.normal_forms[<int>nodes.ARGUMENT].source = caller_arguments
        values[index] = values[body_index]
    elif node.op == nodes.CONSTANT:
        values[index] = (<Block*>(TRUE_BLOCK if node.data.constant > 0 else FALSE_BLOCK))[0]
    elif node.op == nodes.IF_ELSE:
        for i in range(<int>(sizeof(Block) // sizeof(uint64_t))):
            values[index].words[i] = (arguments[0].words[i] & arguments[1].words[i]
                                      | ~arguments[0].words[i] & arguments[2].words[i])
    else:
        values[index] = arguments[node.arity - 1]
