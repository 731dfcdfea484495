"""The even-parity problem: return true if an even number of the inputs are true."""

from collections.abc import Mapping
from typing import Annotated, Any

from msgspec import Meta

from islands._native.tree.parity import ParityEvaluator
from islands.config.experiment import Experiment
from islands.config.settings import Settings
from islands.problems.programs import CaseProblem, ResampleInterval

# By default, training uses every case if there are at most MAX_EXHAUSTIVE_CASES, and otherwise a
# random sample of DEFAULT_SAMPLE_SIZE.
MAX_EXHAUSTIVE_CASES = 1 << 16
DEFAULT_SAMPLE_SIZE = 1 << 12


class ParitySettings(Settings, frozen=True):
    """The `[problem]` section of `parity`."""

    order: Annotated[int, Meta(ge=1, le=1000, description="The number of inputs.")] = 5
    cases: Annotated[
        Annotated[int, Meta(ge=1, le=1 << 20)] | None,
        Meta(description="Random cases. Default: every case up to order 16, and 4,096 above it."),
    ] = None
    redraw: ResampleInterval = 0

    def __post_init__(self) -> None:
        if self.training_case_count > 2**self.order:
            raise ValueError(f"order {self.order} has only {2**self.order:,} cases")
        if self.redraw and self.is_exhaustive:
            raise ValueError(
                f"redraw requires cases to be fewer than all {self.training_case_count:,}"
            )

    @property
    def training_case_count(self) -> int:
        total = 2**self.order
        return self.cases or (total if total <= MAX_EXHAUSTIVE_CASES else DEFAULT_SAMPLE_SIZE)

    @property
    def is_exhaustive(self) -> bool:
        return self.training_case_count == 2**self.order


class Parity(CaseProblem[ParitySettings]):
    """The score is the fraction of cases with the correct result."""

    settings_type = ParitySettings

    def __init__(self, section: Mapping[str, Any], experiment: Experiment) -> None:
        super().__init__(section, experiment)
        inputs = [f"d{index}" for index in range(self.settings.order)]
        self.choose_kind(functions=["and", "or", "nand", "nor"], inputs=inputs, constants=[])

    def create_evaluator(self) -> ParityEvaluator:
        settings, kind = self.settings, self.kind
        total = 2**settings.order
        validation_count = 0 if settings.is_exhaustive else min(total, MAX_EXHAUSTIVE_CASES)
        # If training or validation is exhaustive, there is nothing to hold out.
        held_out_count = MAX_EXHAUSTIVE_CASES if 0 < validation_count < total else 0
        return ParityEvaluator(
            self.create_interpreter(),
            (settings.training_case_count, validation_count, held_out_count),
            settings.redraw,
            self.needs_case_errors,
            settings.order,
            kind.is_boolean,
            kind.settings.max_nodes,
        )
