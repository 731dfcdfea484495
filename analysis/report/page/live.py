"""Parts that run a cell program in the reader's browser. live.js implements them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from islands.analysis.report.page.parts import Part
from islands.picture import Colour


class LiveExample(NamedTuple):
    """A grid of values from 0 to 9, and the step limit for a program without a fixed point."""

    name: str
    grid: NDArray[np.uint8]
    step_limit: int


@dataclass(frozen=True)
class LiveProgram(Part):
    """A cell program that the reader controls with the mouse.

    Attributes:
        name: "wound" if the reader erases sites of an organism, whose target is the one example.
            "draw" if the reader edits an input, starting from any of the examples.
        title: The heading above the grids.
        caption: The text below the heading.
        source: The JavaScript module that `generate_program` wrote.
        colours: The RGB colour of each site value.
        examples: See `name`.
    """

    macro = "live_program"
    name: Literal["wound", "draw"]
    title: str
    caption: str
    source: str
    colours: Sequence[Colour]
    examples: Sequence[LiveExample]

    def to_json(self) -> dict[str, Any]:
        """Return the JSON-serialisable data that live.js reads."""
        return {
            "name": self.name,
            "source": self.source,
            "colours": np.array(self.colours).tolist(),
            "examples": [item._asdict() | {"grid": item.grid.tolist()} for item in self.examples],
        }
