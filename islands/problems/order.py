"""ORDER: each of the integers 1 to `size` must occur before its negative does."""

from collections.abc import Mapping
from typing import Annotated, Any

from msgspec import Meta

from islands._native.core.evaluator import Evaluator
from islands._native.push.evaluators import StructureEvaluator
from islands.config.experiment import Experiment
from islands.config.settings import Settings
from islands.genomes.push import SELECTION_SCHEMES, PushKind
from islands.problems import Problem

# The settings of Harrington's experiment.
SEARCH_DEFAULTS = {"population": 1000, "tournament": 5, "elite": 0}


class StructureSettings(Settings, frozen=True):
    size: Annotated[int, Meta(ge=1, le=1000, description="The largest integer.")] = 16


class Order(Problem[StructureSettings]):
    """The problem "order". It scores the integer literals of a Push program without running it."""

    settings_type = StructureSettings
    supported_kinds = ("push",)
    work_unit = "points"
    kind: PushKind
    compares_order = True

    def __init__(self, section: Mapping[str, Any], experiment: Experiment) -> None:
        super().__init__(section, experiment)
        size = self.settings.size
        integers = [value for value in range(-size, size + 1) if value]
        self.choose_kind(instructions=integers, max_size=max(500, 10 * size))

    def get_search_defaults(
        self, scheme: str, user_settings: Mapping[str, Any]
    ) -> Mapping[str, Any]:
        return SEARCH_DEFAULTS if scheme in SELECTION_SCHEMES else {}

    def create_evaluator(self) -> Evaluator:
        return StructureEvaluator(self.kind.language, self.settings.size, self.compares_order)
