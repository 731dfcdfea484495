"""What a problem adds to a genome, for a program that runs outside Islands."""

from dataclasses import dataclass

from islands.genomes.cells.layout import MAX_RANGE


@dataclass(frozen=True)
class ProgramEnvironment:
    """How a problem runs its genomes.

    Attributes:
        steps: The steps of a development. With `max_work`, it is only their minimum.
        max_work: If not 0, a grid also gets 4 × (rows + columns) steps, and one step for each site
            as far as this many site-steps allow.
        toroidal: Whether opposite edges meet.
        synchronous: Whether cells update together, whatever order the genome has.
        max_range: The limit on every message's range.
        zero_is_colour: Whether 0 in a grid is a cell of the tenth colour, and not an empty site.
        first_site: Where the first cell is placed in a grid of zeros. Default: the middle.
    """

    steps: int
    max_work: int = 0
    toroidal: bool = False
    synchronous: bool = False
    max_range: int = MAX_RANGE
    zero_is_colour: bool = False
    first_site: tuple[int, int] | None = None
