"""An island: a state machine that evolves one population and exchanges messages between epochs."""

import math
from collections.abc import Iterable, Sequence
from typing import TypeVar

import msgspec
import xxhash
from msgspec import field
from msgspec.structs import asdict, replace

from islands.individual import Individual, SearchState
from islands.model.events import EventSink
from islands.model.interfaces import Components
from islands.model.messages import (
    Message,
    MigrationMessage,
    PayloadType,
    Report,
    ReportedIndividual,
    ReportReply,
    SchemeReply,
    SchemeReport,
)
from islands.model.progress import ProgressCounters
from islands.model.termination import StopRules
from islands.schema import StoredStruct

T = TypeVar("T")

# Operator counts are logged every epoch at first. The interval grows to this number of epochs.
MAX_OPERATOR_LOG_INTERVAL = 64


class IslandState(StoredStruct):
    """The stored state of an `Island`. Evaluation counts are the island's own.

    Attributes:
        number: The island's address. Numbers are never reused within a run.
        evaluation_offset: The oldest island's evaluation count when this one was created. It gives
            a new island the same epoch length as the others.
        initial_genomes: The genomes to start from. Emptied when the island first runs.
        epoch: The number of the current epoch, from 1.
        epoch_start: The evaluation count at which the current epoch began.
        epoch_end: The evaluation count at which it ends.
        evaluation_limit: The lease: the evaluation count up to which the island may run.
        report_count: The number of reports sent.
        last_report_at: The evaluation count at the last report. None forces a report.
        is_awaiting_reply: Whether the last report is unanswered.
        last_reported_score: The score of the best individual at the last report.
        best_found_at: The evaluation count at which the best individual was found.
        offered_donors: The genes of the last report by id, kept for its migration requests.
        offered_individuals: The individuals of the last report, kept likewise.
        new_gene_ids: The received genes that the population lacked when this epoch began.
        donors_received: The number of donors and migrants received from other islands.
        next_operator_log_epoch: The epoch after which operator counts are next logged.
        digest: A running hash of the island's states and outgoing messages.
        is_lost: Whether the job that ran the island has failed, leaving only its counters.
        evaluations: The evaluation count. Like the next two, it is set by `Island.save_state`.
        failed_evaluations: The number of failed evaluations.
        search_state: The search loop's state. None if the island has not run yet, or is lost.
    """

    number: int
    evaluation_offset: int = field(default=0, name="head_start")
    initial_genomes: list[bytes] = field(default_factory=list, name="founders")
    epoch: int = 0
    epoch_start: int = 0
    epoch_end: int = 0
    evaluation_limit: int = field(default=0, name="allowance")
    report_count: int = field(default=0, name="reports")
    last_report_at: int | None = field(default=None, name="reported")
    is_awaiting_reply: bool = field(default=False, name="awaiting")
    last_reported_score: float = field(default=-math.inf, name="champion_reported")
    best_found_at: int = field(default=0, name="champion_at")
    offered_donors: dict[int, bytes] = field(default_factory=dict)
    offered_individuals: list[Individual] = field(default_factory=list, name="offered_entrants")
    new_gene_ids: list[int] = field(default_factory=list, name="arrivals")
    donors_received: int = 0
    next_operator_log_epoch: int = field(default=1, name="next_tally")
    digest: int = 0
    is_lost: bool = False
    evaluations: int = 0
    failed_evaluations: int = field(default=0, name="failed")
    search_state: SearchState | None = field(default=None, name="breeder")

    @property
    def population(self) -> list[Individual]:
        """The individuals by slot. Empty without a `search_state`."""
        return self.search_state.population if self.search_state else []

    @property
    def best_individual(self) -> Individual | None:
        """The best individual that the island has evaluated. None without a `search_state`."""
        return self.search_state.best_individual if self.search_state else None

    def get_counters(self) -> ProgressCounters:
        """Return the island's totals and best individual."""
        return ProgressCounters(
            self.evaluations, self.failed_evaluations, self.donors_received, self.best_individual
        )

    def to_lost(self) -> "IslandState":
        """Return the state that a checkpoint records for this island if its job fails."""
        return IslandState(
            self.number,
            epoch=self.epoch,
            evaluations=self.evaluations,
            failed_evaluations=self.failed_evaluations,
            donors_received=self.donors_received,
            is_lost=True,
        )


class Island:
    """Runs a search loop in epochs. Its results depend only on the messages that each epoch gets.

    The caller alternates between `advance`, while `is_running`, and `begin_epoch`.
    """

    def __init__(
        self, components: Components, seed: int, state: IslandState, events: EventSink | None = None
    ) -> None:
        """Build the island from `state`, which it modifies. Without `events`, nothing is logged."""
        self.state = state
        self.number = state.number
        self.scheme = components.scheme
        self.evaluator = components.problem.create_evaluator()
        self.search_loop = self.scheme.create_search_loop(self.evaluator, seed, self.number)
        self.search_loop.halts_when_solved = StopRules(components).halts_when_solved
        self.search_loop.variation_operator = self.scheme.create_variation_operator()
        self._events = events or EventSink()
        self._to_user_score = components.problem.to_user_score
        self._logged_fitness = components.problem.logged_fitness
        if state.search_state:
            self.search_loop.restore_state(state.search_state)
        for slot, genome in enumerate(state.initial_genomes[: self.search_loop.population.size]):
            self.search_loop.reinitialize_slot(slot, genome)
        state.search_state, state.initial_genomes = None, []

    @property
    def is_running(self) -> bool:
        """Whether the current epoch has evaluations left."""
        search_loop = self.search_loop
        return search_loop.evaluation_count < self.state.epoch_end and not search_loop.is_halted

    @property
    def has_progress(self) -> bool:
        """Whether a new epoch is useful even without a reply from the Ooopse."""
        state = self.state
        return state.last_report_at is None or self.search_loop.evaluation_count > state.epoch_start

    def get_counters(self) -> ProgressCounters:
        """Return the island's current totals and best individual."""
        search_loop = self.search_loop
        return ProgressCounters(
            search_loop.evaluation_count,
            search_loop.failure_count,
            self.state.donors_received,
            search_loop.best_individual.get_individual(0),
        )

    def save_state(self, include_search_state: bool = True) -> IslandState:
        """Return a shallow copy of the state, with current counters."""
        search_loop = self.search_loop
        return replace(
            self.state,
            evaluations=search_loop.evaluation_count,
            failed_evaluations=search_loop.failure_count,
            search_state=search_loop.save_state() if include_search_state else None,
        )

    def advance(self, max_count: int) -> int:
        """Make about `max_count` evaluations of the current epoch, and return the actual number.

        The results do not depend on how an epoch is divided into calls. The number is 0 while the
        evaluator waits for a worker process.
        """
        search_loop, to_user_score = self.search_loop, self._to_user_score
        count = search_loop.advance(max_count, self.state.epoch_end)
        for *ids, found_at, score, operators, solved in _take_all(search_loop.improvements):
            self.state.best_found_at = found_at
            self._log_row("improvements", *ids, found_at, to_user_score(score), operators, solved)
        for individual_id in _take_all(self.evaluator.timed_out_ids):
            self._log_row("timeouts", individual_id)
        for *birth, score, reported_score, operators in _take_all(search_loop.evaluation_log):
            logged_score = score if self._logged_fitness == "score" else reported_score
            self._log_row("births", *birth, to_user_score(logged_score), operators)
        return count

    def begin_epoch(
        self, reply: ReportReply | None, migrations: Sequence[MigrationMessage]
    ) -> list[Message]:
        """End the current epoch, apply the given messages, and return the messages to send."""
        state, search_loop = self.state, self.search_loop
        self._end_epoch()
        state.epoch += 1
        outbox: list[Message] = []
        if reply:
            outbox += self._apply_reply(reply)
        for migration in migrations:
            self._apply_migration(migration)

        evaluations = search_loop.evaluation_count
        length = self.scheme.get_epoch_length(search_loop, evaluations + state.evaluation_offset)
        remaining = 0 if search_loop.is_halted else max(state.evaluation_limit - evaluations, 0)
        state.epoch_start = evaluations
        state.epoch_end = evaluations + min(length, remaining)
        best_score, mean_score = self._compute_best_and_mean()
        if not state.is_awaiting_reply and state.last_report_at != evaluations:
            outbox.append(self._build_report(length, mean_score))

        digest = xxhash.xxh3_64(msgspec.msgpack.encode(outbox), seed=state.digest)
        search_loop.fill_digest(digest)
        state.digest = digest.intdigest()
        self._log_row(
            "epochs",
            evaluations,
            reply is not None,
            self._to_user_score(best_score),
            self._to_user_score(mean_score),
            search_loop.population.compute_diversity(),
            state.digest,
        )
        # Generate the first batch now, so that a saved state is the same whether or not the
        # scheduler has called `advance` yet.
        self.advance(0)
        return outbox

    def _end_epoch(self) -> None:
        """Log the received genes that survived the epoch and, if they are due, operator counts."""
        state, search_loop = self.state, self.search_loop
        if state.new_gene_ids and search_loop.evaluation_count > state.epoch_start:
            for gene_id in dict.fromkeys(_take_all(state.new_gene_ids)):
                if search_loop.contains_gene(gene_id):
                    self._log_row("stays", gene_id)
        if state.epoch >= state.next_operator_log_epoch:
            interval = min(max(state.epoch // 4, 1), MAX_OPERATOR_LOG_INTERVAL)
            state.next_operator_log_epoch += interval
            for row in search_loop.take_operator_counts():
                self._log_row("operators", *row)

    def _apply_reply(self, reply: ReportReply) -> list[MigrationMessage]:
        state = self.state
        state.is_awaiting_reply = False
        state.evaluation_limit = reply.evaluation_limit
        if isinstance(reply, SchemeReply):
            self.scheme.apply_reply_payload(self.search_loop, reply.payload)
        applied = self.scheme.apply_replacements(self.search_loop, reply.selection)
        for _, parent in applied.replacements:
            if parent and parent.island != self.number:
                self._log_arrival(parent.island, 0, PayloadType.PARENT, parent.individual.id)
        return [
            MigrationMessage(
                self.number,
                state.report_count,
                request.target,
                [(donor_id, state.offered_donors[donor_id]) for donor_id in request.donor_ids],
                [state.offered_individuals[index] for index in request.migrant_indices],
            )
            for request in reply.migration_requests
        ]

    def _apply_migration(self, migration: MigrationMessage) -> None:
        donor_type = PayloadType.GENE if self.search_loop.kind.gene_size else PayloadType.GENOME
        for donor_id, donor in migration.donors:
            self.search_loop.receive_donor(donor)
            self._log_arrival(*migration.key, donor_type, donor_id)
        if migration.migrants:
            self.scheme.insert_migrants(self.search_loop, migration.migrants)
        for migrant in migration.migrants:
            self._log_arrival(*migration.key, PayloadType.MIGRANT, migrant.id)
        if migration.source != self.number:
            self.state.donors_received += len(migration.donors) + len(migration.migrants)

    def _log_arrival(
        self, source: int, report_number: int, payload_type: PayloadType, payload_id: int
    ) -> None:
        self._log_row("migrations", source, report_number, payload_type, payload_id)
        # Individuals are inserted at once. Only a gene may or may not enter the population later.
        if payload_type == PayloadType.GENE and not self.search_loop.contains_gene(payload_id):
            self.state.new_gene_ids.append(payload_id)

    def _build_report(self, epoch_length: int, mean_score: float) -> Report:
        state, search_loop = self.state, self.search_loop
        evaluations = search_loop.evaluation_count
        slots = self.scheme.select_reported_indices(search_loop)
        state.offered_individuals = [search_loop.population.get_individual(slot) for slot in slots]
        census = search_loop.take_census(slots) if self.scheme.settings.donors else {}
        # The last item of each entry is the gene itself, which is not sent to the Ooopse.
        state.offered_donors = {gene_id: entry.pop() for gene_id, entry in census.items()}
        best = search_loop.best_individual.get_individual(0)
        includes_best = best.reported_score > state.last_reported_score or best.solved
        state.last_reported_score = best.reported_score
        state.report_count += 1
        state.last_report_at = evaluations
        state.is_awaiting_reply = True
        report = Report(
            island=self.number,
            number=state.report_count,
            evaluations=evaluations,
            evaluation_offset=state.evaluation_offset,
            requested_limit=evaluations + self.scheme.lease_epoch_count * epoch_length,
            is_running=self.is_running,
            mean_score=mean_score,
            individuals=[
                ReportedIndividual(self.number, slot, individual)
                for slot, individual in zip(slots, state.offered_individuals, strict=True)
            ],
            census=census,
            best_individual=best if includes_best else None,
            best_found_at=state.best_found_at,
        )
        payload = self.scheme.create_report_payload(search_loop)
        return report if payload is None else SchemeReport(**asdict(report), payload=payload)

    def _compute_best_and_mean(self) -> tuple[float, float]:
        scores = self.search_loop.population.records[self._logged_fitness].copy()
        scores = scores[scores > -math.inf]
        if not len(scores):
            return -math.inf, -math.inf
        # An exact sum is bit-identical on every CPU.
        return float(scores.max()), math.fsum((scores / len(scores)).data)

    def _log_row(self, table: str, *values: object) -> None:
        self._events.add_row(table, self.number, self.state.epoch, *values)


def _take_all(items: list[T] | None) -> Iterable[T]:
    """Empty a list in place, and return its former items."""
    if not items:
        return ()
    taken = items.copy()
    items.clear()
    return taken
