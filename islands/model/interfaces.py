"""What the model requires of an experiment's components.

The packages that implement these protocols import the model, so the model cannot import them. Each
member is documented on the implementing class: `Scheme`, `Problem` or `GenomeKind`.
"""

from collections.abc import Callable, Mapping
from typing import Any, Protocol

from islands._native.core.evaluator import Evaluator
from islands._native.core.kind import Kind
from islands._native.core.random import Random
from islands._native.core.search_loop import SearchLoop
from islands.individual import Individual
from islands.model.messages import Report, SelectionResult
from islands.model.ranking import GlobalRanking


class StopSettingsLike(Protocol):
    """The `[stop]` section of an experiment."""

    @property
    def evaluations(self) -> int | None: ...
    @property
    def when_solved(self) -> bool: ...
    @property
    def stagnation(self) -> int | None: ...


class SearchSettingsLike(Protocol):
    """The keys of the `[search]` section that every scheme has."""

    @property
    def population(self) -> int: ...
    @property
    def donors(self) -> int: ...
    @property
    def gene_fitness(self) -> str: ...


class GenomeKindLike(Protocol):
    """The part of `islands.genomes.GenomeKind` that the model uses."""

    @property
    def native(self) -> Kind: ...
    @property
    def settings(self) -> object: ...
    def get_traits(self, genome: bytes, /) -> Mapping[str, str]: ...


class ProblemLike(Protocol):
    """The part of `islands.problems.Problem` that the model uses."""

    @property
    def logged_fitness(self) -> str: ...
    @property
    def simplification_evaluations(self) -> int: ...
    def create_evaluator(self) -> Evaluator: ...
    def to_user_score(self, score: float, /) -> float: ...
    def convert_genome(self, genome: bytes, previous_problem: Any, /) -> bytes: ...


class OoopseExtension(Protocol):
    """The part of a scheme that keeps state of its own in the Ooopse."""

    def answer_report(
        self, island: int, evaluations: int, payload: bytes, random: Random, /
    ) -> bytes:
        """Consume a report's payload, and return the reply's. `evaluations` is the run's total."""

    def take_rows(self) -> list[tuple[str, tuple[Any, ...]]]:
        """Return (table, values) for each row that was logged since the last call."""

    def save_state(self) -> bytes:
        """Return the state to pass to `create_ooopse_extension` on a resume."""


class SchemeLike(Protocol):
    """The part of `islands.schemes.Scheme` that the model uses."""

    @property
    def settings(self) -> SearchSettingsLike: ...
    @property
    def batch_size(self) -> int: ...
    @property
    def lease_epoch_count(self) -> int: ...

    # Called by an island.
    def create_search_loop(self, evaluator: Evaluator, seed: int, island: int, /) -> SearchLoop: ...
    def create_variation_operator(self) -> Callable[[bytes, int], bytes] | None: ...
    def get_epoch_length(self, search_loop: SearchLoop, evaluation_count: int, /) -> int: ...
    def select_reported_indices(self, search_loop: SearchLoop, /) -> list[int]: ...
    def insert_migrants(self, search_loop: SearchLoop, migrants: list[Individual], /) -> None: ...
    def create_report_payload(self, search_loop: SearchLoop, /) -> bytes | None: ...
    def apply_reply_payload(self, search_loop: SearchLoop, payload: bytes, /) -> None: ...
    def apply_replacements(
        self, search_loop: SearchLoop, selection: SelectionResult, /
    ) -> SelectionResult: ...

    # Called by the Ooopse.
    def select_replacements(self, report: Report, ranking: GlobalRanking, /) -> SelectionResult: ...
    def route_migrants(self, report: Report, ranking: GlobalRanking, /) -> dict[int, list[int]]: ...
    def select_donor_target(self, source: int, ranking: GlobalRanking, /) -> int: ...
    def get_parent_count(self, ranking: GlobalRanking, /) -> int: ...
    def create_ooopse_extension(self, state: bytes | None, /) -> OoopseExtension | None: ...


class Components(Protocol):
    """The part of `islands.loading.components.ExperimentComponents` that the model uses."""

    @property
    def kind(self) -> GenomeKindLike: ...
    @property
    def problem(self) -> ProblemLike: ...
    @property
    def scheme(self) -> SchemeLike: ...
    @property
    def stop_settings(self) -> StopSettingsLike: ...
    @property
    def time_limit_seconds(self) -> float | None: ...
    @property
    def initial_genomes(self) -> list[bytes]: ...
