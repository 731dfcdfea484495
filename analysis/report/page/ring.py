"""A player's panel that shows islands on a ring, with arrows between them."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple


class Arrow(NamedTuple):
    """An arrow between two islands, which is drawn solid in `first_frame` and then faintly."""

    source: int
    target: int
    colour: str
    # Scales the line width and the opacity, from 0 to 1.
    weight: float
    first_frame: int
    last_frame: int


@dataclass(frozen=True)
class Track:
    """One of the animations that the reader can select in a `Ring`.

    Attributes:
        name: The text of its entry in the drop-down list.
        labels: The label of each frame.
        colour_indices: Indices into `colours`, as [frame][island].
        colours: The fill colours of islands.
        arrows: The arrows of all frames.
        island_legend: The meaning of each fill colour.
        arrow_legend: The meaning of each arrow colour.
    """

    name: str
    labels: Sequence[str]
    colour_indices: Sequence[Sequence[int]]
    colours: Sequence[str]
    arrows: Sequence[Arrow]
    island_legend: Mapping[str, str]
    arrow_legend: Mapping[str, str]


@dataclass(frozen=True)
class Ring:
    """Islands on a ring, clockwise from the top."""

    island_labels: Sequence[str]
    tracks: Sequence[Track]

    def to_json(self) -> dict[str, Any]:
        """Return the JSON-serialisable data that page.js reads."""
        return {"type": "ring", "title": "", "aspect": 1.7, **asdict(self)}
