"""The Boolean multiplexer: the address bits select the data bit that the organism must output."""

from collections.abc import Mapping
from typing import Annotated, Any

import numpy as np
from msgspec import Meta

from islands.config.experiment import Experiment
from islands.problems.input_output import CaseData, InputOutputSettings, InputOutputTask


class MultiplexerSettings(InputOutputSettings, frozen=True):
    address_bits: Annotated[
        int, Meta(ge=1, le=3, description="2 gives the 6-multiplexer, and 3 the 11-multiplexer.")
    ] = 2


class Multiplexer(InputOutputTask[MultiplexerSettings]):
    """The complete truth table, with a message source for each input bit."""

    settings_type = MultiplexerSettings

    def __init__(self, section: Mapping[str, Any], experiment: Experiment) -> None:
        super().__init__(section, experiment)
        width = self.settings.address_bits
        names = [f"a{bit}" for bit in range(width)] + [f"d{bit}" for bit in range(1 << width)]
        cases = np.arange(1 << len(names))
        inputs = {name: (cases >> bit & 1) * 1.0 for bit, name in enumerate(names)}
        selected_bits = cases >> width + cases % (1 << width) & 1
        split = self.split_cases(len(cases), self.settings.held_out or 0)
        self.set_cases(CaseData(inputs, {"out": 1 + selected_bits}), *split)
