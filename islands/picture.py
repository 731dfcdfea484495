"""A grid of coloured sites, such as a target pattern or a developed organism."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Colour = tuple[int, int, int]
Sites = NDArray[np.uint8]

# The character that represents each site value in text.
SITE_SYMBOLS = ".123456789"
MAX_SITE_VALUE = len(SITE_SYMBOLS) - 1


@dataclass(frozen=True)
class Picture:
    """An indexed-colour image.

    Attributes:
        sites: Values of shape (row, column). 0 is empty, and n has the colour `palette[n - 1]`.
        palette: RGB colours with channels from 0 to 255.
    """

    sites: Sites
    palette: tuple[Colour, ...]

    def to_text(self) -> str:
        """Return one line per row, with one character of `SITE_SYMBOLS` per site."""
        return "\n".join("".join(SITE_SYMBOLS[site] for site in row) for row in self.sites)
