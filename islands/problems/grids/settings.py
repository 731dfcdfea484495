"""The [problem] table of `grids`, and its defaults for the other tables."""

from typing import Annotated

from msgspec import Meta

from islands.config.settings import Settings
from islands.genomes.cells.layout import MAX_COLOURS
from islands.problems.cellular import Steps
from islands.problems.grids.task_files import MAX_SIDE

# Scores are description lengths in bits. Short lineages find more different programs.
ANNEALING_DEFAULTS = {
    "temperature": 2.0,
    "upkeep": 0.0,
    "lineage_timeout": 700,
    "champion_restarts": 0.3,
    "mortal_percentage": 0.0,
}
# Every operator is rare, so that most children differ from their parent by one.
GENOME_DEFAULTS = {
    "colours": MAX_COLOURS,
    "input": True,
    "simplify": True,
    "messages": 1,
    "registers": 32,
    "colour_registers": 32,
    "initial_genes": 0,
    "max_genes": 80,
    "neighbourhood_code": 0.98,
    "symmetric_genes": 0.7,
    "error_covering": 0.025,
    "error_refitting": 0.025,
    "gene_insertion": 0.003,
    "gene_creation": 0.03,
    "gene_covering": 0.0,
    "gene_duplication": 0.01,
    "gene_deletion": 0.02,
    "gene_conjugation": 0.002,
    "boundary_shift": 0.0,
    "sum_covering": 0.0,
    "code_insertion": 0.003,
    "code_deletion": 0.03,
    "code_mutation": 0.09,
    "production_mutation": 0.001,
    "requirement_mutation": 0.001,
    "inhibitor_mutation": 0.001,
    "silent_deletion": 0.0,
    "symmetry_mutation": 0.015,
    "gene_transposition": 0.01,
}
DEFAULT_STOP = {"stagnation": 1_000_000}
DEFAULT_SHRINK_EVALUATIONS = 100_000

Size = Annotated[int, Meta(ge=1, le=MAX_SIDE)]
ShrinkEvaluations = Annotated[
    int,
    Meta(
        ge=0,
        description="A solved run continues until this many evaluations find no shorter program.",
    ),
]


class GridsSettings(Settings, frozen=True):
    examples: Annotated[
        str | None,
        Meta(description="A task in ARC's JSON format, or a directory of them to pool."),
    ] = None
    generator: Annotated[
        str | None,
        Meta(
            description="In place of examples, 'file.py:function'. It is called with a NumPy "
            "generator and a size, and returns an input and an output."
        ),
    ] = None
    min_size: Annotated[Size, Meta(description="The generator's smallest training size.")] = 5
    max_size: Annotated[Size, Meta(description="The generator's largest training size.")] = 15
    held_out_size: Annotated[
        Size | None, Meta(description="The generator's held-out size. Default: 2 × max_size + 1.")
    ] = None
    held_out: Annotated[
        int, Meta(ge=0, le=100_000, description="How many held-out pairs the generator makes.")
    ] = 100
    steps: Annotated[
        Steps | None,
        Meta(
            description="A training pair must reach a fixed point within this many steps. "
            "Default: 4 × (rows + columns), and at least 32."
        ),
    ] = None
    modules: Annotated[
        bool, Meta(description="Whether variation may insert modules from the library.")
    ] = True
    shrink: ShrinkEvaluations = DEFAULT_SHRINK_EVALUATIONS

    def __post_init__(self) -> None:
        if (self.examples is None) == (self.generator is None):
            raise ValueError("give either examples or generator")
        if self.min_size > self.max_size:
            raise ValueError(f"min_size = {self.min_size} is more than max_size = {self.max_size}")
