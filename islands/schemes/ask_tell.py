"""The base class of schemes that are written in plain Python, and its adapters to the model."""

import functools
import math
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, ClassVar, cast

import msgspec
import numpy as np
from msgspec import field
from msgspec.structs import replace
from numpy.typing import DTypeLike

from islands._native.adapters.search_loop import SearchLoopAdapter
from islands._native.core.evaluator import Evaluator
from islands._native.core.random import Random
from islands._native.core.search_loop import SearchLoop
from islands.archive.tables import create_scheme_table_dtype
from islands.errors import InputError, IslandsError
from islands.individual import Individual, SearchState
from islands.model.messages import Report
from islands.model.ranking import GlobalRanking
from islands.problems import Problem
from islands.schema import StoredStruct
from islands.schemes import DonorCount, Scheme, SearchSettings, SearchSettingsT
from islands.schemes.contexts import IslandContext, OoopseContext
from islands.schemes.state_codec import StateCodec
from islands.schemes.topology import (
    MIN_REPORTED_COUNT,
    MigrantCount,
    Topology,
    route_best_individuals,
)

# An encoded message of an island, after its sequence number.
NumberedMessage = tuple[int, bytes]


class AskTellSettings(SearchSettings, frozen=True):
    """The keys of `[search]` that every ask-and-tell scheme has. Subclass it to add more."""

    donors: DonorCount = 0
    topology: Topology = "ring"
    migrants: MigrantCount = 2


class AskTellScheme(Scheme[SearchSettingsT]):
    """A search algorithm that proposes batches of individuals and receives their scores.

    A subclass implements `ask`. Each island first evaluates its initial population, and then
    alternates between `ask` and `tell`. Once per epoch, possibly between those two, it exchanges
    migrants with other islands and a message with the Ooopse.

    One instance serves several islands, so it must not change after construction. All state belongs
    in `island.state` and `ooopse.state`, and all randomness must come from their `rng`.

    The four type attributes take any type that msgspec can decode, such as a dataclass or
    `dict[int, Individual]`, and it may contain `numpy.ndarray`. Sets are unsuitable, since a
    checkpoint does not preserve their order.

    Attributes:
        island_state_type: The type of `island.state`.
        ooopse_state_type: The type of `ooopse.state`.
        message_type: The type of the result of `create_message`.
        reply_type: The type of the result of `answer_message`.
        tables: The scheme's own tables in the archive: by table name, the numeric type of each
            column. `OoopseContext.write_row` appends to them.
        needs_case_errors: Whether the scheme calls `IslandContext.get_case_errors`.
    """

    settings_type: type[Any] = AskTellSettings
    settings_base = AskTellSettings
    island_state_type: ClassVar[Any] = None
    ooopse_state_type: ClassVar[Any] = None
    message_type: ClassVar[Any] = None
    reply_type: ClassVar[Any] = None
    tables: Mapping[str, Mapping[str, DTypeLike]] = {}
    needs_case_errors: ClassVar[bool] = False

    def __init__(self, section: Mapping[str, Any], problem: Problem[Any]) -> None:
        super().__init__(section, problem)
        if problem.needs_joint_evaluation:
            raise InputError(
                f"the scheme {type(self).__name__} chooses its own batches, and this problem must "
                "evaluate whole generations"
            )
        problem.needs_case_errors = self.needs_case_errors

    @classmethod
    def find_defects(cls) -> Iterator[str]:
        yield from super().find_defects()
        # The methods and types that enable an exchange with the Ooopse, and are useless alone.
        parts = ("message_type", "create_message", "answer_message")
        missing = [name for name in parts if getattr(cls, name) is getattr(AskTellScheme, name)]
        uses_ooopse = cls.tables or cls.ooopse_state_type or cls.reply_type
        if missing and (uses_ooopse or len(missing) < len(parts)):
            yield f"it uses the Ooopse, but lacks {' and '.join(missing)}"
        if cls.apply_reply is not AskTellScheme.apply_reply and cls.reply_type is None:
            yield "it has apply_reply, but lacks reply_type"

    # On an island

    def create_island_state(self, island: IslandContext) -> Any:
        """Return the state of a new island, by default `island_state_type()`.

        The island's population is not yet evaluated, and does not yet hold `search.founders`.
        """
        return _create_default_value(self.island_state_type)

    @abstractmethod
    def ask(self, island: IslandContext) -> Iterable[Individual]:
        """Return or yield the next batch to evaluate: one or more individuals.

        They come from the `create_*` methods of `island`. One that has been evaluated before is
        evaluated again.
        """

    def tell(self, island: IslandContext, offspring: list[Individual]) -> None:
        """Process the evaluated batch. By default the best of parents and offspring survive.

        Args:
            island: The island.
            offspring: The individuals that `ask` returned, in the same order, with their scores.
        """
        _select_survivors(island, offspring)

    def receive_migrants(self, island: IslandContext, migrants: list[Individual]) -> None:
        """Process evaluated individuals from another island. By default the best survive."""
        _select_survivors(island, migrants)

    def create_message(self, island: IslandContext) -> Any:
        """Return this epoch's message to the Ooopse, or None. Each is delivered exactly once."""
        return None

    def apply_reply(self, island: IslandContext, reply: Any) -> None:
        """Process a result of `answer_message`.

        A reply is lost if the run ends, or changes its islands or limits, before it arrives.
        """

    # In the Ooopse

    def create_ooopse_state(self) -> Any:
        """Return the global state of a new run, by default `ooopse_state_type()`."""
        return _create_default_value(self.ooopse_state_type)

    def answer_message(self, ooopse: OoopseContext, message: Any) -> Any:
        """Process an island's message, and return the reply, or None to send none."""
        return None

    # Serialisation

    def encode_object(self, value: Any) -> Any:
        """Convert an object that msgspec does not support, such as a library's optimiser.

        Returns:
            Built-in containers, numbers, bytes and arrays.

        Raises:
            TypeError: The scheme does not support the type either.
        """
        raise TypeError(f"{type(value).__name__} needs encode_object and decode_object")

    def decode_object(self, declared_type: Any, data: Any) -> Any:
        """Return the object of `declared_type` for which `encode_object` returned `data`."""
        raise TypeError(f"{declared_type} needs encode_object and decode_object")

    def create_codec(self, type_attribute: str) -> StateCodec:
        """Return the codec for one of the four type attributes, such as "ooopse_state_type"."""
        label = f"{type(self).__name__}.{type_attribute}"
        value_type = getattr(self, type_attribute)
        return StateCodec(value_type, label, self.encode_object, self.decode_object)

    # The implementation of Scheme

    def run_startup_checks(self) -> None:
        try:
            _ = self.table_dtypes
        except (TypeError, ValueError) as error:
            raise InputError(f"{type(self).__name__}.tables is invalid: {error}") from None

    def create_search_loop(self, evaluator: Evaluator, seed: int, island: int) -> SearchLoop:
        return _AskTellLoop(self, evaluator, seed, island)

    def select_reported_indices(self, search_loop: SearchLoop) -> list[int]:
        count = max(cast(AskTellSettings, self.settings).migrants, MIN_REPORTED_COUNT)
        scores = search_loop.population.records["score"]
        best_slots = search_loop.population.rank_scored_slots()[:count]
        return [slot for slot in best_slots if scores[slot] > -math.inf]

    def route_migrants(self, report: Report, ranking: GlobalRanking) -> dict[int, list[int]]:
        settings = cast(AskTellSettings, self.settings)
        return route_best_individuals(report, ranking.islands, settings.topology, settings.migrants)

    def insert_migrants(self, search_loop: SearchLoop, migrants: list[Individual]) -> None:
        cast(_AskTellLoop, search_loop).call_scheme(self.receive_migrants, list(migrants))

    def create_report_payload(self, search_loop: SearchLoop) -> bytes | None:
        return cast(_AskTellLoop, search_loop).create_payload() if self.message_type else None

    def apply_reply_payload(self, search_loop: SearchLoop, payload: bytes) -> None:
        cast(_AskTellLoop, search_loop).apply_payload(payload)

    def create_ooopse_extension(self, state: bytes | None) -> "_AskTellExtension | None":
        return _AskTellExtension(self, state) if self.message_type else None

    @functools.cached_property
    def table_dtypes(self) -> Mapping[str, np.dtype[Any]]:
        return {
            name: create_scheme_table_dtype(name, columns) for name, columns in self.tables.items()
        }


class _IslandRecord(StoredStruct):
    """The `algorithm_state` of an island."""

    scheme_state: bytes = b""
    message_count: int = 0
    # A change of phase drops the reports in flight, so messages are resent until a reply arrives.
    unacknowledged: list[NumberedMessage] = field(default_factory=list)


class _OoopseRecord(StoredStruct):
    """The saved state of the extension."""

    scheme_state: bytes = b""
    # By island, the number of the last message that was processed.
    last_message_numbers: dict[int, int] = field(default_factory=dict)


class _AskTellLoop(SearchLoopAdapter):
    """The search loop of one island, which holds the scheme's state and calls its methods."""

    def __init__(
        self, scheme: AskTellScheme[Any], evaluator: Evaluator, seed: int, island: int
    ) -> None:
        kind = scheme.problem.kind
        super().__init__(kind.native, evaluator, seed, island, scheme.settings.population)
        self._scheme = scheme
        self._number = island
        self._state_codec = scheme.create_codec("island_state_type")
        self._message_codec = scheme.create_codec("message_type")
        self._reply_codec = scheme.create_codec("reply_type")
        self._record = _IslandRecord()
        self._state: Any = None
        self._state = self.call_scheme(scheme.create_island_state)
        # A state of the wrong type fails now, and not at the first resume.
        self._state = self._state_codec.decode(self._state_codec.encode(self._state))

    def call_scheme(self, method: Callable[..., Any], *arguments: Any) -> Any:
        """Call `method(island, *arguments)` with a new context, and return the result."""
        context = IslandContext(self, self._scheme.problem.kind, self._number, self._state)
        result = method(context, *arguments)
        if isinstance(result, Iterator):
            result = list(result)
        self._state = context.state
        return result

    def request_batch(self) -> list[Individual]:
        result = self.call_scheme(self._scheme.ask)
        batch = list(result) if isinstance(result, Iterable) else []
        if not batch or not all(isinstance(item, Individual) for item in batch):
            raise IslandsError(
                f"{type(self._scheme).__name__}.ask must return one or more individuals, "
                f"but returned {result!r:.200}"
            )
        return batch

    def receive_batch(self, individuals: list[Individual]) -> None:
        self.call_scheme(self._scheme.tell, individuals)

    def create_payload(self) -> bytes:
        """Return the encoded list of unacknowledged messages, with this epoch's if there is one."""
        record = self._record
        if (message := self.call_scheme(self._scheme.create_message)) is not None:
            record.message_count += 1
            record.unacknowledged.append(
                (record.message_count, self._message_codec.encode(message))
            )
        return msgspec.msgpack.encode(record.unacknowledged)

    def apply_payload(self, payload: bytes) -> None:
        """Pass an encoded list of replies to the scheme. It acknowledges all messages so far."""
        self._record.unacknowledged.clear()
        for reply in msgspec.msgpack.decode(payload, type=list[bytes]):
            self.call_scheme(self._scheme.apply_reply, self._reply_codec.decode(reply))

    def fill_digest(self, digest: Any) -> None:
        super().fill_digest(digest)
        digest.update(self._encode_record())

    def save_state(self) -> SearchState:
        return replace(super().save_state(), algorithm_state=self._encode_record())

    def restore_state(self, saved: SearchState) -> None:
        self.reserve_offspring(len(saved.offspring))
        super().restore_state(replace(saved, algorithm_state=b""))
        self._record = msgspec.msgpack.decode(saved.algorithm_state, type=_IslandRecord)
        self._state = self._state_codec.decode(self._record.scheme_state)

    def _encode_record(self) -> bytes:
        self._record.scheme_state = self._state_codec.encode(self._state)
        return msgspec.msgpack.encode(self._record)


class _AskTellExtension:
    """The scheme's part in the Ooopse, which holds its global state and answers messages."""

    def __init__(self, scheme: AskTellScheme[Any], saved_state: bytes | None) -> None:
        self._scheme = scheme
        self._state_codec = scheme.create_codec("ooopse_state_type")
        self._message_codec = scheme.create_codec("message_type")
        self._reply_codec = scheme.create_codec("reply_type")
        self._rows: list[tuple[str, tuple[Any, ...]]] = []
        if saved_state is None:
            self._record = _OoopseRecord(self._state_codec.encode(scheme.create_ooopse_state()))
        else:
            self._record = msgspec.msgpack.decode(saved_state, type=_OoopseRecord)
        self.state = self._state_codec.decode(self._record.scheme_state)

    def answer_report(self, island: int, evaluations: int, payload: bytes, random: Random) -> bytes:
        """Answer the messages in `payload` that are new, and return the encoded list of replies."""
        replies = []
        for number, message in msgspec.msgpack.decode(payload, type=list[NumberedMessage]):
            if number <= self._record.last_message_numbers.get(island, 0):
                continue
            self._record.last_message_numbers[island] = number
            context = OoopseContext(
                self.state, island, evaluations, random, self._scheme.table_dtypes
            )
            reply = self._scheme.answer_message(context, self._message_codec.decode(message))
            self.state = context.state
            self._rows += context.rows
            if reply is not None:
                replies.append(self._reply_codec.encode(reply))
        return msgspec.msgpack.encode(replies)

    def take_rows(self) -> list[tuple[str, tuple[Any, ...]]]:
        """Return and clear the table rows that the scheme has written."""
        rows, self._rows = self._rows, []
        return rows

    def save_state(self) -> bytes:
        """Return the argument with which `create_ooopse_extension` restores this object."""
        self._record.scheme_state = self._state_codec.encode(self.state)
        return msgspec.msgpack.encode(self._record)


def _create_default_value(value_type: Any) -> Any:
    return None if value_type is None else value_type()


def _select_survivors(island: IslandContext, candidates: list[Individual]) -> None:
    """Let each candidate replace the worst individual unless that is better, or it is present."""
    scores, ids = island.scores, island.ids
    for candidate in candidates:
        slot = int(scores.argmin())
        if candidate.score >= scores[slot] and candidate.id not in ids:
            island.population[slot] = candidate
            scores[slot], ids[slot] = candidate.score, candidate.id
