"""Removes one gene at a time: to find the silent genes, and to show what each other gene does."""

import contextlib
import time
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import xxhash
from matplotlib.figure import Figure

from islands.analysis.report.page import Grid
from islands.analysis.report.views.cells.development import DevelopmentRenderer
from islands.analysis.report.views.cells.tiles import Tile, draw_tiles, split_rows
from islands.genomes.cells.layout import Genome
from islands.problems import Problem

# The limit for the search for silent genes, and again for the knock-outs. A limit on the number of
# evaluations would not do, since a Python fitness can take any time.
TIMEOUT_SECONDS = 3.0
MAX_KNOCKOUT_COUNT = 119
# Up to this many tiles are drawn in the larger size.
MAX_LARGE_TILE_COUNT = 48
# Changed sites are outlined if they are at most this fraction of the grid.
MAX_OUTLINED_FRACTION = 0.02

Scorer = Callable[[bytes], float]


class PrunedGenome(NamedTuple):
    """A genome without silent genes. If not `is_complete`, the search timed out and some remain."""

    genome: Genome
    is_complete: bool = True


@contextlib.contextmanager
def open_scorer(problem: Problem) -> Iterator[Scorer]:
    """Yield a function from a genome to its score as the user sees it, on one evaluator."""
    with contextlib.closing(problem.create_evaluator()) as evaluator:
        yield lambda genome: problem.to_user_score(
            evaluator.evaluate(problem.kind.native, genome).reported_score
        )


def remove_gene(genome: Genome, index: int) -> Genome:
    """Return the genome without the gene at `index`."""
    return genome._replace(genes=genome.genes[:index] + genome.genes[index + 1 :])


def remove_silent_genes(
    genome: Genome, renderer: DevelopmentRenderer, measures: Sequence[Callable[[bytes], object]]
) -> PrunedGenome:
    """Remove each gene whose absence changes no cell at any step, and none of the `measures`."""
    deadline, intact = time.monotonic() + TIMEOUT_SECONDS, genome.to_bytes()
    expected_digests = list(_iterate_digests(renderer, intact))
    expected_values: dict[int, object] = {}

    def is_equivalent(candidate: bytes) -> bool:
        digests = zip(_iterate_digests(renderer, candidate), expected_digests, strict=True)
        if any(digest != expected for digest, expected in digests):
            return False
        for index, measure in enumerate(measures):
            if index not in expected_values:
                expected_values[index] = measure(intact)
            if measure(candidate) != expected_values[index]:
                return False
        return True

    # The removal of one gene can silence another, so the passes repeat until none is removed.
    while True:
        gene_count = len(genome.genes)
        for index in reversed(range(gene_count)):
            if time.monotonic() > deadline:
                return PrunedGenome(genome, is_complete=False)
            if is_equivalent((candidate := remove_gene(genome, index)).to_bytes()):
                genome = candidate
        if len(genome.genes) == gene_count:
            return PrunedGenome(genome)


def _iterate_digests(renderer: DevelopmentRenderer, genome: bytes) -> Iterator[int]:
    """Yield a digest of all sites after each step."""
    organism, is_fixed, digest = renderer.create_organism(genome), False, 0
    for _ in range(renderer.step_count):
        if not is_fixed:
            is_fixed = organism.settle(1)
            digest = xxhash.xxh3_64_intdigest(organism.cells.data)
        yield digest


def draw_knockouts(
    figure: Figure, genome: Genome, render_outcome: Callable[[bytes], Grid], scorer: Scorer | None
) -> None:
    """Draw the outcome of the intact genome, and of as many knock-outs as the limits allow."""
    intact = render_outcome(genome.to_bytes())

    def create_tile(title: str, variant: Genome) -> Tile:
        data = variant.to_bytes()
        outcome = render_outcome(data)
        changes = outcome.frames[-1] != intact.frames[-1]
        is_subtle = 0 < changes.mean() <= MAX_OUTLINED_FRACTION and not outcome.reveals_rows
        title += f"\n{scorer(data):.4g}" if scorer else ""
        return Tile(title, outcome, outline=changes if is_subtle else None)

    tiles = [create_tile("intact", genome)]
    deadline = time.monotonic() + TIMEOUT_SECONDS
    for index, gene in enumerate(genome.genes[:MAX_KNOCKOUT_COUNT]):
        tiles.append(create_tile(f"− {gene.id}", remove_gene(genome, index)))
        if time.monotonic() > deadline:
            break
    column_count, font_size = (8, 6) if len(tiles) <= MAX_LARGE_TILE_COUNT else (10, 5)
    rows = split_rows(tiles, column_count)
    labels = []
    if len(tiles) <= len(genome.genes):
        labels = [f"first {len(tiles) - 1} of\n{len(genome.genes):,} genes", *[""] * len(rows)]
    draw_tiles(figure, rows, column_count, labels, font_size)
