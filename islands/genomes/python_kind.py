"""The base class of genome kinds that are written in plain Python."""

import itertools
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import msgspec
import numpy as np

from islands._native.adapters.kind import HEADER_SIZE, KindAdapter, add_header
from islands.config.settings import Settings, SettingsT
from islands.errors import InputError
from islands.genomes import GenomeKind


class PythonKind(GenomeKind[SettingsT]):
    """A genome kind that is defined by operations on Python values.

    A subclass implements `create_value` and `mutate_value`. Every method receives freshly decoded
    values, which it may modify. A result must depend only on the arguments and on `self.settings`,
    and all randomness must come from `rng`. A fitness function receives the value, unless
    `create_phenotype` is overridden.

    Attributes:
        value_type: The type of a value, as msgspec understands it, such as `list[int]` or a
            dataclass. Decoding and parsing convert to it.
        max_genome_bytes: The maximum length of an encoded value. Each individual reserves this
            much memory. It may be a property that depends on the settings.
    """

    settings_type: type[Any] = Settings
    operators = ("mutation", "crossover")
    value_type: ClassVar[Any] = Any
    max_genome_bytes = 4096

    def __init__(self, section: Mapping[str, Any]) -> None:
        super().__init__(section)
        self.native = KindAdapter(
            self.max_genome_bytes,
            create=self._create_genome,
            mutate=self._mutate_genome,
            cross=self._cross_genomes,
            compare=self._compare_genomes,
        )

    @abstractmethod
    def create_value(self, rng: np.random.Generator) -> Any:
        """Return a random value."""

    @abstractmethod
    def mutate_value(self, value: Any, rng: np.random.Generator, scale: float) -> Any:
        """Return a variant of `value`.

        Args:
            value: The parent's value.
            rng: The source of randomness.
            scale: A factor for the mutation rate or step size. It is 1 unless the scheme adapts it.
        """

    def cross_values(self, first: Any, second: Any, rng: np.random.Generator) -> tuple[Any, Any]:
        """Return two children of two parents. By default they equal the parents."""
        return first, second

    def validate_value(self, value: Any) -> None:
        """Check a value that comes from text, a scheme or `search.variation`.

        Raises:
            ValueError: The operators and the fitness function cannot handle `value`.
        """

    def encode_value(self, value: Any) -> bytes:
        """Return the stored form of `value`, by default JSON. Equal values give equal bytes."""
        return _encode_json(value)

    def decode_value(self, data: bytes) -> Any:
        """Return a new value. This is the inverse of `encode_value`."""
        try:
            return msgspec.json.decode(data, type=self.value_type)
        except msgspec.ValidationError as error:
            hint = ". JSON stores NaN and infinity as null." if "got `null`" in str(error) else ""
            raise InputError(
                f"a value does not match {type(self).__name__}.value_type: {error}{hint}"
            ) from None

    def format_value(self, value: Any) -> str:
        """Return the text of `value`, by default JSON."""
        return msgspec.json.format(_encode_json(value), indent=0).decode()

    def parse_value(self, text: str) -> Any:
        """Return the value that `text` describes. This is the inverse of `format_value`.

        Raises:
            ValueError: The text is invalid.
        """
        return msgspec.json.decode(text, type=self.value_type)

    def compute_distance(self, first: Any, second: Any) -> float:
        """Return the distance between two different values, from 0 to 1, for diversity statistics.

        By default it is the fraction of differing positions for sequences, and otherwise 1.
        """
        if not all(isinstance(value, Sequence | np.ndarray) for value in (first, second)):
            return 1.0
        pairs = list(itertools.zip_longest(map(_encode_json, first), map(_encode_json, second)))
        return sum(left != right for left, right in pairs) / max(len(pairs), 1)

    # The implementation of GenomeKind

    def format_genome(self, genome: bytes) -> str:
        return self.format_value(self.to_editable(genome)).rstrip("\n") + "\n"

    def parse_genome(self, text: str) -> bytes:
        try:
            value = self.parse_value(text.strip())
        except (ValueError, RecursionError) as error:
            raise InputError(f"invalid genome text: {error}") from None
        return self.from_editable(value)

    def create_phenotype(self, genome: bytes) -> Any:
        return self.to_editable(genome)

    def to_editable(self, genome: bytes) -> Any:
        return self.decode_value(genome[HEADER_SIZE:])

    def from_editable(self, value: Any) -> bytes:
        try:
            genome = self._encode_genome(value)
            self.validate_value(self.to_editable(genome))
        except (TypeError, ValueError, OverflowError) as error:
            raise InputError(f"invalid genome: {error}") from None
        return genome

    def _encode_genome(self, value: Any) -> bytes:
        if value is None:
            raise InputError(
                f"expected a value of {type(self).__name__}, not None. "
                "An operator must return its result, even if it modifies its argument."
            )
        data = self.encode_value(value)
        if len(data) > self.max_genome_bytes:
            raise InputError(
                f"a genome of {len(data):,} bytes exceeds "
                f"{type(self).__name__}.max_genome_bytes = {self.max_genome_bytes:,}"
            )
        return add_header(data)

    def _create_genome(self, seed: int) -> bytes:
        return self._encode_genome(self.create_value(np.random.default_rng(seed)))

    def _mutate_genome(self, genome: bytes, seed: int, scale: float) -> bytes:
        rng = np.random.default_rng(seed)
        return self._encode_genome(self.mutate_value(self.to_editable(genome), rng, scale))

    def _cross_genomes(self, first: bytes, second: bytes, seed: int) -> tuple[bytes, bytes]:
        children = self.cross_values(
            self.to_editable(first), self.to_editable(second), np.random.default_rng(seed)
        )
        try:
            first_child, second_child = children
        except (TypeError, ValueError):
            raise InputError(
                f"{type(self).__name__}.cross_values must return two values, "
                f"but returned {children!r:.200}"
            ) from None
        return self._encode_genome(first_child), self._encode_genome(second_child)

    def _compare_genomes(self, first: bytes, second: bytes) -> float:
        if first == second:
            return 0.0
        return self.compute_distance(self.to_editable(first), self.to_editable(second))


def _encode_json(value: Any) -> bytes:
    return msgspec.json.encode(value, enc_hook=_convert_numpy_value)


def _convert_numpy_value(value: object) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    raise TypeError(f"cannot encode a value of type {type(value).__name__} as JSON")
