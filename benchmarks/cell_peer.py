"""The cell model as a skilled Numba user would write it: the peer of `children.py`.

A genome becomes a table of instructions, without dead code. Each instruction is one branch-free
loop over flat int16 planes, which LLVM vectorises. Planes have a border, so that a neighbour is a
constant offset. A development stops at a fixed point. Cells update together.
"""

import functools
from typing import NamedTuple

import numba
import numpy as np
from numpy.typing import NDArray

from islands.genomes.cells.layout import (
    COLOUR,
    FIRST_MESSAGE,
    FULL_RETENTION,
    INPUT,
    MAX_CONCENTRATION,
    Gene,
    Genome,
    Opcode,
    Operand,
)
from islands.genomes.cells.simplification import simplify_genome

Plane = NDArray[np.int16]
i16, i32, u64 = np.int16, np.int32, np.uint64

DIVIDE, DIE, SET, ADD, SUBTRACT, MAXIMUM, MINIMUM, AT_LEAST, EXCEEDS, EQUALS, IS_ODD = map(
    int, Opcode
)
COPY_COLOUR, DEATH_FLAG = len(Opcode), 16
# The planes that every genome has. Its registers and messages follow, each with a second plane for
# the values at the start of the step, or for the production.
ZEROS, COLOURS, NEXT, INPUTS, INSIDE, ACTIVE, MASK, FLAGS, SCRATCH, TARGET, FIRST_FREE = range(11)
MAX_PLANES = 1200
# Zeros at both ends of a plane, which keep the corners' diagonal reads within it.
MARGIN = 32
OFFSETS = [(0, 0), (-1, 0), (-1, 1), (0, 1), (1, 1), (1, 0), (1, -1), (0, -1), (-1, -1)]


class Program(NamedTuple):
    """Operands are indices into the flat array of all planes."""

    # Rows of (opcode, mask, a, b, value, negated).
    code: NDArray[np.int64]
    # Rows of (plane, whether neighbours read it), and of (plane, range, loss in 256ths).
    registers: NDArray[np.int64]
    messages: NDArray[np.int64]
    has_frontier: bool
    changes_shape: bool


class Board:
    """Holds the planes for one set of initial and target colours, indexed [row, column, case]."""

    def __init__(self, cells: Plane, target: Plane, is_ring: bool, is_confined: bool) -> None:
        self.shape, self.is_ring = cells.shape, is_ring
        self.case_count = cells.shape[2]
        self.pitch = (cells.shape[1] + 2) * self.case_count
        self.cells = self.flatten_plane(cells)
        self.size = len(self.cells)
        self.planes = np.zeros(MAX_PLANES * self.size, i16)
        inside = cells != 0 if is_confined else np.ones(cells.shape, bool)
        self.planes[INSIDE * self.size :][: self.size] = -self.flatten_plane(inside)
        self.planes[TARGET * self.size :][: self.size] = self.flatten_plane(target)

    def flatten_plane(self, values: NDArray[np.generic]) -> Plane:
        """Return the values with their border, as one plane."""
        return np.pad(np.pad(values.astype(i16), [(1, 1), (1, 1), (0, 0)]).ravel(), MARGIN)

    def compile_genome(self, genome: Genome, max_range: int) -> Program:
        """Translate a genome. The benchmark does not time this."""
        rows, size = [], self.size
        planes: dict[tuple[int, int], int] = {(0, 0): ZEROS, (COLOUR, 0): COLOURS}
        planes[INPUT, 0], shared = INPUTS, set()

        def locate_operand(operand: Operand) -> int:
            plane = planes.setdefault(operand[:2], FIRST_FREE + 2 * (len(planes) - 3))
            if operand.site and operand.is_register:
                shared.add(plane)
                plane += 1
            down, right = OFFSETS[operand.site]
            return plane * size + down * self.pitch * (not self.is_ring) + right * self.case_count

        genes = simplify_genome(genome).genes
        for gene in genes:
            for code in _expand_gene(gene):
                mask = ACTIVE * size
                for opcode, a, b, value, negated in code:
                    left = locate_operand(a)
                    if opcode in (DIVIDE, DIE):
                        opcode, left, value = DIVIDE, FLAGS * size, value or DEATH_FLAG
                    elif opcode == SET and a.variable == COLOUR:
                        opcode, left = COPY_COLOUR if b.variable else SET, NEXT * size
                    rows.append((opcode, mask, left, locate_operand(b), value, negated))
                    mask = MASK * size if AT_LEAST <= opcode <= IS_ODD else mask
                if gene.amount:
                    production = locate_operand(Operand(FIRST_MESSAGE + gene.message)) + size
                    rows.append((ADD, mask, production, 0, gene.amount, 0))
        registers = [
            (p * size, p in shared) for (v, _), p in planes.items() if Operand(v).is_register
        ]
        messages = [
            (
                plane * size,
                min(genome.ranges[variable - FIRST_MESSAGE], max_range),
                FULL_RETENTION - genome.retentions[variable - FIRST_MESSAGE],
            )
            for (variable, _), plane in planes.items()
            if Operand(variable).is_message
        ]
        return Program(
            np.array(rows, np.int64).reshape(-1, 6),
            np.array(registers, np.int64).reshape(-1, 2),
            np.array(messages, np.int64).reshape(-1, 3),
            genome.frontier,
            any(row[0] == DIVIDE for row in rows),
        )

    def count_errors(self, program: Program, step_count: int, wound_step: int, wound: Plane) -> int:
        """Return the wrong sites after the last step. `wound` is a flattened mask."""
        geometry = self.size, self.pitch, self.case_count, self.is_ring
        return _run_steps(
            self.planes, self.cells, geometry, *program, step_count, wound_step, wound
        )


@functools.cache
def _expand_gene(gene: Gene) -> list[tuple[tuple[int, Operand, Operand, int, bool], ...]]:
    return [gene.expand_copy(copy) for copy in range(gene.copy_count)]


# Unsigned indices spare Numba's test for negative ones, which would prevent vectorisation.
inline = numba.njit(inline="always")


@inline
def _add_saturated(first, second):
    return i16(min(max(i32(i32(first) + i32(second)), i32(-32768)), i32(32767)))


@inline
def _add_constant(first, constant):
    """With a constant, LLVM finds no saturating addition, but it keeps this in 16-bit lanes."""
    low, high = i16(-32768 - min(constant, 0)), i16(32767 - max(constant, 0))
    return i16(min(max(first, low), high) + constant)


@inline
def _select_lanes(mask, first, second):
    return i16((mask & first) | (~mask & second))


@inline
def _run_instruction(p, row, out, start, count):
    opcode, value, flip = row[0], i16(row[4]), i16(-row[5])
    m, a, b = u64(row[1] + start), u64(row[2] + start), u64(row[3] + start)
    if opcode == AT_LEAST:
        for i in range(count):
            p[out + i] = p[m + i] & (-i16(p[a + i] >= value) ^ flip)
    elif opcode == EQUALS and not row[3]:
        for i in range(count):
            p[out + i] = p[m + i] & (-i16(p[a + i] == value) ^ flip)
    elif opcode == SET and not row[3]:
        for i in range(count):
            p[a + i] = _select_lanes(p[m + i], value, p[a + i])
    elif opcode == SET:
        for i in range(count):
            p[a + i] = _select_lanes(p[m + i], _add_constant(p[b + i], value), p[a + i])
    elif opcode == EQUALS:
        for i in range(count):
            p[out + i] = p[m + i] & (-i16(p[a + i] == _add_constant(p[b + i], value)) ^ flip)
    elif opcode == EXCEEDS:
        for i in range(count):
            p[out + i] = p[m + i] & (-i16(p[a + i] > _add_constant(p[b + i], value)) ^ flip)
    elif opcode == IS_ODD:
        for i in range(count):
            p[out + i] = p[m + i] & (-i16(p[a + i] & 1) ^ flip)
    elif opcode == COPY_COLOUR:
        for i in range(count):
            p[a + i] = _select_lanes(p[m + i] & -i16(p[b + i] > 0), p[b + i], p[a + i])
    elif opcode == ADD:
        for i in range(count):
            p[a + i] = _add_saturated(p[a + i], i16(p[m + i] & (p[b + i] + value)))
    elif opcode == SUBTRACT:
        for i in range(count):
            difference = i32(i32(p[a + i]) - i32(p[m + i] & p[b + i]))
            p[a + i] = min(max(difference, i32(-32768)), i32(32767))
    elif opcode == MAXIMUM:
        for i in range(count):
            p[a + i] = _select_lanes(
                p[m + i], max(p[a + i], _add_constant(p[b + i], value)), p[a + i]
            )
    elif opcode == MINIMUM:
        for i in range(count):
            p[a + i] = _select_lanes(
                p[m + i], min(p[a + i], _add_constant(p[b + i], value)), p[a + i]
            )
    else:
        for i in range(count):
            p[a + i] |= p[m + i] & value


@inline
def _wrap_ring(p, first, count, case_count):
    """Copy each end of a ring into the border beyond the other end."""
    for i in range(case_count):
        p[first + i] = p[first + count - case_count - case_count + i]
        p[first + count - case_count + i] = p[first + case_count + i]


@inline
def _copy_plane(p, target, source, count):
    """Return whether anything changed."""
    difference = i16(0)
    for i in range(count):
        difference = i16(difference | (p[target + i] ^ p[source + i]))
        p[target + i] = p[source + i]
    return difference != 0


@numba.njit
def _apply_divisions_and_deaths(p, registers, size, start, count, offsets):
    flags, colours, following = FLAGS * size, COLOURS * size, NEXT * size
    for site in range(start, start + count):
        if not p[colours + site] and p[INSIDE * size + site]:
            for side in range(4):
                mother = site + offsets[side]
                if p[colours + mother] and p[flags + mother] >> (side ^ 2) & 1:
                    p[following + site] = p[following + mother]
                    for plane in registers[:, 0]:
                        p[plane + site] = p[plane + mother]
                    break
    for site in range(start, start + count):
        if p[flags + site] & DEATH_FLAG:
            p[following + site] = 0
            for plane in registers[:, 0]:
                p[plane + site] = 0
    p[flags : flags + size] = 0


@numba.njit
def _run_steps(
    p, cells, geometry, code, registers, messages, has_frontier, changes_shape, step_count,
    wound_step, wound,
):  # fmt: skip
    size, pitch, case_count, is_ring = geometry
    start = MARGIN + pitch
    count, width, up, side = (
        u64(size - 2 * start),
        u64(size),
        u64(pitch * (not is_ring)),
        u64(case_count),
    )
    colours, following = u64(COLOURS * size + start), u64(NEXT * size + start)
    inside, active = u64(INSIDE * size + start), u64(ACTIVE * size + start)
    scratch, mask = u64(SCRATCH * size + start), u64(MASK * size + start)
    for plane in (COLOURS, NEXT, INPUTS):
        first = u64(plane * size)
        for i in range(width):
            p[first + i] = cells[i]
    for index in range(len(registers) + len(messages)):
        first = u64((FIRST_FREE + 2 * index) * size)
        for i in range(width + width):
            p[first + i] = 0
    if is_ring:
        _wrap_ring(p, u64(INPUTS * size + start), count, side)
    age, frontier = 0, i16(-has_frontier)
    while age < step_count:
        if is_ring:
            _wrap_ring(p, colours, count, side)
        lost = i16(0)
        for i in range(count):
            site = colours + i
            nearby = p[site - up] | p[site + up] | p[site - side] | p[site + side]
            is_active = -i16(i16(p[site] | (frontier & nearby)) > 0) & p[inside + i]
            lost = i16(lost | (p[active + i] & ~is_active))
            p[active + i] = is_active
        for index in range(len(registers) if lost else 0):
            first = u64(registers[index, 0] + start)
            for i in range(count):
                p[first + i] &= p[active + i]
        for index in range(len(registers)):
            first = u64(registers[index, 0] + start)
            _copy_plane(p, first + width, first, count)
            if is_ring and registers[index, 1]:
                _wrap_ring(p, first + width, count, side)
        for index in range(len(code)):
            _run_instruction(p, code[index], mask, start, count)
        if changes_shape:
            offsets = (-np.int64(up), case_count, np.int64(up), -case_count)
            _apply_divisions_and_deaths(p, registers, size, start, np.int64(count), offsets)
        if is_ring:
            _wrap_ring(p, following, count, side)
        has_changed = _copy_plane(p, colours, following, count)
        for index in range(len(registers)):
            if not has_changed:
                first = u64(registers[index, 0] + start)
                has_changed = _copy_plane(p, first + width, first, count)
        for index in range(len(messages)):
            first, loss = u64(messages[index, 0] + start), i32(messages[index, 2])
            source, target = first + width, scratch
            for i in range(count):
                kept = i16(p[first + i] - (i32(p[first + i] * loss) >> 8))
                total = _add_saturated(kept, p[source + i])
                p[source + i] = min(max(total, i16(0)), i16(MAX_CONCENTRATION))
            for _ in range(messages[index, 1]):
                if is_ring:
                    _wrap_ring(p, source, count, side)
                for i in range(count):
                    site = source + i
                    total = (
                        4 * p[site] + p[site - up] + p[site + up] + p[site - side] + p[site + side]
                    )
                    p[target + i] = i16(total) >> 3 & p[inside + i]
                source, target = target, source
            if is_ring:
                _wrap_ring(p, source, count, side)
            has_changed |= _copy_plane(p, first, source, count)
            for i in range(count):
                p[first + width + i] = 0
        age += 1
        if not has_changed:
            age = wound_step if age <= wound_step else step_count
        if age == wound_step:
            for index in range(-3, len(registers) + len(messages)):
                first = u64((FIRST_FREE + 2 * index if index >= 0 else -index) * size)
                for i in range(width):
                    p[first + i] &= wound[i] - 1
    error_count, target = 0, u64(TARGET * size + start)
    for i in range(count):
        error_count += (p[colours + i] != p[target + i]) & p[inside + i] & 1
    return error_count
