"""Infers, from the digits of a column's values, how the column was rounded."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from islands.data.table import Floats

# Spreadsheets and R write this many, and a text parser may alter later ones.
MAX_DIGITS = 15
SINGLE_DIGITS = 7
# The relative error of a value that was computed in single precision: a few roundings.
SINGLE_ERROR = 2.0**-22
MIN_EXPONENT, MAX_EXPONENT = -323, 308
POWERS_OF_TEN = np.array(
    [float(f"1e{exponent}") for exponent in range(MIN_EXPONENT, MAX_EXPONENT + 1)]
)


@dataclass(frozen=True)
class Precision:
    """How a column was rounded: to significant digits, to decimals, or to single precision."""

    # The largest number of significant digits in any value, and the decimal exponent of the last.
    digits: int
    last_exponent: int
    is_single: bool = False

    @classmethod
    def from_values(cls, values: Floats) -> Self:
        """Return the coarsest precision that represents all of `values`."""
        digits, last_exponent = 1, MAX_EXPONENT
        for value in values[values != 0].tolist():
            mantissa, _, exponent = f"{abs(value):.{MAX_DIGITS - 1}e}".partition("e")
            digit_count = len(mantissa.rstrip("0")) - 1
            digits = max(digits, digit_count)
            last_exponent = min(last_exponent, int(exponent) + 1 - digit_count)
        with np.errstate(over="ignore"):
            singles = values.astype(np.float32)
        is_single = digits >= SINGLE_DIGITS and any(
            np.allclose(values, rounded.astype(float), rtol=10.0**-MAX_DIGITS, atol=0)
            for rounded in (singles, singles.astype(str))
        )
        return cls(digits, last_exponent if values.any() else MIN_EXPONENT, is_single)

    def is_rounded_like(self, target: "Precision") -> bool:
        """Return whether an input of this precision may have been rounded along with `target`.

        Integers, and values with fewer digits than the target has, are taken to be exact.
        """
        is_integer = self.last_exponent >= 0 and self.digits + self.last_exponent <= MAX_DIGITS
        is_as_precise = self.digits >= target.digits or self.last_exponent <= target.last_exponent
        return self.is_single or (is_as_precise and not is_integer)

    def compute_errors(self, values: Floats) -> Floats:
        """Return each value's largest rounding error, for fixed decimals or significant digits."""
        magnitudes = np.abs(values)
        indices = np.searchsorted(POWERS_OF_TEN, magnitudes, side="right") - self.digits
        steps = POWERS_OF_TEN[indices.clip(max(self.last_exponent - MIN_EXPONENT, 0))]
        return np.maximum(steps / 2, magnitudes * SINGLE_ERROR * self.is_single)


FULL_PRECISION = Precision(MAX_DIGITS, MIN_EXPONENT)


def compute_mean_square(values: Floats) -> float:
    """Return the mean square. The sum is exactly rounded, and so identical on every CPU."""
    return math.fsum(values * values) / len(values)
