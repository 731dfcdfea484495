"""The model of docs/model.md in plain NumPy, and random genomes to test the kernel with."""

from collections import defaultdict

import numpy as np

from islands._native.core.random import Random
from islands.genomes.cells.layout import (
    COLOUR,
    FIRST_MESSAGE,
    FIRST_REGISTER,
    INPUT,
    ORDERS,
    Condition,
    Gene,
    Genome,
    Instruction,
    Opcode,
    Operand,
)

# Row and column offsets by direction code: the cell itself, and then clockwise from the north.
OFFSETS = [(0, 0), (-1, 0), (-1, 1), (0, 1), (1, 1), (1, 0), (1, -1), (0, -1), (-1, -1)]
SIDES = (1, 3, 5, 7)
TABLE_OFFSET_COUNT = 4096
EXTREME_NUMBERS = (-32767, -5, -1, 0, 0, 0, 1, 1, 3, 40, 20000, 32767)


def saturate(values):
    return np.clip(values, -32768, 32767)


def transform_direction(direction, symmetry, copy):
    """Mirror east and west in the second half of the copies, and then rotate clockwise."""
    rotation_count = 2 ** (symmetry % 4)
    if not direction:
        return 0
    down, right = OFFSETS[direction]
    mirrored = OFFSETS.index((down, -right)) if copy >= rotation_count else direction
    return (mirrored - 1 + copy % rotation_count * 8 // rotation_count) % 8 + 1


def hash_words(*words):
    state = 1
    for word in words:
        state = (state ^ word) * 0x9E3779B97F4A7C15 % 2**64
        state ^= state >> 29
    return state


class Oracle:
    """Arrays are indexed [case, row, column]."""

    def __init__(
        self, genome, cells, toroidal=False, blocked=False, seed=0, update_rate=1, noise=0
    ):
        self.genome, self.toroidal, self.seed = genome, toroidal, seed
        self.update_rate, self.noise = update_rate, noise
        self.blocked = np.broadcast_to(blocked, cells.shape)
        self.colours = np.where(self.blocked, 0, cells).astype(int)
        self.inputs = self.colours.copy()
        self.fields = np.zeros((len(genome.ranges), *cells.shape), int)
        self.sources = np.zeros_like(self.fields)
        # By variable and slot.
        self.registers = defaultdict(lambda: np.zeros(cells.shape, int))
        self.random, self.age, self.is_frozen = Random(seed), 0, False
        self.expressed = set()
        if update_rate < 1 or noise:
            source = Random(0)
            self.table = np.array([source.draw_uint64() >> 49 for _ in range(cells.size + 4096)])

    @property
    def cells(self):
        """The colours as users see them: the tenth is named 0, and hidden cells look empty."""
        return np.where(self.colours < 10, self.colours, 0)

    def read_neighbour(self, grid, direction):
        down, right = OFFSETS[direction]
        if self.toroidal:
            return np.roll(grid, (-down, -right), (-2, -1))
        row_count, column_count = grid.shape[-2:]
        padded = np.zeros((*grid.shape[:-2], row_count + 2, column_count + 2), grid.dtype)
        padded[..., 1:-1, 1:-1] = grid
        return padded[..., 1 + down :, 1 + right :][..., :row_count, :column_count]

    def draw_planes(self, stream, count):
        """Return `count` planes of 15-bit numbers, which depend on the seed, step and stream."""
        bits, (cases, rows, columns) = (
            hash_words(self.seed, self.age, stream, 0),
            self.colours.shape,
        )
        offsets = [(bits >> 16 * index) % TABLE_OFFSET_COUNT for index in range(count)]
        planes = [self.table[offset:][: self.colours.size] for offset in offsets]
        return np.moveaxis(np.reshape(planes, (count, rows, columns, cases)), -1, 1)

    def read_operand(self, operand, old_registers):
        variable, slot, site = operand
        if not variable:
            return 0
        if variable in (COLOUR, INPUT):
            return self.read_neighbour(self.colours if variable == COLOUR else self.inputs, site)
        if operand.is_register and not site:
            return self.registers[variable, slot]
        if operand.is_register:
            values = old_registers.get((variable, slot), 0 * self.colours)
        else:
            values = self.fields[variable - FIRST_MESSAGE]
        values = self.read_neighbour(values, site)
        if not self.noise or operand.holds_colour:
            return values
        draws = (self.draw_planes(variable << 16 | slot << 8 | site, 4) // 4).sum(axis=0) - 16382
        factors = draws * round(self.noise * 28378) // 4096
        return saturate(values + (values * factors + 16384) // 32768)

    def find_active_sites(self):
        living = self.colours > 0
        beside = np.any([self.read_neighbour(living, side) for side in SIDES], axis=0)
        return living | (self.genome.frontier & beside & ~self.blocked)

    def clear_inactive_registers(self):
        active = self.find_active_sites()
        for values in self.registers.values():
            values *= active

    def run_genes(self, updating, productions):
        old_registers = {key: values.copy() for key, values in self.registers.items()}
        colours, dying = self.colours.copy(), np.zeros_like(updating)
        dividing = np.zeros((4, *updating.shape), bool)
        for index, gene in enumerate(self.genome.genes):
            for copy in range(2 ** (gene.symmetry % 4 + gene.symmetry // 4)):

                def transform(operand, symmetry=gene.symmetry, copy=copy):
                    slot, site = (transform_direction(code, symmetry, copy) for code in operand[1:])
                    return Operand(operand.variable, slot, site)

                running, has_effect = updating.copy(), False
                for message, inhibits, threshold in gene.conditions:
                    level = self.read_operand(Operand(FIRST_MESSAGE + message), old_registers)
                    running &= (level >= threshold) != inhibits
                for opcode, a, b, value, negated in gene.code:
                    left = self.read_operand(transform(a), old_registers)
                    source = self.read_operand(transform(b), old_registers)
                    right = saturate(source + value)
                    if opcode >= Opcode.AT_LEAST:
                        running &= compute_test(opcode, left, right) != negated
                        continue
                    has_effect |= running.any()
                    if opcode == Opcode.DIVIDE:
                        for bit, side in enumerate(SIDES):
                            direction = transform_direction(side, gene.symmetry, copy)
                            dividing[(direction - 1) // 2] |= running & bool(value >> bit & 1)
                    elif opcode == Opcode.DIE:
                        dying |= running
                    elif a.variable == COLOUR:
                        np.copyto(colours, right, where=running & ((right > 0) | (not b.variable)))
                    else:
                        np.copyto(left, compute_effect(opcode, left, right), where=running)
                productions[gene.message] = saturate(
                    productions[gene.message] + running * gene.amount
                )
                if has_effect or (gene.amount and running.any()):
                    self.expressed.add(index)
        return colours, dividing & (self.colours > 0), dying

    def update_cells(self, updating, productions):
        colours, dividing, dying = self.run_genes(updating, productions)
        if self.is_frozen:
            self.colours = np.where((colours > 0) & (self.colours > 0), colours, self.colours)
            return
        free = (self.colours == 0) & ~self.blocked
        for index, side in enumerate(SIDES):
            born = free & self.read_neighbour(dividing[(index + 2) % 4], side)
            for values in (colours, *self.registers.values()):
                np.copyto(values, self.read_neighbour(values, side), where=born)
            free &= ~born
        self.colours = colours * ~dying
        for values in self.registers.values():
            values *= ~dying
        self.clear_inactive_registers()

    def iter_update_masks(self):
        if self.genome.order == "together":
            yield True
            return
        shape = self.colours.shape[1:]
        positions = list(range(shape[0] * shape[1]))
        for index in range(len(positions) if self.genome.order == "random" else 0):
            other = self.random.draw_below(index + 1)
            positions[index], positions[other] = positions[other], positions[index]
        for position in positions:
            yield (np.arange(len(positions)) == position).reshape(shape)

    def step(self):
        self.clear_inactive_registers()
        productions, selected = np.zeros_like(self.fields), True
        if self.update_rate < 1:
            selected = self.draw_planes(0, 2).sum(axis=0) % 32768 < round(self.update_rate * 32768)
        for mask in self.iter_update_masks():
            if (updating := mask & selected & self.find_active_sites()).any():
                self.update_cells(updating, productions)
        productions = saturate(productions + self.sources)
        for message, field in enumerate(self.fields):
            lost = field * (256 - self.genome.retentions[message]) // 256
            total = np.clip(field - lost + productions[message], 0, 4095)
            for _ in range(self.genome.ranges[message]):
                total = (4 * total + sum(self.read_neighbour(total, side) for side in SIDES)) // 8
            field[:] = total
        self.age += 1

    def erase(self, mask):
        for grid in (self.colours, self.inputs, *self.fields, *self.registers.values()):
            grid[np.broadcast_to(mask, grid.shape)] = 0

    def wound(self, row, column, height, width, case=None):
        case_count, row_count, column_count = self.colours.shape
        down, right = np.arange(row_count)[:, None] - row, np.arange(column_count) - column
        if self.toroidal:
            down, right = down % row_count, right % column_count
        cases = np.arange(case_count)[:, None, None] == case if case is not None else True
        self.erase(cases & (down >= 0) & (down < height) & (right >= 0) & (right < width))


def compute_test(opcode, left, right):
    if opcode == Opcode.AT_LEAST:
        return left >= right
    if opcode == Opcode.EXCEEDS:
        return left > right
    return left == right if opcode == Opcode.EQUALS else left % 2 == 1


def compute_effect(opcode, left, right):
    if opcode == Opcode.SET:
        return right
    if opcode in (Opcode.ADD, Opcode.SUBTRACT):
        return saturate(left + right if opcode == Opcode.ADD else left - right)
    return np.maximum(left, right) if opcode == Opcode.MAXIMUM else np.minimum(left, right)


def draw_instruction(rng, message_count):
    def pick(*choices):
        return choices[rng.integers(len(choices))]

    def draw_register(is_colour):
        slot = pick(0, 0, 0, pick(*range(1, 9)))
        return Operand(FIRST_REGISTER + 2 * pick(0, 0, 1, 3 * (not is_colour)) + is_colour, slot)

    def draw_source(is_colour):
        others = (
            [COLOUR, COLOUR, INPUT] if is_colour else [FIRST_MESSAGE + pick(*range(message_count))]
        )
        operand = pick(draw_register(is_colour), Operand(pick(*others)))
        return operand._replace(site=pick(0, pick(*range(1, 9))))

    def draw_right_side(is_colour):
        b = pick(Operand(), draw_source(is_colour))
        if is_colour:
            return b, 0 if b.variable else pick(0, 1, 1, 2, 2, 3, 9, 11)
        return b, pick(*EXTREME_NUMBERS)

    opcode, is_colour = pick(*Opcode, Opcode.SET, Opcode.SET, Opcode.DIVIDE), pick(False, True)
    negated = pick(False, True)
    if opcode in (Opcode.DIVIDE, Opcode.DIE):
        return Instruction(opcode, value=pick(*range(1, 16)) * (opcode == Opcode.DIVIDE))
    if opcode == Opcode.ADD and pick(False, True):
        return Instruction(opcode, draw_register(False), value=pick(*EXTREME_NUMBERS))
    if opcode in (Opcode.ADD, Opcode.SUBTRACT):
        return Instruction(opcode, draw_register(False), draw_source(False))
    if opcode == Opcode.SET and rng.random() < 0.4:
        return Instruction(opcode, Operand(COLOUR), *draw_right_side(True))
    if opcode < Opcode.AT_LEAST:
        return Instruction(opcode, draw_register(is_colour), *draw_right_side(is_colour))
    if opcode == Opcode.EQUALS:
        return Instruction(opcode, draw_source(is_colour), *draw_right_side(is_colour), negated)
    b = draw_source(False) if opcode == Opcode.EXCEEDS else Operand()
    value = pick(*EXTREME_NUMBERS) * (opcode != Opcode.IS_ODD)
    return Instruction(opcode, draw_source(False), b, value, negated)


def draw_genome(rng, message_count=3, order=None):
    """Return a genome with extreme numbers, drawn without the product's own variation."""
    genes = []
    for index in range(rng.integers(4, 12)):
        code = [draw_instruction(rng, message_count) for _ in range(rng.integers(6))]
        conditions = [
            Condition(
                int(rng.integers(message_count)), rng.random() < 0.6, int(2 ** rng.uniform(-1, 12))
            )
            for _ in range(rng.choice([0, 0, 1, 2]))
        ]
        # Death requires a message, or few organisms would grow.
        if any(instruction.opcode == Opcode.DIE for instruction in code):
            conditions.append(Condition(0, False, int(rng.integers(1, 3000))))
        amount = int(rng.choice([0, 0, -4095, -30, 20, 300, 4095]))
        message = int(rng.integers(message_count)) if amount else 0
        symmetry = int(rng.integers(8)) if rng.random() < 0.25 else 0
        genes.append(Gene(index + 1, (), tuple(conditions), tuple(code), message, amount, symmetry))
    return Genome(
        order or str(rng.choice(ORDERS)),
        tuple(rng.choice([0, 1, 1, 1, 2, 3, 8], message_count).tolist()),
        tuple(rng.choice([0, 1, 128, 201, 240, 256], message_count).tolist()),
        tuple(genes),
        frontier=bool(rng.random() < 0.4),
    )
