"""The objects through which an `AskTellScheme` accesses an island and the Ooopse."""

import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, overload

import numpy as np
from numpy.typing import NDArray

from islands._native.adapters.search_loop import SearchLoopAdapter
from islands._native.core.random import Random
from islands.errors import InputError, IslandsError
from islands.genomes import GenomeKind
from islands.individual import Individual

# The event buffer appends these columns to every row.
BOOKKEEPING_COLUMNS = ("seconds", "checkpoint")


class PopulationView(Sequence[Individual]):
    """An island's population, as a sequence of fixed length whose items can be assigned."""

    def __init__(self, search_loop: SearchLoopAdapter) -> None:
        self._search_loop = search_loop
        self._slots = range(search_loop.population.size)

    def __len__(self) -> int:
        return len(self._slots)

    @overload
    def __getitem__(self, index: int) -> Individual: ...
    @overload
    def __getitem__(self, index: slice) -> list[Individual]: ...
    def __getitem__(self, index: int | slice) -> Individual | list[Individual]:
        get_individual = self._search_loop.population.get_individual
        if isinstance(index, slice):
            return [get_individual(slot) for slot in self._slots[index]]
        return get_individual(self._slots[index])

    def __setitem__(self, index: int | slice, value: Any) -> None:
        if not isinstance(index, slice):
            self._search_loop.store_individual(self._slots[index], value)
            return
        slots, individuals = self._slots[index], list(value)
        if len(individuals) != len(slots):
            raise ValueError(
                f"cannot assign {len(individuals)} individuals to {len(slots)} population slots"
            )
        for slot, individual in zip(slots, individuals, strict=True):
            self._search_loop.store_individual(slot, individual)


class IslandContext:
    """One call's access to an island. A scheme must not retain it.

    An `Individual` is immutable, and has an `id`, a `score` and a `genome`. A higher score is
    better whatever the problem's goal, and that of a failed evaluation is -infinity. The methods
    that create individuals return them unevaluated, for `ask` to return. They also accept
    unevaluated ones as parents.

    Attributes:
        number: The island's number, which is unique in the run.
        state: The scheme's state on this island. Modify it in place, or assign to it.
        population: The `search.population` individuals that the island reports, exchanges with
            other islands, and logs statistics of.
    """

    def __init__(
        self, search_loop: SearchLoopAdapter, kind: GenomeKind[Any], number: int, state: Any
    ) -> None:
        self.number = number
        self.state = state
        self.population = PopulationView(search_loop)
        self._search_loop = search_loop
        self._kind = kind

    @functools.cached_property
    def rng(self) -> np.random.Generator:
        """The only permitted source of randomness, seeded from the island's own stream."""
        return np.random.default_rng(self._search_loop.draw_uint64())

    @property
    def evaluation_count(self) -> int:
        """The number of evaluations that this island has made."""
        return self._search_loop.evaluation_count

    @property
    def scores(self) -> NDArray[np.float64]:
        """A copy of the population's scores, of the shape `(len(population),)`."""
        return self._search_loop.population.records["score"].copy()

    @property
    def ids(self) -> NDArray[np.int64]:
        """A copy of the population's ids, of the shape `(len(population),)`."""
        return self._search_loop.population.records["id"].copy()

    @property
    def best_individual(self) -> Individual:
        """The best individual that this island has evaluated."""
        return self._search_loop.best_individual.get_individual(0)

    def create_random_individual(self) -> Individual:
        """Return an individual with a random genome."""
        return self._search_loop.create_random_individual()

    def create_mutant(self, parent: Individual, scale: float = 1.0) -> Individual:
        """Return a child of `parent` by the kind's variation, or by `search.variation` if set.

        Args:
            parent: The individual to vary, from any island.
            scale: A factor for the kind's mutation rates.
        """
        return self._search_loop.create_mutant(parent, scale)

    def create_recombinants(
        self, first: Individual, second: Individual
    ) -> tuple[Individual, Individual]:
        """Return the two children of the kind's crossover."""
        return self._search_loop.create_recombinants(first, second)

    def create_individual(self, value: Any, parent: Individual | None = None) -> Individual:
        """Return an individual whose genome the scheme has computed.

        Args:
            value: The genome in the form that `get_value` returns.
            parent: The individual that the archive records as the parent, if any.

        Raises:
            IslandsError: The kind rejects `value`.
        """
        try:
            genome = self._kind.from_editable(value)
        except InputError as error:
            raise IslandsError(
                f"the scheme passed a bad value to create_individual: {error}"
            ) from None
        return self._search_loop.create_child(genome, parent)

    def get_value(self, individual: Individual) -> Any:
        """Return a new, editable form of the genome: see `GenomeKind.to_editable`."""
        return self._kind.to_editable(individual.genome)

    def get_case_errors(self, individual: Individual) -> NDArray[np.float64]:
        """Return an evaluated individual's errors, of the shape `(case count,)`. Lower is better.

        They are recorded only if the scheme sets `needs_case_errors`.
        """
        return np.frombuffer(individual.errors)[: self._search_loop.evaluator.case_count]

    def get_objective_costs(self, individual: Individual) -> NDArray[np.float64]:
        """Return an evaluated individual's objectives, with the maximised ones negated.

        The shape is `(objective count,)`, and `(0,)` for a problem that has only a score.
        """
        return np.frombuffer(individual.errors)[self._search_loop.evaluator.case_count :]


class OoopseContext:
    """One call's access to the Ooopse. A scheme must not retain it.

    Attributes:
        state: The scheme's global state. Modify it in place, or assign to it.
        island_number: The number of the island whose message is being answered.
        evaluation_count: The number of evaluations that all islands have reported.
        rows: The table name and the values of each row that `write_row` has added.
    """

    def __init__(
        self,
        state: Any,
        island_number: int,
        evaluation_count: int,
        random: Random,
        table_dtypes: Mapping[str, np.dtype[Any]],
    ) -> None:
        self.state = state
        self.island_number = island_number
        self.evaluation_count = evaluation_count
        self.rows: list[tuple[str, tuple[Any, ...]]] = []
        self._random = random
        self._table_dtypes = table_dtypes

    @functools.cached_property
    def rng(self) -> np.random.Generator:
        """The only permitted source of randomness, seeded from the Ooopse's own stream."""
        return np.random.default_rng(self._random.draw_uint64())

    def write_row(self, table: str, /, **values: float) -> None:
        """Append a row to one of the scheme's tables in the archive.

        Args:
            table: A key of `AskTellScheme.tables`.
            **values: A number for each column.

        Raises:
            IslandsError: The table is not declared, or `values` does not match its columns.
        """
        if table not in self._table_dtypes:
            raise IslandsError(f"the scheme writes to {table!r}, which is not among its tables")
        dtype = self._table_dtypes[table]
        columns = [name for name in dtype.names or () if name not in BOOKKEEPING_COLUMNS]
        if values.keys() != set(columns):
            raise IslandsError(
                f"the table {table!r} has the columns {_join_names(columns)}, "
                f"but the row has {_join_names(values)}"
            )
        try:
            row = tuple(dtype[name].type(values[name]).item() for name in columns)
        except (TypeError, ValueError, OverflowError) as error:
            raise IslandsError(f"invalid row for the table {table!r}: {error}") from None
        self.rows.append((table, row))


def _join_names(names: Iterable[str]) -> str:
    return f"({', '.join(names)})"
