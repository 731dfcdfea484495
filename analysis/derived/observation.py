"""Replays a run in this process to record what the archive omits: populations and gene parents."""

import logging
import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from islands._native.core.search_loop import ISLAND_LIMIT
from islands.analysis.derived.populations import IslandSample, PopulationSample, sample_island
from islands.analysis.run import Run
from islands.archive.reader import Archive
from islands.archive.tables import RecordArray
from islands.errors import IslandsError
from islands.log_replay.observers import ReplayObserver
from islands.log_replay.runner import Replay
from islands.model.checkpoint import Checkpoint
from islands.model.island import Island

logger = logging.getLogger(__name__)

# "Compute time" here is the column `breeding` of `ranks`, summed over all ranks.
# This much compute time at the start of a run is replayed for its population samples.
PREFIX_SECONDS = 2.0
# A longer replay logs a warning first.
MAX_SILENT_SECONDS = 10.0
# The assumed upper bound on the difference between the clocks of two ranks.
CLOCK_SKEW_SECONDS = 0.5
LOGARITHMIC_SAMPLE_COUNT, LINEAR_SAMPLE_COUNT = 40, 24


@dataclass
class Observation:
    """The data that a replay recorded."""

    samples: list[PopulationSample] = field(default_factory=list)
    # Maps a gene's id to its parent's id, or to 0 if it has no parent.
    gene_parents: dict[int, int] = field(default_factory=dict)
    # Why the replay failed or differed from the log. If set, the other fields are empty.
    error: str | None = None


class SamplePoint(NamedTuple):
    """The point at `fraction` of each island's evaluations in the interval before `checkpoint`."""

    checkpoint: int
    fraction: float


def observe_run(run: Run) -> Observation:
    """Replay as much of the run as `run.replay_limit_seconds` allows, if it can be replayed."""
    points = _choose_sample_points(run) if run.can_replay else []
    if not points:
        return Observation()
    observer = _PopulationObserver(run.archive, points)
    try:
        error = Replay(run.archive, trust_code=run.trust_code, observer=observer).run().difference
    except IslandsError as exception:
        error = str(exception).splitlines()[-1]
    return Observation(error=error) if error else observer.observation


def estimate_replay_seconds(run: Run) -> float:
    """Return the expected duration of a full replay, which is the run's compute time."""
    return float(_accumulate_compute_seconds(run)[-1])


def _accumulate_compute_seconds(run: Run) -> RecordArray:
    """Return the compute time up to each checkpoint."""
    ranks, checkpoint_count = run.archive.read_table("ranks"), run.archive.last_checkpoint + 1
    return np.bincount(ranks["checkpoint"], ranks["breeding"], checkpoint_count).cumsum()


def _choose_evaluation_count(run: Run) -> float:
    """Return the number of evaluations to replay: up to the champion's birth, if that is useful."""
    totals = run.archive.read_table("checkpoints")["evaluations"]
    compute_seconds, limit = _accumulate_compute_seconds(run), run.replay_limit_seconds
    seconds = limit if limit == math.inf else min(limit, PREFIX_SECONDS)
    if run.has_gene_ancestry and len(run.lineage):
        required = np.interp(_locate_champion(run), totals, compute_seconds)
        seconds = max(seconds, required) if required <= limit else seconds
    seconds = min(seconds, compute_seconds[-1])
    if seconds > MAX_SILENT_SECONDS:
        logger.warning("Replaying the run, for about %.0f s.", seconds)
    if seconds == compute_seconds[-1]:
        return totals[-1]
    return math.ceil(np.interp(seconds, compute_seconds, totals))


def _locate_champion(run: Run) -> float:
    """Return the run's evaluation count at the `SamplePoint` of the champion's birth."""
    champion, marks = run.lineage.iloc[-1], run.archive.read_table("marks")
    marks = marks[marks["island"] == champion["island"]]
    totals = run.archive.read_table("checkpoints")["evaluations"][marks["checkpoint"]]
    return float(np.interp(champion["evaluations"], marks["evaluations"], totals))


def _choose_sample_points(run: Run) -> list[SamplePoint]:
    """Return points from the evaluation of the initial population to the end of the replay."""
    first_phase = run.metadata.phases[0]
    start = first_phase.island_count * first_phase.experiment["search"]["population"]
    if (end := _choose_evaluation_count(run)) < start:
        return []
    counts = np.union1d(
        np.geomspace(start, end, LOGARITHMIC_SAMPLE_COUNT).round(),
        np.linspace(start, end, LINEAR_SAMPLE_COUNT).round(),
    ).clip(max=end)
    totals = run.archive.read_table("checkpoints")["evaluations"]
    checkpoints = np.searchsorted(totals, counts)
    previous_totals = totals[checkpoints - 1]
    fractions = (counts - previous_totals) / (totals[checkpoints] - previous_totals)
    return list(map(SamplePoint, checkpoints.tolist(), fractions.tolist()))


class _PopulationObserver(ReplayObserver):
    """Samples the populations at `points`, records gene parents, and ends at the last point."""

    def __init__(self, archive: Archive, points: Sequence[SamplePoint]) -> None:
        self.observation = Observation()
        self._archive = archive
        self._points = points
        # The rest describes the current log interval. Dictionaries are keyed by island number.
        self._is_last_interval = False
        self._removed_island_evaluations = 0
        self._initial_genomes: dict[int, list[bytes]] = {}
        # The evaluation counts at which samples are still due, in ascending order.
        self._due_counts: dict[int, deque[int]] = {}
        self._samples: dict[int, list[IslandSample]] = {}

    @property
    def is_finished(self) -> bool:
        return self._is_last_interval and not any(self._due_counts.values())

    def on_interval_start(self, checkpoint: int, state: Checkpoint) -> None:
        marks = self._archive.read_commit_rows("marks", checkpoint)
        end_counts = dict(marks[["island", "evaluations"]].tolist())
        fractions = [point.fraction for point in self._points if point.checkpoint == checkpoint]
        self._is_last_interval = checkpoint == self._points[-1].checkpoint
        self._removed_island_evaluations = state.removed_counters.evaluations
        self._initial_genomes = {island.number: island.initial_genomes for island in state.islands}
        self._samples = {island.number: [] for island in state.islands}
        self._due_counts = {}
        for island in state.islands:
            start, end = island.evaluations, end_counts[island.number]
            counts = (round(start + fraction * (end - start)) for fraction in fractions)
            self._due_counts[island.number] = deque(counts)

    def get_log_end_seconds(self, checkpoint: int) -> float:
        """Return a time by which every island has passed its last sample."""
        if not self._is_last_interval:
            return math.inf
        numbers = list(self._due_counts)
        last_counts, seconds = np.full((2, ISLAND_LIMIT), math.inf)
        last_counts[numbers] = [counts[-1] for counts in self._due_counts.values()]
        for block in self._archive.iter_blocks("epochs"):
            is_later = block["evaluations"] > last_counts[block["island"]]
            epochs = block[is_later & (block["checkpoint"] == checkpoint)]
            np.minimum.at(seconds, epochs["island"], epochs["seconds"])
            if block["checkpoint"][-1] > checkpoint:
                break
        return seconds[numbers].max() + CLOCK_SKEW_SECONDS

    def on_islands_created(self, islands: Sequence[Island]) -> None:
        for island in islands:
            self._link_initial_genes(island)
            self._take_due_samples(island)

    def before_advance(self, island: Island, max_count: int) -> int:
        search_loop = island.search_loop
        if due_counts := self._due_counts[island.number]:
            max_count = min(max_count, max(due_counts[0] - search_loop.evaluation_count, 1))
        if search_loop.kind.gene_size:
            # A gene stores only its nearest ancestors, so they are recorded after every batch.
            search_loop.population.record_gene_parents(self.observation.gene_parents)
            max_count = min(max_count, island.scheme.batch_size)
        return max_count

    def after_advance(self, island: Island) -> None:
        search_loop = island.search_loop
        if search_loop.kind.gene_size:
            # Selection may have excluded the best individual from the population.
            for population in (search_loop.population, search_loop.best_individual):
                population.record_gene_parents(self.observation.gene_parents)
        self._take_due_samples(island)

    def on_interval_end(self, checkpoint: int) -> None:
        phase_index = self._archive.metadata.get_phase_index(checkpoint)
        samples_by_island = (self._samples[number] for number in sorted(self._samples))
        for islands in zip(*samples_by_island, strict=False):
            total = self._removed_island_evaluations + sum(island.evaluations for island in islands)
            self.observation.samples.append(PopulationSample(total, phase_index, islands))

    def _link_initial_genes(self, island: Island) -> None:
        """Record the originals as parents of the genes that a new island copied with new ids."""
        kind, population = island.search_loop.kind, island.search_loop.population
        gene_parents = self.observation.gene_parents
        for slot, genome in enumerate(self._initial_genomes[island.number][: population.size]):
            copy_ids = kind.get_gene_ids(population.get_genome_bytes(slot))
            for copy_id, original_id in zip(copy_ids, kind.get_gene_ids(genome), strict=True):
                if original_id in gene_parents:
                    gene_parents[copy_id] = original_id

    def _take_due_samples(self, island: Island) -> None:
        due_counts, population = self._due_counts[island.number], island.search_loop.population
        evaluation_count = island.search_loop.evaluation_count
        while due_counts and due_counts[0] <= evaluation_count:
            due_counts.popleft()
            individuals = [population.get_individual(slot) for slot in range(population.size)]
            sample = sample_island(evaluation_count, individuals, len(self._samples))
            self._samples[island.number].append(sample)
