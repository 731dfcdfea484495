"""Genome kinds: how genomes are represented, created, varied, printed and parsed."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import Any, ClassVar, Generic

from numpy.typing import NDArray

from islands._native.core.kind import Kind as NativeKind
from islands._native.core.population import Population
from islands.config.experiment import Experiment
from islands.config.settings import SettingsT, parse_settings
from islands.errors import InputError
from islands.registry import Component, Registry
from islands.user_code.loader import UserFunction

# The operators that were applied to an individual are recorded in a 32-bit mask.
MAX_OPERATOR_COUNT = 32


class GenomeKind(Component, Generic[SettingsT]):
    """A representation of genomes, which are flat byte strings.

    This class converts genomes to and from text and phenotypes. Its `native` object creates and
    varies them. To write both parts in Python, subclass `PythonKind`.

    Args:
        section: The experiment's `[genome]` section, without `kind`.

    Attributes:
        settings: The validated section.
        native: An instance of the Cython class in native/core/kind.pxd, which the constructor sets.
        operators: The name of each bit in the masks that the native operators return. The order is
            stored in archives.
        reads_files: Whether the section can name files. The constructor then receives the
            `Experiment` as a second argument.
        user_functions: The user's functions that genomes can call, by primitive index.
        phenotype_batch_size: How many phenotypes to create at once for a fitness function that
            takes one at a time.
    """

    settings_type: type[SettingsT]
    native: NativeKind
    operators: ClassVar[tuple[str, ...]]
    reads_files: ClassVar[bool] = False
    user_functions: Mapping[int, UserFunction] = MappingProxyType({})
    phenotype_batch_size = 1

    def __init__(self, section: Mapping[str, Any]) -> None:
        self.settings = parse_settings(self.settings_type, section, "genome")

    @classmethod
    def find_defects(cls) -> Iterator[str]:
        yield from super().find_defects()
        operators = getattr(cls, "operators", None)
        if not (
            isinstance(operators, tuple)
            and all(isinstance(operator, str) for operator in operators)
            and 0 < len(set(operators)) == len(operators) <= MAX_OPERATOR_COUNT
        ):
            yield f"its operators must be a tuple of 1 to {MAX_OPERATOR_COUNT} distinct names"

    @abstractmethod
    def format_genome(self, genome: bytes) -> str:
        """Return the text of `genome`, for people to read and edit."""

    @abstractmethod
    def parse_genome(self, text: str) -> bytes:
        """Return the genome that `text` describes. This is the inverse of `format_genome`.

        Raises:
            InputError: The text is invalid, or the genome exceeds a limit of the settings.
        """

    def create_phenotype(self, genome: bytes) -> Any:
        """Return the argument of a fitness function, which may modify and retain it."""
        return self.format_genome(genome)

    def create_phenotypes(
        self, population: Population, start: int, stop: int
    ) -> Sequence[Any] | NDArray[Any]:
        """Return the phenotypes of `population[start:stop]`, for a batched fitness function.

        A kind whose phenotypes are arrays of one shape returns a new array of the shape
        `(stop - start, *shape)`.
        """
        genomes = map(population.get_genome_bytes, range(start, stop))
        return [self.create_phenotype(genome) for genome in genomes]

    def to_editable(self, genome: bytes) -> Any:
        """Return `genome` in the form that Python code edits, such as `search.variation`."""
        return self.format_genome(genome)

    def from_editable(self, value: Any) -> bytes:
        """Return the genome for `value`. This is the inverse of `to_editable`.

        Raises:
            InputError: `value` does not describe a valid genome.
        """
        if not isinstance(value, str):
            raise InputError(f"expected the genome's text, not {value!r:.200}")
        return self.parse_genome(value)

    def get_preferred_scheme(self) -> str | None:
        """Return the scheme to use if neither the user nor the problem names one."""
        return None

    def get_search_defaults(
        self, scheme: str, user_settings: Mapping[str, Any]
    ) -> Mapping[str, Any]:
        """Return this kind's defaults for `[search]`. See `Problem.get_search_defaults`."""
        return {}

    def format_gene(self, gene: bytes) -> str:
        """Return the text of one gene. Only a kind with genes implements this."""
        raise NotImplementedError(f"{self.name} genomes have no genes")

    def get_traits(self, genome: bytes) -> Mapping[str, str]:
        """Return heritable choices, such as an update order. The archive logs their frequencies."""
        return {}

    def get_trace(self, phenotype: Any) -> bytes | None:
        """Return what `phenotype` recorded while a fitness function used it, to guide variation.

        It is called after each successful evaluation by a Python function, if `native.trace_size`
        is not 0. Return exactly that many bytes, or None for zeros.
        """
        return None

    def export_genome(self, genome: bytes, target: "GenomeKind[Any]") -> bytes:
        """Return `genome` in the layout of `target`, which is the same kind with other settings.

        Raises:
            InputError: The genome exceeds a limit of `target`.
        """
        return target.parse_genome(self.format_genome(genome))

    def upgrade_genome(self, genome: bytes, stored_version: int) -> bytes:
        """Convert a genome that an earlier `version` of this kind stored to the current layout."""
        return genome

    def upgrade_gene(self, gene: bytes, stored_version: int) -> bytes:
        """Convert a gene that an earlier `version` of this kind stored to the current layout."""
        return gene


KINDS: Registry[GenomeKind[Any]] = Registry("islands.genomes", "genome kind", GenomeKind)


def create_kind(
    section: Mapping[str, Any], experiment: Experiment | None = None
) -> GenomeKind[Any]:
    """Return the kind that a `[genome]` section describes.

    Raises:
        InputError: The kind cannot be loaded, or rejects the settings.
    """
    settings = dict(section)
    name = settings.pop("kind")
    kind_class = KINDS.load_class(name, experiment)
    extra_arguments = [experiment] if kind_class.reads_files else []
    kind = kind_class(settings, *extra_arguments)
    if not isinstance(getattr(kind, "native", None), NativeKind):
        raise InputError(
            f"the genome kind {name!r} is malformed: its constructor must set `native`. "
            "For a kind in plain Python, subclass PythonKind."
        )
    kind.name = name
    return kind
