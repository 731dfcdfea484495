"""The [problem] table of `pattern`, and its defaults for the other tables."""

from collections.abc import Mapping
from typing import Annotated, Any

from msgspec import Meta

from islands.problems.cellular import Steps
from islands.problems.pattern.target import Side, Sides, TargetSettings

# A cold search, in which a gene must correct a fifth of a site to be kept.
ANNEALING_DEFAULTS = {"temperature": 0.05, "upkeep": 0.2, "donors": 16}
# Error-directed variation does most of the work. The other operators are rare, so that they seldom
# spoil its child.
DIRECTED_DEFAULTS = {
    "error_covering": 0.06,
    "error_refitting": 0.12,
    "gene_insertion": 0.003,
    "gene_creation": 0.003,
    "gene_covering": 0.0,
    "gene_duplication": 0.002,
    "gene_deletion": 0.01,
    "gene_conjugation": 0.002,
    "boundary_shift": 0.0,
    "sum_covering": 0.0,
    "code_insertion": 0.001,
    "code_deletion": 0.003,
    "code_mutation": 0.01,
    "production_mutation": 0.001,
    "requirement_mutation": 0.001,
    "inhibitor_mutation": 0.001,
    "symmetry_mutation": 0.001,
    "gene_transposition": 0.01,
    "neighbourhood_code": 0.9,
    "initial_genes": 0,
}
# With wounds, an update rate or noise, an exact genome is developed in every training scenario.
SHRINK_EVALUATIONS, DISTURBED_SHRINK_EVALUATIONS = 20_000, 300
# Without positional genes, new genes must supply what the colour rules test.
UNSUPPLIED_DEFAULTS = {"gene_creation": 0.08, "code_mutation": 0.03, "gene_duplication": 0.01}


class PatternSettings(TargetSettings, frozen=True):
    steps: Annotated[
        Steps | None,
        Meta(
            description="Development steps. Default: twice the grid's longer side, or twice what "
            "growth needs, and at least 32."
        ),
    ] = None
    hold: Annotated[
        Steps | None,
        Meta(description="The picture must stand for this many last steps. Default: half."),
    ] = None
    any_step: Annotated[
        bool, Meta(description="Judge the step that comes nearest, instead of the last ones.")
    ] = False
    shape_weight: Annotated[
        float,
        Meta(
            ge=0,
            le=1000,
            description="In selection, a missing or a surplus cell counts as this many more wrong "
            "sites. The reported score is not affected.",
        ),
    ] = 1.0
    start: Annotated[
        tuple[int, int] | None,
        Meta(description="Row and column of the first cell, from 0. Default: the middle."),
    ] = None
    toroidal: Annotated[bool, Meta(description="Whether the grid's opposite edges meet.")] = False
    wounds: Annotated[
        Annotated[int, Meta(ge=0, le=100_000)] | bool,
        Meta(
            description="Training wounds that a solution must heal. true, or any positive number, "
            "gives at least 128.",
        ),
    ] = 0
    wound_step: Annotated[
        Steps | None, Meta(description="Training wounds come after this step. Default: any step.")
    ] = None
    wound_size: Annotated[
        Side | Sides | None,
        Meta(
            description="A training wound's side, or [shortest, longest]. Default: any size, and "
            "cuts that remove half of the organism."
        ),
    ] = None
    update_rate: Annotated[
        float, Meta(ge=0.01, le=1, description="The probability that a cell updates in a step.")
    ] = 1.0
    noise: Annotated[
        float,
        Meta(
            ge=0,
            le=0.5,
            description="The relative noise on each message, and each neighbour's register, as it "
            "is read.",
        ),
    ] = 0.0
    shrink: Annotated[
        Annotated[int, Meta(ge=0)] | None,
        Meta(
            description="A solved run continues until this many evaluations find no smaller "
            f"genome. Default: {SHRINK_EVALUATIONS:,}; {DISTURBED_SHRINK_EVALUATIONS} with wounds, "
            "update_rate or noise; 0 with any_step.",
        ),
    ] = None

    def __post_init__(self) -> None:
        if self.any_step and (self.wounds or self.hold):
            raise ValueError(f"any_step excludes {'wounds' if self.wounds else 'hold'}")
        if isinstance(self.wound_size, tuple) and self.wound_size[0] > self.wound_size[1]:
            raise ValueError("wound_size is [shortest, longest], in that order")

    @property
    def shrink_evaluations(self) -> int:
        if self.shrink is not None or self.any_step:
            return self.shrink or 0
        is_disturbed = self.wounds or self.is_perturbed
        return DISTURBED_SHRINK_EVALUATIONS if is_disturbed else SHRINK_EVALUATIONS

    @property
    def is_perturbed(self) -> bool:
        return self.update_rate < 1 or self.noise > 0


def get_genome_defaults(table: Mapping[str, Any]) -> dict[str, Any]:
    """Return the defaults for a pattern's [genome] table, which depend on what it sets."""
    # These messages reach far, and settle soon.
    defaults = {
        "morphogens": True,
        "frontier": True,
        "range": 6,
        "retention": 0.6,
    }
    if table.get("error_covering") == 0 and not table.get("error_refitting"):
        return defaults
    return (
        defaults
        | DIRECTED_DEFAULTS
        | (UNSUPPLIED_DEFAULTS if table.get("morphogens") is False else {})
    )
