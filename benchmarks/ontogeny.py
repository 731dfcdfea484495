"""The ontogeny kernel against tuned Numba on a dense workload, with the same results.

Every site is alive. There are 6 messages, and 16 random genes, each with two conditions, a colour
and a production. The peer is written for this form of gene alone, and compiled for each grid size.
"""

import argparse
import time
from collections.abc import Callable

import numba
import numpy as np
from numpy.typing import NDArray

from islands._native.core import levels
from islands.genomes.cells import CellsKind
from islands.genomes.cells.layout import (
    COLOUR,
    MAX_CONCENTRATION,
    Condition,
    Gene,
    Genome,
    Instruction,
    Opcode,
    Operand,
)

Array = NDArray[np.int16]
GENOME_COUNT, GENE_COUNT, MESSAGE_COUNT, STEP_COUNT = 256, 16, 6, 16
# A field loses a sixteenth in each step.
RETENTION, LOSS_SHIFT = 240, 4
ROUND_COUNT = 15


def draw_genes() -> Array:
    """Return rows of two conditions, a message, its amount and a colour, by genome and gene."""
    condition = [(0, MESSAGE_COUNT), (0, 2), (0, 512)]
    low, high = zip(*condition, *condition, (0, MESSAGE_COUNT), (-128, 256), (2, 9), strict=True)
    shape = (GENOME_COUNT, GENE_COUNT, len(low))
    return np.random.default_rng(0).integers(low, high, shape).astype(np.int16)


def create_first_fields(side: int) -> Array:
    """Return two gradients and a point source, at the same scale on every grid."""
    fields = np.zeros((MESSAGE_COUNT, 16, 16), np.int16)
    fields[:2], fields[2, 8, 8] = 64 * np.indices((16, 16)), MAX_CONCENTRATION
    return fields.repeat(side // 16, 1).repeat(side // 16, 2).reshape(MESSAGE_COUNT, -1)


def create_peer(side: int) -> Callable[[Array], tuple[Array, Array]]:
    """Return a function from genes to each genome's final fields and colours."""
    size, first_fields, i16 = side * side, create_first_fields(side), np.int16

    @numba.njit
    def develop_genomes(genomes):
        all_fields = np.empty((GENOME_COUNT, MESSAGE_COUNT, size), i16)
        all_colours = np.ones((GENOME_COUNT, size), i16)
        totals, padded = np.empty((MESSAGE_COUNT, size), i16), np.zeros(size + 2 * side, i16)
        has_west = -(np.arange(size) % side > 0).astype(i16)
        has_east = -(np.arange(size) % side < side - 1).astype(i16)
        for index in range(GENOME_COUNT):
            fields, colours = all_fields[index], all_colours[index]
            for message in range(MESSAGE_COUNT):
                for site in range(size):
                    fields[message, site] = level = first_fields[message, site]
                    totals[message, site] = level - (level >> LOSS_SHIFT)
            for _ in range(STEP_COUNT):
                for gene in genomes[index]:
                    first, second, total = fields[gene[0]], fields[gene[3]], totals[gene[6]]
                    # Complementing both sides turns "at least" into "below".
                    first_flip, second_flip = i16(-gene[1]), i16(-gene[4])
                    first_limit = i16((gene[2] - 1 + gene[1]) ^ first_flip)
                    second_limit = i16((gene[5] - 1 + gene[4]) ^ second_flip)
                    amount, colour = gene[7], gene[8]
                    for site in range(size):
                        mask = -i16(
                            (i16(first[site] ^ first_flip) > first_limit)
                            & (i16(second[site] ^ second_flip) > second_limit)
                        )
                        total[site] += mask & amount
                        colours[site] = (mask & colour) | (~mask & colours[site])
                for message in range(MESSAGE_COUNT):
                    field, total = fields[message], totals[message]
                    for site in range(size):
                        padded[side + site] = min(max(total[site], i16(0)), i16(MAX_CONCENTRATION))
                    for site in range(size):
                        level = i16(
                            4 * padded[side + site]
                            + padded[site]
                            + padded[2 * side + site]
                            + (padded[side + site - 1] & has_west[site])
                            + (padded[side + site + 1] & has_east[site])
                        )
                        # LLVM keeps 16-bit lanes only if each value is narrowed at once.
                        field[site] = level = i16(level >> 3)
                        total[site] = level - i16(level >> LOSS_SHIFT)
        return all_fields, all_colours

    return develop_genomes


def convert_genome(rows: Array) -> bytes:
    genes = []
    for *tests, message, amount, colour in rows.tolist():
        conditions = Condition(*tests[:3]), Condition(*tests[3:])
        code = (Instruction(Opcode.SET, Operand(COLOUR), value=colour),)
        genes.append(Gene(1, (), conditions, code, message, amount))
    ranges, retentions = (1,) * MESSAGE_COUNT, (RETENTION,) * MESSAGE_COUNT
    return Genome("together", ranges, retentions, tuple(genes)).to_bytes()


def measure_best_times(*candidates: Callable[[], object]) -> list[float]:
    """Return each one's least CPU time. They are interleaved, so load affects all alike."""
    times = np.empty((ROUND_COUNT, len(candidates)))
    for round_index, index in np.ndindex(times.shape):
        start = time.process_time()
        candidates[index]()
        times[round_index, index] = time.process_time() - start
    return times.min(axis=0).tolist()


def prepare_kernel_run(
    side: int, level: str, shortcuts: bool, expected: tuple[Array, Array]
) -> Callable[[], None]:
    """Return a function that develops the workload's genomes, checked against `expected`."""
    kind = CellsKind({"messages": MESSAGE_COUNT, "registers": 0, "colours": 9})
    genomes = [convert_genome(rows) for rows in draw_genes()]
    grid = kind.create_grid(side, side, level=level)
    grid.shortcuts = shortcuts
    cells, first_fields = np.ones(side**2, np.int16).tobytes(), create_first_fields(side).tobytes()

    def develop(genome: bytes) -> None:
        grid.load(genome)
        grid.place_all(cells)
        grid.set_fields(first_fields)
        grid.advance(STEP_COUNT)

    for genome, fields, colours in zip(genomes, *expected, strict=True):
        develop(genome)
        assert np.array_equal(grid.get_field_arrays().reshape(fields.shape), fields)
        assert np.array_equal(grid.get_colour_array().ravel(), colours)

    def develop_all() -> None:
        for genome in genomes:
            develop(genome)

    return develop_all


def compare_with_peer(side: int, simd_levels: list[str]) -> None:
    peer, genes = create_peer(side), draw_genes()
    expected = peer(genes)
    candidates: dict[str, Callable[[], object]] = {"tuned Numba": lambda: peer(genes)}
    for level in simd_levels:
        candidates[f"{level}, nothing skipped"] = prepare_kernel_run(side, level, False, expected)
        candidates[f"{level}, as in a run"] = prepare_kernel_run(side, level, True, expected)
    times = measure_best_times(*candidates.values())
    for name, seconds in zip(candidates, times, strict=True):
        rate = GENOME_COUNT / seconds
        print(
            f"{side}x{side} {name:26}{rate:9,.0f} evaluations/s"
            f"{rate * side**2 * STEP_COUNT / 1e6:7,.0f} million site-steps/s"
            f" {times[0] / seconds:5.2f}x"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--sides", type=int, nargs="+", default=[16, 64], help="multiples of 16")
    parser.add_argument("--all-levels", action="store_true", help="not only the fastest SIMD level")
    arguments = parser.parse_args()
    for side in arguments.sides:
        simd_levels = (
            levels.list_available_levels() if arguments.all_levels else [levels.select_level()]
        )
        compare_with_peer(side, simd_levels)


if __name__ == "__main__":
    main()
