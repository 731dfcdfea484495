"""OneMax: the score is the number of ones in a bit string."""

from collections.abc import Mapping
from typing import Any

from islands._native.bits import problems as native
from islands._native.core.evaluator import Evaluator
from islands.config.experiment import Experiment
from islands.config.settings import Settings
from islands.errors import InputError
from islands.genomes.bits import Bits
from islands.problems import Problem


class OneMax(Problem[Settings]):
    """Maximises the number of ones. The string of all ones solves it."""

    settings_type = Settings
    supported_kinds = ("bits",)
    kind: Bits

    def __init__(self, section: Mapping[str, Any], experiment: Experiment) -> None:
        super().__init__(section, experiment)
        if self.choose_kind(length=1000).is_real:
            raise InputError("onemax counts the ones of a bit string, so it takes no genome.bounds")

    def create_evaluator(self) -> Evaluator:
        return native.OneMaxEvaluator(self.kind.native, self.needs_case_errors)
