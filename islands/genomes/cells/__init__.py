"""Multicellular programs: genes that every cell of a growing organism runs."""

import weakref
from collections.abc import Hashable, Mapping
from typing import Any

import xxhash
from numpy.typing import ArrayLike

from islands._native.cells.control import GridSampler
from islands._native.cells.grid import CellGrid
from islands._native.cells.variation import CellsOperators
from islands._native.core import levels
from islands.errors import InputError
from islands.genomes import GenomeKind
from islands.genomes.cells.environment import ProgramEnvironment
from islands.genomes.cells.layout import FULL_RETENTION, ORDERS, Gene, Genome
from islands.genomes.cells.legacy_layout import convert_legacy_gene, convert_legacy_genome
from islands.genomes.cells.organism import Development, Organism
from islands.genomes.cells.settings import OPERATORS, CellsSettings
from islands.genomes.cells.simplification import renumber_module_registers, simplify_genome
from islands.genomes.cells.text import format_gene, format_genome, parse_genome

__all__ = ["CellsKind", "Development", "Organism", "ProgramEnvironment"]

MAX_SITES = 1 << 20
MAX_SPARE_GRIDS = 4
MAX_NOISE = 0.5
# An empty site beside a cell takes that cell's column (r0) and row (r1), one further on.
POSITIONAL_GENES = """
gene supplied
  do if self is empty; unless north is empty; r0 = north.r0; r1 = north.r1 + 1
gene supplied
  do if self is empty; unless south is empty; r0 = south.r0; r1 = south.r1 - 1
gene supplied
  do if self is empty; unless east is empty; r0 = east.r0 - 1; r1 = east.r1
gene supplied
  do if self is empty; unless west is empty; r0 = west.r0 + 1; r1 = west.r1
"""
DIAGONAL_GENE = "gene supplied\n  do r2 = r0; r2 += r1; r3 = r0; r3 -= r1"


class CellsKind(GenomeKind[CellsSettings]):
    """The genome kind `cells`. docs/model.md defines how a genome develops."""

    version = 3
    settings_type = CellsSettings
    operators = OPERATORS

    def __init__(self, section: Mapping[str, Any]) -> None:
        super().__init__(section)
        settings = self.settings
        self._spare_grids: dict[Hashable, CellGrid] = {}
        supplied = settings.create_empty_genome()
        if settings.morphogens and settings.frontier:
            supplied = self._parse_genome(
                POSITIONAL_GENES + DIAGONAL_GENE * (settings.registers > 3)
            )
        self.native = CellsOperators(
            settings,
            supplied._replace(frontier=settings.frontier).to_bytes(),
            sum(1 << ORDERS.index(order) for order in set(settings.orders)),
            [getattr(settings, name, 0) for name in OPERATORS],
        )

    def unpack(self, genome: bytes) -> Genome:
        """Return the genome as Python objects, whose `to_bytes` gives the bytes again."""
        return Genome.from_bytes(genome, self.settings.messages)

    def unpack_as_printed(self, genome: bytes) -> Genome:
        """Return the genome with the genes and the register numbers that its text has."""
        unpacked = renumber_module_registers(self.unpack(genome))
        return simplify_genome(unpacked) if self.settings.simplify else unpacked

    def format_genome(self, genome: bytes) -> str:
        return format_genome(self.unpack_as_printed(genome))

    def parse_genome(self, text: str) -> bytes:
        return self._parse_genome(text).to_bytes()

    def _parse_genome(self, text: str) -> Genome:
        settings = self.settings
        return parse_genome(
            text, settings.create_empty_genome(), settings.limits, settings.max_genes
        )

    def format_gene(self, gene: bytes) -> str:
        return format_gene(Gene.from_bytes(gene))

    def upgrade_genome(self, genome: bytes, stored_version: int) -> bytes:
        return convert_legacy_genome(genome, self.settings.morphogens).to_bytes()

    def upgrade_gene(self, gene: bytes, stored_version: int) -> bytes:
        return convert_legacy_gene(gene, self.settings.morphogens).to_bytes()

    def get_traits(self, genome: bytes) -> Mapping[str, str]:
        """Return only the traits that can differ between genomes."""
        settings, traits = self.settings, {}
        order, ranges, retentions = Genome.from_header(genome, settings.messages)[:3]
        if settings.order_mutation or len(set(settings.orders)) > 1:
            traits["order"] = order
        if settings.range_mutation:
            traits |= {f"m{i} range": str(message_range) for i, message_range in enumerate(ranges)}
        if settings.retention_mutation:
            for i, retention in enumerate(retentions):
                traits[f"m{i} retention"] = f"{retention / FULL_RETENTION:.1f}"
        return traits

    def create_grid(
        self,
        rows: int,
        columns: int,
        *,
        cases: int = 1,
        toroidal: bool = False,
        level: str | None = None,
    ) -> CellGrid:
        """Return an empty grid for a native evaluator, on the best kernel that this CPU runs."""
        if min(rows, columns, cases) < 1 or rows * columns * cases > MAX_SITES:
            size = f"{rows} rows and {columns} columns" + f" in {cases} cases" * (cases != 1)
            raise InputError(f"a grid holds 1 to {MAX_SITES:,} sites, not {size}")
        kernel: type[CellGrid] = levels.load_kernel("cells.kernel", level).Kernel
        return kernel(rows, columns, cases, toroidal, self.settings.messages)

    def create_organism(
        self,
        genome: bytes,
        shape: tuple[int, int] = (16, 16),
        *,
        cells: ArrayLike | None = None,
        first_site: tuple[int, int] | None = None,
        blocked: ArrayLike | None = None,
        toroidal: bool = False,
        cases: int | None = None,
        seed: int = 0,
        update_rate: float = 1,
        noise: float = 0,
        level: str | None = None,
    ) -> Organism:
        """Return the genome on a grid of (rows, columns), as the colours `cells` or as one cell.

        That cell is at `first_site`, by default the middle. `seed` decides a random update
        order, and the draws for `update_rate` and `noise`.
        """
        if not (0 < update_rate <= 1 and 0 <= noise <= MAX_NOISE):
            raise InputError(f"expected 0 < update_rate <= 1, and 0 <= noise <= {MAX_NOISE}")
        count = 1 if cases is None else cases
        # A new grid costs as much as many developments, so the last one released is reused.
        key = (*shape, count, toroidal, level)
        grid = self._spare_grids.pop(key, None) or self.create_grid(
            *shape, cases=count, toroidal=toroidal, level=level
        )
        grid.get_habitable_array().fill(-1)
        grid.is_frozen = False
        grid.set_perturbation(update_rate, noise)
        organism = Organism(self, grid, genome, cases is not None, seed, first_site)
        weakref.finalize(organism, self._release_grid, key, grid)
        if cells is not None:
            organism.reset(cells)
        if blocked is not None:
            organism.block(blocked)
        return organism

    def _release_grid(self, key: Hashable, grid: CellGrid) -> None:
        if len(self._spare_grids) >= MAX_SPARE_GRIDS:
            self._spare_grids.clear()
        self._spare_grids[key] = grid

    def create_phenotype(self, genome: bytes) -> Organism:
        organism = self.create_organism(genome)
        if self.settings.takes_samples:
            organism.sampler = GridSampler(xxhash.xxh3_64_intdigest(genome))
        return organism

    def get_trace(self, phenotype: Organism) -> bytes | None:
        return phenotype.sampler.get_trace() if phenotype.sampler else None
