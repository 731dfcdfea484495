"""The outcome of a run, and the metrics of a group of replicate runs."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np

from islands.analysis.compare.statistics import FloatArray, Trials
from islands.analysis.run import find_last_rescoring
from islands.archive.metadata import BestSummary, ConfigSections, Phase, RunMetadata, Status
from islands.archive.reader import Archive
from islands.archive.tables import RecordArray
from islands.config.filenames import rename_files
from islands.study.record import ConditionRecord

Count = TypeVar("Count", int, FloatArray)


class Progress(NamedTuple):
    """Scores that were the best of some island, in ascending order of the run's evaluations."""

    evaluations: RecordArray
    scores: RecordArray


@dataclass
class Outcome:
    """The result of one run.

    Attributes:
        evaluations: The evaluations of all islands until the first solution, or else so far.
        seconds: The time until the first solution, or else so far.
        is_unfinished: Whether the run is expected to continue.
    """

    path: Path
    metadata: RunMetadata
    status: Status
    evaluations: int
    seconds: float
    progress: Progress
    is_unfinished: bool

    @property
    def phase(self) -> Phase:
        """The last phase."""
        return self.metadata.phases[-1]

    @property
    def has_failed(self) -> bool:
        """Whether an error ended the run, or every evaluation failed."""
        return self.status.state == "failed" or not (self.is_unfinished or self.status.best)

    @property
    def state(self) -> str:
        return "failed" if self.has_failed else self.status.state

    @property
    def best(self) -> BestSummary | None:
        """The best individual, or None if the run has failed."""
        return None if self.has_failed else self.status.best

    @property
    def is_solved(self) -> bool:
        return bool(self.best and self.best.solved)

    @property
    def is_truncated(self) -> bool:
        """Whether something external to the search ended it, such as a time limit or a request."""
        is_complete = self.status.state == "finished" and self.status.reason != "time"
        return not (self.has_failed or is_complete)

    @property
    def has_skipped_held_out(self) -> bool:
        """Whether a signal ended the run before its held-out score was measured."""
        best = self.best
        return bool(best and best.held_out is None and self.status.reason.startswith("SIG"))


def read_outcome(archive: Archive, is_in_study: bool) -> Outcome:
    """Return the outcome of a run. A stopped run is unfinished only if it belongs to a study."""
    metadata, status = archive.metadata, archive.get_status(wait=False)
    first_checkpoint = find_last_rescoring(metadata)
    champions = archive.read_table("champions")
    champions = champions[champions["checkpoint"] >= first_checkpoint]
    solutions = champions[champions["solved"] > 0]
    evaluations, seconds = status.evaluations, status.seconds
    # The status takes precedence, because it retracts a solution that fails held-out cases or
    # does not repeat its score.
    is_solved = status.state != "failed" and bool(status.best and status.best.solved)
    if is_solved and len(solutions):
        evaluations, seconds = int(solutions["evaluations"][0]), float(solutions["seconds"][0])
    progress = Progress(champions["evaluations"], champions["score"])
    has_fixed_island_count = len({phase.island_count for phase in metadata.phases}) == 1
    if metadata.reproducible and not first_checkpoint and has_fixed_island_count:
        improvements = archive.read_table("improvements")
        improvements = improvements[np.argsort(improvements["evaluations"], kind="stable")]
        island_counts = improvements["evaluations"]
        progress = Progress(_convert_to_totals(archive, island_counts), improvements["score"])
        solved_at = [*island_counts[improvements["solved"] > 0], *solutions["island_evaluations"]]
        if is_solved and solved_at:
            evaluations = int(_convert_to_totals(archive, np.array(min(solved_at))))
    if status.state == "failed":
        progress = Progress(progress.evaluations[:0], progress.scores[:0])
    is_final = status.state == "finished" or (status.state == "stopped" and not is_in_study)
    # A remaining manifest means that the job was killed before it had assessed the champion.
    has_ended = status.state == "failed" or (is_final and not archive.manifest)
    return Outcome(archive.path, metadata, status, evaluations, seconds, progress, not has_ended)


def _convert_to_totals(archive: Archive, island_counts: RecordArray) -> RecordArray:
    """Convert evaluation counts of one island to totals over all islands of a reproducible run.

    Its islands advance in lockstep, until each reaches its final count. The Ooopse's own total is
    biased, because it processes each epoch's reports in the order of the island numbers.
    """
    marks = archive.read_table("marks")
    final_counts = np.sort(marks["evaluations"][marks["checkpoint"] == archive.last_checkpoint])
    ended_count = np.searchsorted(final_counts, island_counts)
    ended_total = np.concatenate([[0], np.cumsum(final_counts)])[ended_count]
    return ended_total + island_counts * (len(final_counts) - ended_count)


# The metrics that measure the cost of a success, with the function that gives a run's cost.
COST_METRICS: dict[str, Callable[[Outcome], float]] = {
    "evaluations": lambda run: run.evaluations,
    "per-island": lambda run: run.evaluations / run.phase.island_count,
    "seconds": lambda run: run.seconds,
}
SCORE_METRICS = ("score", "held-out")


class MissingRun(NamedTuple):
    """A run that a study lists, but that is not in its directory."""

    path: Path
    seed: int


@dataclass(eq=False)
class Group:
    """Replicates: runs that differ only in their seed.

    Attributes:
        origin_name: The name of the study or directory that contains the group.
        record: What the runs compute. None for a condition of release 0.2 that has no run.
        has_held_out: Whether the problem has held-out cases. If so, a run without a held-out
            score has failed them.
    """

    name: str
    origin_name: str = ""
    record: ConditionRecord | None = None
    maximize: bool = True
    has_held_out: bool = False
    outcomes: list[Outcome] = field(default_factory=list)
    missing: list[MissingRun] = field(default_factory=list)

    @property
    def phase(self) -> Phase:
        """The last phase of the first run, whose settings apply to the whole group."""
        return self.outcomes[0].phase

    @property
    def island_count(self) -> int:
        return self.phase.island_count

    @property
    def population_size(self) -> int:
        """The number of individuals on all islands."""
        return self.island_count * self.phase.experiment["search"]["population"]

    @property
    def expected_run_count(self) -> int:
        """The number of runs, including missing ones."""
        return len(self.outcomes) + len(self.missing)

    @property
    def problem_settings(self) -> ConfigSections:
        """The `problem` section, with content digests in place of file names."""
        return {"problem": rename_files(self.phase.experiment["problem"], self.phase.files)}

    def get_budget(self, metric: str = "evaluations") -> float:
        """Return a run's evaluation limit, per island if `metric` is "per-island", or infinity."""
        budget = self.phase.experiment["stop"].get("evaluations", math.inf)
        return budget / self.island_count if metric == "per-island" else budget

    def get_trials(self, metric: str = "evaluations") -> Trials:
        """Return each run's cost. A failed run is charged in full, however early it ended."""
        flags = [(run.is_solved, run.has_failed, run.is_unfinished) for run in self.outcomes]
        solved, failed, unfinished = np.array(flags).T
        costs = np.array([COST_METRICS[metric](run) for run in self.outcomes], float)
        budget = math.inf if metric == "seconds" else self.get_budget(metric)
        failure_cost = budget if math.isfinite(budget) else costs.max()
        return Trials(np.where(failed, failure_cost, costs), solved, unfinished & ~solved)

    def get_generation_trials(self) -> Trials:
        """Return each run's cost as a generation number, by `to_generation`."""
        trials = self.get_trials()
        return trials._replace(costs=self.to_generation(trials.costs))

    def to_generation(self, evaluations: Count) -> Count:
        """Return the generation, from 0, of an evaluation. Each has `population_size` of them."""
        return (evaluations - 1) // self.population_size

    def get_scores(self, metric: str = "score") -> FloatArray:
        """Return the scores of the runs that have ended. A failure is infinitely bad."""
        runs = [run for run in self.outcomes if not run.is_unfinished]
        if metric == "held-out":
            runs = [run for run in runs if self.has_held_out and not run.has_skipped_held_out]
            scores = np.array([run.best and run.best.held_out for run in runs], float)
        else:
            scores = np.array([run.best and run.best.score for run in runs], float)
        return np.where(np.isnan(scores), -math.inf if self.maximize else math.inf, scores)
