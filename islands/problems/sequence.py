"""The sequence problem: compute a statistic of a sequence, which requires iteration and memory."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from msgspec import Meta

from islands._native.tree.numeric import SequenceEvaluator, SequenceTask
from islands.config.experiment import Experiment
from islands.config.settings import Settings
from islands.problems.programs import CaseProblem, ResampleInterval

VALIDATION_CASE_COUNT = 256
HELD_OUT_CASE_COUNT = 1000
# The targets are integers, so this allows only for rounding errors.
TOLERANCE = 1e-6


class SequenceSettings(Settings, frozen=True):
    """The `[problem]` section of `sequence`."""

    task: Annotated[
        Literal["sum", "maximum", "range", "variation"],
        Meta(description="range is maximum − minimum. variation sums absolute differences."),
    ] = "sum"
    length: Annotated[int, Meta(ge=1, le=1000, description="The maximum sequence length.")] = 12
    cases: Annotated[
        int, Meta(ge=1, le=10_000, description="The number of training sequences.")
    ] = 48
    redraw: ResampleInterval = 0


class Sequence(CaseProblem[SequenceSettings]):
    """The score is the mean absolute error."""

    settings_type = SequenceSettings
    maximize = False

    def __init__(self, section: Mapping[str, Any], experiment: Experiment) -> None:
        super().__init__(section, experiment)
        self.choose_kind(
            functions=["+", "-", "min", "max", "abs"],
            inputs=["length"],
            constants=[-9, 9],
            whole_constants=True,
            max_nodes=60,
        )

    def create_evaluator(self) -> SequenceEvaluator:
        settings = self.settings
        set_sizes = settings.cases, VALIDATION_CASE_COUNT, HELD_OUT_CASE_COUNT
        evaluator = SequenceEvaluator(
            self.create_interpreter(),
            set_sizes,
            settings.redraw,
            self.needs_case_errors,
            TOLERANCE,
            settings.length,
        )
        evaluator.task = SequenceTask[settings.task.upper()]
        return evaluator
