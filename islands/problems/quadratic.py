"""Koza's introductory problem: find x² + x + 1 on [−1, 1]."""

from collections.abc import Mapping
from typing import Annotated, Any

from msgspec import Meta

from islands._native.tree.numeric import QuadraticEvaluator
from islands.config.experiment import Experiment
from islands.config.settings import Settings
from islands.problems.programs import CaseProblem, ResampleInterval

VALIDATION_CASE_COUNT = 101
HELD_OUT_CASE_COUNT = 1000


class QuadraticSettings(Settings, frozen=True):
    """The `[problem]` section of `quadratic`."""

    cases: Annotated[
        int, Meta(ge=2, le=1_000_000, description="Values of x, evenly spaced unless redrawn.")
    ] = 21
    redraw: ResampleInterval = 0
    tolerance: Annotated[
        float, Meta(ge=0, description="The largest error that a solution may have in any case.")
    ] = 0.01


class Quadratic(CaseProblem[QuadraticSettings]):
    """The score is the mean absolute error."""

    settings_type = QuadraticSettings
    maximize = False

    def __init__(self, section: Mapping[str, Any], experiment: Experiment) -> None:
        super().__init__(section, experiment)
        self.choose_kind(inputs=["x"], constants=[-5, 5])

    def create_evaluator(self) -> QuadraticEvaluator:
        settings = self.settings
        set_sizes = (
            settings.cases,
            VALIDATION_CASE_COUNT * bool(settings.redraw),
            HELD_OUT_CASE_COUNT,
        )
        return QuadraticEvaluator(
            self.create_interpreter(),
            set_sizes,
            settings.redraw,
            self.needs_case_errors,
            settings.tolerance,
        )
