"""Bit strings, and bounded real parameters that are encoded in them."""

import math
import re
import textwrap
from collections.abc import Mapping
from typing import Annotated, Any, Literal

import numpy as np
from msgspec import Meta
from msgspec.structs import replace
from numpy.typing import ArrayLike, NDArray

from islands._native.bits import kind as native
from islands._native.core.population import Population
from islands.config.settings import Probability, Settings
from islands.errors import InputError
from islands.genomes import GenomeKind
from islands.user_code.results import convert_to_floats

MAX_BITS = 1 << 24
DEFAULT_LENGTH = 64
DEFAULT_PRECISION = 24
# With more bits than this, adjacent codes may decode to the same double.
MAX_PRECISION = 48
# The number of values that are decoded at once. They fit in the first-level cache.
PHENOTYPE_BATCH_VALUES = 4096


class BitsSettings(Settings, frozen=True):
    """The `[genome]` section of the kind `bits`."""

    length: Annotated[
        Annotated[int, Meta(ge=1, le=MAX_BITS)] | None,
        Meta(description="The number of bits, or of real parameters if there are bounds."),
    ] = None
    bounds: Annotated[
        tuple[float | tuple[float, float], ...] | None,
        Meta(description="Makes the phenotype real: [low, high], or such a pair per parameter."),
    ] = None
    encoding: Annotated[
        Literal["gray", "binary", "float"] | None,
        Meta(description="The encoding of a real: Gray code (the default), binary, or IEEE 754."),
    ] = None
    precision: Annotated[
        Annotated[int, Meta(ge=1, le=64)] | None,
        Meta(description="Bits per real: up to 48 (default 24). For float, 32 or 64 (default)."),
    ] = None
    crossover: Annotated[
        Literal["one-point", "two-point", "uniform", "conjugation"],
        Meta(description="How two parents recombine, in the schemes that use crossover."),
    ] = "two-point"
    mutation: Annotated[
        Probability | None,
        Meta(description="The probability that a bit flips. Default: one over the number of bits."),
    ] = None
    inversion: Annotated[
        Probability, Meta(description="The probability that a variation reverses a segment.")
    ] = 0.0
    conjugation: Annotated[
        Probability,
        Meta(description="The probability that a variation copies a segment from a donor."),
    ] = 0.05
    gene_rates: Annotated[
        bool, Meta(description="Give each bit or real a mutation rate of its own, which evolves.")
    ] = False


class Bits(GenomeKind[BitsSettings]):
    """A fixed-length bit string. With `bounds`, its phenotype is a vector of reals."""

    name = "bits"
    settings_type = BitsSettings
    operators = tuple(operator.name.lower().replace("_", "-") for operator in native.Operator)
    native: native.Bits

    def __init__(self, section: Mapping[str, Any]) -> None:
        super().__init__(section)
        self.is_real = self.settings.bounds is not None
        self.settings = settings = _resolve_defaults(self.settings)
        self.length, precision = settings.length or 0, settings.precision or 1
        if (bit_count := self.length * precision) > MAX_BITS:
            raise InputError(f"[genome]: {bit_count:,} bits exceed the limit of {MAX_BITS:,}")
        self.bounds = _build_bounds(settings)
        self.phenotype_batch_size = max(PHENOTYPE_BATCH_VALUES // self.length, 1)
        encoding = native.Encoding[(settings.encoding or "plain").upper()]
        # The parameters that the genome encodes, if some have equal bounds and need no bits.
        self._encoded_indices: NDArray[np.intp] | None = None
        encoded_bounds = self.bounds
        if (is_fixed := self.bounds[:, 0] == self.bounds[:, 1]).any():
            self._encoded_indices = np.flatnonzero(~is_fixed)
            if is_fixed.all():
                # A genome cannot be empty. Every Gray code of an empty range decodes to its bound.
                self._encoded_indices, encoding = np.arange(1), native.Encoding.GRAY
            encoded_bounds = self.bounds[self._encoded_indices]
            bit_count = len(encoded_bounds) * precision
        self.native = native.Bits(
            bit_count // precision,
            precision,
            encoding,
            encoded_bounds,
            native.Operator(self.operators.index(settings.crossover)),
            min(1 / bit_count, 0.5) if settings.mutation is None else settings.mutation,
            settings.inversion,
            settings.conjugation,
            settings.gene_rates,
        )

    def create_phenotype(self, genome: bytes) -> NDArray[Any]:
        """Return the bits as integers, or the reals that they encode, of shape (length,)."""
        return self._insert_fixed_values(self.native.decode_genome(genome))

    def create_phenotypes(self, population: Population, start: int, stop: int) -> NDArray[Any]:
        """Return the phenotypes of population[start:stop], of shape (stop - start, length)."""
        return self._insert_fixed_values(self.native.decode_population(population, start, stop))

    def _insert_fixed_values(self, decoded: NDArray[Any]) -> NDArray[Any]:
        if self._encoded_indices is None:
            return decoded
        values = np.empty((*decoded.shape[:-1], self.length))
        values[...] = self.bounds[:, 0]
        values[..., self._encoded_indices] = decoded
        return values

    def encode_phenotype(self, phenotype: ArrayLike) -> bytes:
        """Return the genome whose phenotype is nearest to `phenotype`, of shape (length,).

        Raises:
            InputError: If the shape is wrong, or a value is out of bounds or not a bit.
        """
        try:
            values = convert_to_floats(phenotype)
        except (TypeError, ValueError):
            raise InputError(f"expected {self.length} numbers, not {phenotype!r:.200}") from None
        if values.shape != (self.length,):
            actual = len(values) if values.ndim == 1 else f"an array of shape {values.shape}"
            raise InputError(f"expected {self.length} values, not {actual}")
        if not self.is_real:
            is_valid = (values == 0) | (values == 1)
        else:
            if self.settings.encoding == "float":
                values = _clip_to_rounded_bounds(values, self.settings, self.bounds)
            is_valid = (self.bounds[:, 0] <= values) & (values <= self.bounds[:, 1])
        if not is_valid.all():
            index = int(is_valid.argmin())
            allowed = f"within {self.bounds[index].tolist()}" if self.is_real else "0 or 1"
            raise InputError(f"x[{index}] is {values[index]}, but must be {allowed}")
        indices = self._encoded_indices
        return self.native.encode_phenotype(values if indices is None else values[indices])

    def to_editable(self, genome: bytes) -> Any:
        return self.create_phenotype(genome)

    def from_editable(self, value: Any) -> bytes:
        return self.encode_phenotype(value)

    def format_genome(self, genome: bytes) -> str:
        values = self.create_phenotype(genome)
        if self.is_real:
            lines = [f"x[{index}] = {value!r}" for index, value in enumerate(values.tolist())]
        else:
            lines = re.findall(".{1,64}", (values.astype(np.uint8) + ord("0")).tobytes().decode())
        levels = " ".join(map(str, np.frombuffer(genome, np.int8)[8 * self.native.word_count :]))
        lines += textwrap.wrap(levels, 80, initial_indent="rates ", subsequent_indent="rates ")
        return "\n".join(lines) + "\n"

    def parse_genome(self, text: str) -> bytes:
        values: list[float] = []
        levels: list[int] = []
        for line_number, line in enumerate(text.lower().splitlines(), 1):
            line = line.partition("#")[0].strip()
            try:
                if line.startswith("rates"):
                    levels += map(_parse_level, _split_tokens(line.removeprefix("rates")))
                elif self.is_real:
                    values += _parse_reals(line, len(values))
                else:
                    values += _parse_bits("".join(_split_tokens(line)))
            except ValueError as error:
                raise InputError(f"line {line_number}: {error}") from None
        genome = self.encode_phenotype(values)
        if not (levels and self.settings.gene_rates):
            return genome
        if len(levels) != self.native.length:
            raise InputError(f"expected {self.native.length} rates, not {len(levels)}")
        return genome[: -len(levels)] + np.array(levels, np.int8).tobytes()


def _resolve_defaults(settings: BitsSettings) -> BitsSettings:
    """Validate the settings, and fill in the defaults that depend on other settings."""
    if settings.bounds is None:
        if settings.encoding or settings.precision:
            raise InputError("[genome]: encoding and precision are for reals, which need bounds")
        return replace(settings, length=settings.length or DEFAULT_LENGTH)
    pair_count = sum(isinstance(bound, tuple) for bound in settings.bounds)
    if len(settings.bounds) != (pair_count or 2):
        raise InputError("genome.bounds: expected [low, high], or a list of such pairs")
    if pair_count and settings.length not in (None, pair_count):
        raise InputError(f"genome.length is {settings.length}, but bounds has {pair_count} pairs")
    is_float = settings.encoding == "float"
    precision = settings.precision or (64 if is_float else DEFAULT_PRECISION)
    if precision not in ((32, 64) if is_float else range(MAX_PRECISION + 1)):
        allowed = "32 or 64 for float" if is_float else f"at most {MAX_PRECISION}"
        raise InputError(f"genome.precision = {precision}: expected {allowed}")
    length = settings.length or pair_count or 1
    return replace(
        settings, length=length, encoding=settings.encoding or "gray", precision=precision
    )


def _build_bounds(settings: BitsSettings) -> NDArray[np.float64]:
    """Return a row (low, high) for each real. Bounds of 32-bit floats are rounded inwards."""
    if settings.bounds is None:
        return np.empty((0, 2))
    bounds = np.array(settings.bounds, float).reshape(-1, 2)
    for low, high in bounds.tolist():
        if not 0 <= high - low < math.inf:
            raise InputError(f"genome.bounds: [{low}, {high}] is not a finite range, low to high")
    if (settings.encoding, settings.precision) == ("float", 32):
        max_float = float(np.finfo(np.float32).max)
        rounded = bounds.clip(-max_float, max_float).astype(np.float32)
        is_outside = (rounded - bounds) * [-1, 1] > 0
        next_inside = np.nextafter(rounded, np.array([max_float, -max_float], np.float32))
        is_fixed = bounds[:, :1] == bounds[:, 1:]
        bounds = np.where(is_fixed, bounds, np.where(is_outside, next_inside, rounded))
        if (bounds[:, :1] >= bounds[:, 1:])[~is_fixed].any():
            raise InputError("genome.bounds: a range is too narrow for 32-bit floats")
    return np.broadcast_to(bounds, (settings.length or 0, 2)).copy()


def _clip_to_rounded_bounds(
    values: NDArray[np.float64], settings: BitsSettings, bounds: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Clip the values that are within the user's bounds to `bounds`, which may be narrower."""
    low, high = np.array(settings.bounds, float).reshape(-1, 2).T
    return np.where((low <= values) & (values <= high), values.clip(*bounds.T), values)


def _split_tokens(line: str) -> list[str]:
    return re.findall(r"[^\s,;\[\]]+", line)


def _parse_bits(digits: str) -> bytes:
    if invalid := digits.strip("01"):
        raise ValueError(f"expected 0 or 1, not {invalid[0]!r}")
    return digits.encode().translate(bytes.maketrans(b"01", b"\0\1"))


def _parse_level(token: str) -> int:
    if not re.fullmatch(r"[-+]?\d{1,2}", token) or abs(int(token)) > native.MAX_LEVEL:
        raise ValueError(f"expected a rate from -{native.MAX_LEVEL} to {native.MAX_LEVEL}")
    return int(token)


def _parse_reals(line: str, index: int) -> list[float]:
    """Parse a list of numbers, or "x[index] = number". Raises ValueError."""
    name, separator, numbers = line.rpartition("=")
    if separator and _split_tokens(name) != ["x", str(index)]:
        raise ValueError(f"expected x[{index}], not {name.strip()!r:.40}")
    if separator and len(_split_tokens(numbers)) != 1:
        raise ValueError(f"expected one number, with a decimal point, not {numbers.strip()!r:.40}")
    try:
        return [float(token) for token in _split_tokens(numbers)]
    except ValueError:
        raise ValueError(f"expected a number, not {numbers.strip()!r:.40}") from None
