"""The Ooopse: a state machine that ranks all islands' individuals and genes, and grants leases."""

import math
from bisect import bisect_left, bisect_right
from collections import Counter

import msgspec
import xxhash
from msgspec import UNSET, UnsetType, field
from msgspec.structs import asdict

from islands._native.core.random import Random
from islands._native.core.search_loop import ISLAND_LIMIT
from islands.individual import Individual
from islands.model.events import EventSink
from islands.model.gene_pool import GenePool, GenePoolState
from islands.model.interfaces import Components, OoopseExtension
from islands.model.messages import (
    MigrationRequest,
    Report,
    ReportReply,
    SchemeReply,
    SchemeReport,
    SelectionResult,
)
from islands.model.progress import get_sort_key
from islands.model.ranking import GlobalRanking, RankingState
from islands.model.termination import StopRules
from islands.schema import StoredStruct

# The most migration messages that may be pending for one island. It bounds a slow island's inbox.
MAX_PENDING_MIGRATIONS = 16
# Genes and traits are sampled every round at first. The interval grows to this number of rounds.
MAX_SAMPLE_INTERVAL = 32
SAMPLED_GENE_COUNT = 32


class IslandRecord(StoredStruct, array_like=True):
    """What the Ooopse knows of one island.

    Attributes:
        evaluations: The island's evaluation count at its last report.
        evaluation_limit: Its lease.
        mean_score: Its mean score at its last report.
        pending_migrations: (round, source, report number) of each migration message that was
            requested for the island, and not yet announced to it.
    """

    evaluations: int = 0
    evaluation_limit: int = field(default=0, name="allowance")
    mean_score: float = field(default=-math.inf, name="mean")
    pending_migrations: list[tuple[int, int, int]] = field(default_factory=list, name="expected")


class OoopseState(StoredStruct):
    """The stored state of the `Ooopse`. Evaluation counts include the islands that were removed.

    Attributes:
        random_state: The state of the random generator. Empty before its first use.
        island_records: A record for each island of the current phase, by number.
        active_islands: The islands that will report again, in ascending order.
        ranking: The global ranking of individuals.
        gene_pool: The global ranking of genes.
        evaluations: The evaluations reported by all islands.
        granted_evaluations: The sum of all leases.
        best_individual: The best individual reported.
        best_found_at: The value of `evaluations` when it was reported.
        outcome: "solved" or "stagnation" once no more evaluations are granted, and "" before.
        report_count: The number of reports processed.
        round: Incremented by each report whose island number is not above `last_island`.
        last_island: The sender of the last report.
        last_top_genome: The best genome of the last report that had individuals.
        mean_score: The mean of the islands' mean scores.
        next_refresh: The `report_count` at which genes are next ranked and `mean_score` updated.
        next_sample: The `report_count` at which genes and traits are next logged.
        digest: A running hash of all replies.
        scheme_state: The state of the scheme's `OoopseExtension`. Not encoded if there is none.
    """

    random_state: bytes = field(default=b"", name="random")
    island_records: dict[int, IslandRecord] = field(default_factory=dict, name="accounts")
    active_islands: list[int] = field(default_factory=list, name="working")
    ranking: RankingState = field(default_factory=RankingState, name="ledger")
    gene_pool: GenePoolState = field(default_factory=GenePoolState, name="pool")
    evaluations: int = 0
    granted_evaluations: int = field(default=0, name="granted")
    best_individual: Individual | None = field(default=None, name="champion")
    best_found_at: int = field(default=0, name="champion_at")
    outcome: str = ""
    report_count: int = field(default=0, name="reports")
    round: int = 0
    last_island: int = -1
    last_top_genome: bytes = field(default=b"", name="last_leader")
    mean_score: float = field(default=-math.inf, name="mean")
    next_refresh: int = 0
    next_sample: int = 0
    digest: int = 0
    scheme_state: bytes | UnsetType = UNSET


class Ooopse:
    """Replies to the islands' reports. Its results depend only on the order of the reports."""

    def __init__(
        self, components: Components, seed: int, state: OoopseState, events: EventSink | None = None
    ) -> None:
        """Build the Ooopse from `state`, which it modifies. Without `events`, nothing is logged."""
        self.state = state
        self._components = components
        self._scheme = components.scheme
        self._stop_rules = StopRules(components)
        self._events = events or EventSink()
        # The random streams below ISLAND_LIMIT belong to the islands.
        self._random = Random(seed, ISLAND_LIMIT)
        if state.random_state:
            self._random.state = state.random_state
        self.ranking = GlobalRanking(state.ranking, self._random, state.active_islands)
        self.gene_pool = GenePool(state.gene_pool, self._scheme.settings.gene_fitness)
        self._extension = self._scheme.create_ooopse_extension(state.scheme_state or None)

    def save_state(self) -> OoopseState:
        """Update the state and return it. It is not a copy."""
        self.state.random_state = self._random.state
        if self._extension:
            self.state.scheme_state = self._extension.save_state()
        return self.state

    def get_next_island(self) -> int | None:
        """Return the active island that follows the last reporter in round-robin order."""
        islands = self.state.active_islands
        if not islands:
            return None
        return islands[bisect_right(islands, self.state.last_island) % len(islands)]

    def process_report(self, report: Report) -> ReportReply | None:
        """Return the reply to a report, or None if its island has finished."""
        state = self.state
        self._count_report(report)
        self.update_best(report.best_individual, report.island, report.best_found_at)
        if outcome := self._stop_rules.find_outcome(
            state.best_individual, state.best_found_at, state.evaluations
        ):
            state.outcome = outcome
        self.gene_pool.update_census(report.island, report.census)
        selection = self._scheme.select_replacements(report, self.ranking)
        state.ranking.random_individual_count += sum(
            parent is None for _, parent in selection.replacements
        )
        if state.report_count >= state.next_refresh:
            self._refresh_statistics()
        reply = self._build_reply(report, selection)
        if self._extension and isinstance(report, SchemeReport):
            payload = self._run_extension(self._extension, report)
            reply = reply and SchemeReply(**asdict(reply), payload=payload)
        self._log_report(report, reply)
        return reply

    def update_best(self, candidate: Individual | None, island: int, found_at: int) -> None:
        """Make `candidate` the run's best individual if it is better, and log it.

        Args:
            candidate: An island's best individual.
            island: The number of that island.
            found_at: The island's evaluation count when it found `candidate`.
        """
        state = self.state
        if candidate and get_sort_key(candidate) > get_sort_key(state.best_individual):
            state.best_individual, state.best_found_at = candidate, state.evaluations
            self._events.add_row(
                "champions",
                island,
                candidate.id,
                state.evaluations,
                found_at,
                self._components.problem.to_user_score(candidate.reported_score),
                candidate.solved,
                len(candidate.genome),
            )
            self._events.add_bytes("champion_genomes", candidate.genome)

    def _count_report(self, report: Report) -> None:
        state, record = self.state, self.state.island_records[report.island]
        state.report_count += 1
        state.round += report.island <= state.last_island
        state.last_island = report.island
        state.evaluations += report.evaluations - record.evaluations
        record.evaluations, record.mean_score = report.evaluations, report.mean_score

    def _refresh_statistics(self) -> None:
        """The cost is proportional to the island count, and so is the interval between calls."""
        state, records = self.state, self.state.island_records.values()
        state.next_refresh = state.report_count + len(records) // 4
        self.gene_pool.rank_genes()
        means = [record.mean_score for record in records if record.mean_score > -math.inf]
        state.mean_score = math.fsum(mean / len(means) for mean in means) if means else -math.inf

    def _build_reply(self, report: Report, selection: SelectionResult) -> ReportReply | None:
        state, record = self.state, self.state.island_records[report.island]
        limit = 0 if state.outcome else self._extend_lease(record, report.requested_limit)
        if limit <= report.evaluations and not report.is_running:
            del state.active_islands[bisect_left(state.active_islands, report.island)]
            return None
        # Migrations requested in this round may not have been sent yet. They are announced later,
        # so that a reproducible run does not wait for them.
        expected_migrations = [
            (source, report_number)
            for request_round, source, report_number in record.pending_migrations
            if request_round < state.round
        ]
        del record.pending_migrations[: len(expected_migrations)]
        requests = self._request_migrations(report)
        return ReportReply(report.island, limit, selection, requests, expected_migrations)

    def _extend_lease(self, record: IslandRecord, requested_limit: int) -> int:
        state = self.state
        grant = self._stop_rules.compute_grant(
            requested_limit - record.evaluation_limit,
            state.granted_evaluations,
            len(state.active_islands),
            self._scheme.batch_size,
        )
        record.evaluation_limit += grant
        state.granted_evaluations += grant
        return record.evaluation_limit

    def _request_migrations(self, report: Report) -> list[MigrationRequest]:
        state, scheme, source = self.state, self._scheme, report.island
        routes = scheme.route_migrants(report, self.ranking) if report.individuals else {}
        requests = {
            target: MigrationRequest(target, [], indices)
            for target, indices in routes.items()
            if indices
        }
        for donor_id in self.gene_pool.sample_donors(source, scheme.settings.donors, self._random):
            target = scheme.select_donor_target(source, self.ranking)
            requests.setdefault(target, MigrationRequest(target, [], [])).donor_ids.append(donor_id)
        accepted_requests = []
        for target, request in requests.items():
            pending_migrations = state.island_records[target].pending_migrations
            if len(pending_migrations) < MAX_PENDING_MIGRATIONS:
                pending_migrations.append((state.round, source, report.number))
                accepted_requests.append(request)
        return accepted_requests

    def _run_extension(self, extension: OoopseExtension, report: SchemeReport) -> bytes:
        """Pass a report's payload to the scheme, log its rows, and return the reply's payload."""
        state = self.state
        payload = extension.answer_report(
            report.island, state.evaluations, report.payload, self._random
        )
        for table, row in extension.take_rows():
            self._events.add_row(table, *row)
            # A replay verifies a scheme's rows through the digest.
            state.digest = xxhash.xxh3_64_intdigest(msgspec.msgpack.encode(row), seed=state.digest)
        return payload

    def _log_report(self, report: Report, reply: ReportReply | None) -> None:
        state, to_user_score = self.state, self._components.problem.to_user_score
        data = msgspec.msgpack.encode((report.island, state.evaluations, self._random.state, reply))
        state.digest = xxhash.xxh3_64_intdigest(data, seed=state.digest)
        best = state.best_individual
        self._events.add_row(
            "history",
            report.island,
            report.number,
            state.evaluations,
            to_user_score(best.reported_score if best else -math.inf),
            to_user_score(state.mean_score),
            self._sample_diversity(report),
            self._scheme.get_parent_count(self.ranking),
            state.ranking.random_individual_count,
            state.digest,
        )
        if state.report_count >= state.next_sample or not state.active_islands:
            island_count = len(state.island_records)
            interval = min(state.report_count // 8, MAX_SAMPLE_INTERVAL * island_count)
            state.next_sample = state.report_count + max(interval, island_count)
            self._log_genes_and_traits()

    def _sample_diversity(self, report: Report) -> float:
        """Return the distance between the best genomes of this report and the last, or NaN.

        Its mean over many reports estimates the diversity between islands.
        """
        if not report.individuals:
            return math.nan
        top = max(report.individuals, key=lambda reported: reported.individual.score).individual
        previous_genome, self.state.last_top_genome = self.state.last_top_genome, top.genome
        if not previous_genome or len(self.state.island_records) == 1:
            return math.nan
        return self._components.kind.native.compare_genomes(previous_genome, top.genome)

    def _log_genes_and_traits(self) -> None:
        evaluations, kind = self.state.evaluations, self._components.kind
        if kind.native.gene_size:
            for fitness, carrier_count, gene_id in self.gene_pool.get_fittest(SAMPLED_GENE_COUNT):
                self._events.add_row("genes", evaluations, gene_id, fitness, carrier_count)
        trait_counts = Counter(
            trait
            for entry in self.ranking.iter_entries()
            for trait in kind.get_traits(entry.reported.individual.genome).items()
        )
        for (trait, value), count in sorted(trait_counts.items()):
            self._events.add_row("traits", evaluations, trait, value, count / len(self.ranking))
