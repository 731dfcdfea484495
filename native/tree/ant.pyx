"""The evaluator of the artificial ant problem.

A tree of sensors, actions and `progn` is compiled to a state machine, which makes one move with
three dependent table look-ups. Several ants run interleaved to hide the latency of those loads.
Any other program is interpreted.

A pose is a site of the grid together with a heading.
"""

from libc.math cimport INFINITY
from libc.stdint cimport uint8_t, uint32_t, uint64_t
from libc.string cimport memset

from islands._native.core.evaluator cimport Evaluator, set_score
from islands._native.core.population cimport Individual, Population
from islands._native.tree.interpreter cimport TreeInterpreter
from islands._native.tree.nodes cimport ACTION, SENSOR, Node

import numpy as np

cpdef enum Action:
    LEFT
    RIGHT
    MOVE

cdef enum:
    LANE_COUNT = 8
    ACTION_BITS = 2
    ACTION_MASK = (1 << ACTION_BITS) - 1

# The row length of the transition table: the action count, rounded up to a power of two.
TRANSITIONS_PER_POSE = 1 << ACTION_BITS

# An entry of the transition table: the pose that results from an action.
ctypedef struct Pose:
    # The offset of this pose's own row in the table.
    uint32_t offset
    # The 1-based number of the pellet that initially lies ahead, or 0 if there is none.
    uint32_t pellet_ahead

ctypedef struct Ant:
    Pose pose
    # The last instruction: an Action in the low bits, and the index of the next node above them.
    uint32_t instruction
    # For each node index, two instructions: the next one without food ahead, and with food ahead.
    uint32_t* instructions
    # Whether each pellet is still present. Entry 0 is always 0.
    uint8_t* has_pellet


cdef inline bint is_food_ahead(const Ant* ant) noexcept nogil:
    return ant.has_pellet[ant.pose.pellet_ahead]


cdef inline bint apply_action(Ant* ant, const Pose* transitions, uint32_t action) noexcept nogil:
    """Turn or move the ant, and return whether there was food ahead before."""
    cdef uint8_t had_food = ant.has_pellet[ant.pose.pellet_ahead]
    ant.has_pellet[ant.pose.pellet_ahead] = had_food & (action != MOVE)
    ant.pose = transitions[ant.pose.offset + action]
    return had_food


cdef inline void run_compiled_ants(Ant* ants, int ant_count, const Pose* transitions,
                                   int move_count) noexcept nogil:
    cdef Ant* ant
    cdef int lane
    for _ in range(move_count):
        for lane in range(ant_count):
            ant = ants + lane
            ant.instruction = ant.instructions[
                (ant.instruction >> ACTION_BITS << 1) + ant.has_pellet[ant.pose.pellet_ahead]]
            apply_action(ant, transitions, ant.instruction & ACTION_MASK)


cdef void compile_tree(const Node* tree, uint64_t* pairs, uint8_t* is_else_branch) noexcept nogil:
    """Write `Ant.instructions` for `tree` to `pairs`, with both instructions of a node in one word.

    `is_else_branch` is scratch space. Both passes select with masks, because the CPU would
    mispredict branches.
    """
    cdef uint64_t food_half_mask = 0
    cdef uint64_t pair = 0, action_pair, sensor_mask
    cdef int i, second_child, first_child_size = 0
    # Select the second instruction of a pair, for either byte order.
    (<uint8_t*>&food_half_mask)[4] = 1
    food_half_mask *= 0xFFFFFFFFULL
    # Pass 1 finds the first action of each subtree. Nested sensors give the same reading, because
    # no action runs between them.
    memset(is_else_branch, 0, tree.size + 1)
    for i in range(tree.size - 1, -1, -1):
        second_child = i + 1 + first_child_size
        sensor_mask = -<uint64_t>(tree[i].op == SENSOR)
        is_else_branch[second_child] |= sensor_mask & 1
        pair ^= (pair ^ pairs[second_child]) & sensor_mask & ~food_half_mask
        action_pair = (((i + 1) << ACTION_BITS) + tree[i].data.index) * 0x100000001ULL
        pair ^= (pair ^ action_pair) & -<uint64_t>(tree[i].op == ACTION)
        pairs[i] = pair
        first_child_size = tree[i].size
    # Pass 2 adds the jumps: from the end of the program to its start, and from the end of a
    # sensor's first branch over its second.
    pairs[tree.size] = pair
    for i in range(tree.size - 1, 0, -1):
        pairs[i] = pairs[i + (tree[i].size & -<int>is_else_branch[i])]


cdef class AntInterpreter(TreeInterpreter):
    """Runs the programs that cannot be compiled."""

    cdef Ant* ant
    cdef const Pose* transitions
    cdef int max_moves, move_count, remaining_pellets
    # If not NULL, this receives the pose's offset after each move.
    cdef uint32_t* pose_log

    cdef inline bint is_finished(self) noexcept nogil:
        return self.move_count == self.max_moves or not self.remaining_pellets

    cdef double call_external(self, const Node* node, const double* arguments) noexcept nogil:
        """Apply an action and return whether it ate a pellet, or call a user's primitive."""
        if node.data.index > MOVE:
            return TreeInterpreter.call_external(self, node, arguments)
        cdef bint has_eaten = apply_action(self.ant, self.transitions, node.data.index)
        has_eaten &= node.data.index == MOVE
        if self.pose_log:
            self.pose_log[self.move_count] = self.ant.pose.offset
        self.move_count += 1
        self.remaining_pellets -= has_eaten
        self.is_halted = self.is_finished()
        return has_eaten

    cdef bint read_sensor(self, const Node* node) noexcept nogil:
        return is_food_ahead(self.ant)

    cdef bint run_ant(self, const Node* program, Ant* ant, int pellet_count) noexcept nogil:
        """Repeat `program` until the ant finishes or stops moving. False if the program fails."""
        cdef int previous_move_count = -1
        self.ant, self.move_count, self.remaining_pellets = ant, 0, pellet_count
        self.load_program(program)
        self.clear_stores()
        while previous_move_count < self.move_count and not self.is_finished():
            previous_move_count = self.move_count
            self.run_case()
            if self.is_halted and not self.is_finished():
                return False
        return True


cdef class AntEvaluator(Evaluator):
    """Scores a program by the number of pellets that its ant eats.

    Args:
        settings: The kind's `TreeSettings`.
        callables: The function of each external primitive, by its index.
        can_compile: Whether the primitive set has only sensors, actions and `progn`.
        transitions: `Pose` fields, of shape (rows, columns, headings, TRANSITIONS_PER_POSE, 2).
        start: The fields of the initial `Pose`.
        max_moves: The limit on turns and steps.
        pellet_count: The number of pellets on the trail.
        needs_case_errors: Whether to report an error for each pellet: 1 if it was not eaten.
    """

    cdef AntInterpreter interpreter
    cdef bint can_compile
    cdef int max_moves, pellet_count
    cdef Pose start_pose
    # Owns the memory of the pointers below.
    cdef list arrays
    cdef const Pose* transitions
    cdef uint8_t* compiler_scratch
    cdef Ant ants[LANE_COUNT]

    def __init__(self, settings, callables, bint can_compile, transitions, start, int max_moves,
                 int pellet_count, bint needs_case_errors):
        self.can_compile, self.max_moves, self.pellet_count = can_compile, max_moves, pellet_count
        self.case_count = pellet_count * needs_case_errors
        self.score_resolution = 1
        self.estimated_nanoseconds = (
            0 if callables else 500 + max_moves * (2 if can_compile else 30))
        self.start_pose = Pose(start[0], start[1])
        self.arrays = []
        self.transitions = <const Pose*>self.store_array(
            np.ascontiguousarray(transitions, np.uint32))
        node_count = settings.max_nodes + 1
        self.compiler_scratch = <uint8_t*>self.store_array(np.zeros(node_count, np.uint8))
        for lane in range(LANE_COUNT):
            self.ants[lane].instructions = <uint32_t*>self.store_array(
                np.zeros(node_count, np.uint64))
            self.ants[lane].has_pellet = <uint8_t*>self.store_array(
                np.zeros(pellet_count + 1, np.uint8))
        self.interpreter = AntInterpreter(settings, callables)
        self.interpreter.transitions, self.interpreter.max_moves = self.transitions, max_moves

    cdef void* store_array(self, array) except NULL:
        """Keep a reference to `array`, and return its data."""
        self.arrays.append(array)
        return <void*><size_t>array.ctypes.data

    cdef Py_ssize_t score_batch(self, Population batch, Py_ssize_t start, Py_ssize_t stop,
                                double best_score) except -1 nogil:
        cdef Py_ssize_t slot = start
        cdef int lane, compiled_count
        cdef bint is_valid
        while slot < stop:
            compiled_count = self.compile_programs(batch, slot, stop)
            is_valid = True
            if compiled_count == LANE_COUNT:
                # A constant count lets the compiler unroll the loop over lanes.
                run_compiled_ants(self.ants, LANE_COUNT, self.transitions, self.max_moves)
            elif compiled_count:
                run_compiled_ants(self.ants, compiled_count, self.transitions, self.max_moves)
            else:
                is_valid = self.interpret_program(<const Node*>batch.get_genome(slot))
            for lane in range(compiled_count or 1):
                if self.record_score(self.ants + lane, is_valid, &batch.individuals[slot],
                                     batch.get_errors(slot)):
                    return slot + 1 - start
                slot += 1
        return stop - start

    cdef inline void reset_ant(self, Ant* ant) noexcept nogil:
        ant.pose = self.start_pose
        ant.instruction = 0
        memset(ant.has_pellet + 1, 1, self.pellet_count)

    cdef int compile_programs(self, Population batch, Py_ssize_t start,
                              Py_ssize_t stop) noexcept nogil:
        """Compile consecutive programs from `start` into the lanes, and return their number."""
        cdef const Node* program
        cdef int lane = 0
        while self.can_compile and lane < min(stop - start, <int>LANE_COUNT):
            program = <const Node*>batch.get_genome(start + lane)
            if program.arity > 1:
                break
            self.reset_ant(self.ants + lane)
            compile_tree(program + 1, <uint64_t*>self.ants[lane].instructions,
                         self.compiler_scratch)
            lane += 1
        return lane

    cdef bint interpret_program(self, const Node* program) except -1 nogil:
        """Run `program` on the first ant. Return False if it exceeds the step limit."""
        self.reset_ant(self.ants)
        cdef bint is_valid = self.interpreter.run_ant(program, self.ants, self.pellet_count)
        if self.interpreter.pending_error is not None:
            with gil:
                self.interpreter.raise_pending_error()
        return is_valid

    cdef bint record_score(self, const Ant* ant, bint is_valid, Individual* individual,
                           double* errors) noexcept nogil:
        """Set the score and errors of `individual`, and return whether it is a solution."""
        cdef int pellet, remaining_count = 0
        for pellet in range(self.pellet_count):
            remaining_count += ant.has_pellet[pellet + 1]
        for pellet in range(self.case_count):
            errors[pellet] = ant.has_pellet[pellet + 1] if is_valid else INFINITY
        set_score(individual, self.pellet_count - remaining_count if is_valid else -INFINITY,
                  not remaining_count)
        return is_valid and not remaining_count

    def record_poses(self, bytes genome):
        """Return the pose's table offset after each move, until the last pellet is eaten."""
        offsets = np.empty(self.max_moves, np.uint32)
        self.interpreter.pose_log = <uint32_t*><size_t>offsets.ctypes.data
        try:
            self.interpret_program(<const Node*><const char*>genome)
        finally:
            self.interpreter.pose_log = NULL
        return offsets[:self.interpreter.move_count]
