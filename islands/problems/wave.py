"""Minimises cos(14.5x - 0.3) + (x + 0.2)x on [-1, 1], which has five local minima."""

from collections.abc import Mapping
from typing import Annotated, Any

from msgspec import Meta

from islands._native.bits import problems as native
from islands._native.core.evaluator import Evaluator
from islands.config.experiment import Experiment
from islands.config.settings import Settings
from islands.errors import InputError
from islands.genomes.bits import Bits
from islands.problems import Problem

MINIMUM = -1.0008761844426


class WaveSettings(Settings, frozen=True):
    """The `[problem]` section of `wave`."""

    tolerance: Annotated[
        float, Meta(ge=0, description="A value within this of the minimum solves the problem.")
    ] = 1e-9


class Wave(Problem[WaveSettings]):
    """Minimises a multimodal function of one real parameter."""

    settings_type = WaveSettings
    supported_kinds = ("bits",)
    maximize = False
    kind: Bits

    def __init__(self, section: Mapping[str, Any], experiment: Experiment) -> None:
        super().__init__(section, experiment)
        if self.choose_kind(bounds=[-1.0, 1.0]).length != 1:
            raise InputError("wave has one real parameter, so genome.length must be 1")

    def create_evaluator(self) -> Evaluator:
        return native.WaveEvaluator(self.kind.native, MINIMUM + self.settings.tolerance)
