"""Verifies a job's scores: stored ones before it starts, and the best one before it ends."""

import logging
import math
import socket
import statistics
import time
from pathlib import Path
from typing import Any

from islands import signals
from islands._native.core.evaluator import EvaluationCancelled
from islands.archive.checkpoints import read_champion_genomes
from islands.archive.metadata import Status
from islands.archive.reader import Archive
from islands.errors import InputError
from islands.evaluation.consistency import ConsistencyChecker, Mismatch, Probe, find_difference
from islands.individual import Individual
from islands.loading.components import ExperimentComponents
from islands.problems import Problem
from islands.runtime.coordinator import Coordinator
from islands.runtime.protocol import ProbeRequest, ProbeResult

# A job that ends at a time limit rescores its best individual only if an evaluation is this fast.
MAX_RESCORING_SECONDS = 0.5
# Noise with few values can repeat a score by chance, so a solution is rescored this many times.
SOLUTION_PROBE_COUNT = 3
# A noisy function has changed if its scores shift by this many times their range.
MIN_SHIFT_IN_SPREADS = 10

logger = logging.getLogger("islands")


def read_probes(archive: Archive, problem: Problem[Any], best: Individual | None) -> list[Probe]:
    """Return probes of `best`, and of the first and middle champion since the last rescoring."""
    if not best or best.reported_score == -math.inf:
        return []
    champions, phases = archive.read_table("champions"), archive.metadata.phases
    rescored_at = max((phase.first_checkpoint for phase in phases if phase.rescored), default=0)
    indices = (champions["checkpoint"] > rescored_at).nonzero()[0]
    genomes = read_champion_genomes(archive, problem.kind)
    sign = 1 if problem.maximize else -1
    probes = {best.genome: Probe.from_individual(best)}
    for index in indices[:: len(indices) // 2 or 1][:2].tolist():
        score = sign * float(champions["score"][index])
        probes.setdefault(genomes[index], Probe(genomes[index], [score]))
    return list(probes.values())


class ScoreVerifier:
    """Checks on rank 0 that the user's fitness function gives repeatable scores."""

    def __init__(self, components: ExperimentComponents, deadline: float) -> None:
        """`deadline` is the `time.monotonic()` at which `verify_job` is cancelled."""
        self.components = components
        self.problem = components.problem
        self.deadline = deadline
        self._has_warned = False
        self.checker = ConsistencyChecker(
            self.problem,
            lambda: time.monotonic() >= self.deadline or bool(signals.get_received_signal()),
        )

    def verify_job(
        self,
        coordinator: Coordinator,
        archive: Archive | None,
        best: Individual | None,
        seed: int,
    ) -> None:
        """Raise InputError unless all hosts compute the same scores, and those in `archive`.

        Raises EvaluationCancelled if the job ends before the result is known.
        """
        probes = read_probes(archive, self.problem, best) if archive else []
        genomes = [probe.genome for probe in probes] or self.checker.create_random_genomes(2, seed)
        request = ProbeRequest(genomes, self.deadline - time.monotonic())
        has_other_hosts = coordinator.probe_hosts(self.components, request)
        if archive:
            remedy = "add --rescore to go on from the run's genomes"
            self.verify_stored_scores(archive, probes, remedy)
        if has_other_hosts:
            local_probes = probes or self.checker.compute_probes(request.genomes)
            self._verify_hosts(local_probes, coordinator.collect_probe_results())

    def verify_stored_scores(self, archive: Archive, probes: list[Probe], remedy: str) -> None:
        """Raise InputError, which advises `remedy`, if the probes now get other results."""
        mismatch = self.checker.find_mismatch(probes, [probe.values[0] for probe in probes])
        if not mismatch:
            return
        stored, *current = self._convert_values(mismatch)
        summary = archive.metadata.status.best
        if summary and len(set(summary.repeat_scores)) > 1 and not mismatch.value_index:
            # The function is known to be noisy, so only a shift far beyond its noise is a change.
            stored, spread = summary.score, max(summary.repeat_scores) - min(summary.repeat_scores)
            shift = abs(statistics.median(current) - stored)
            has_changed = shift > MIN_SHIFT_IN_SPREADS * max(spread, max(current) - min(current))
        else:
            has_changed = mismatch.is_repeatable
        if has_changed:
            raise InputError(
                f"the fitness function, or data that it reads, changed since {archive.path} last "
                f"ran: a genome's {_get_value_name(mismatch)} was {stored:.9g}, and is now "
                f"{current[0]:.9g}. Undo the change, or {remedy}."
            )
        self._warn_of_mismatch(mismatch)

    def _verify_hosts(self, local_probes: list[Probe], results: dict[str, ProbeResult]) -> None:
        known_scores = [probe.values[0] for probe in local_probes]
        self.checker.evaluation_count += sum(result.evaluation_count for result in results.values())
        for host, result in results.items():
            for local_probe, probe in zip(local_probes, result.probes, strict=False):
                if self._has_warned or find_difference(local_probe, probe, known_scores) is None:
                    continue
                mismatch = self.checker.find_mismatch([probe], known_scores)
                if mismatch and mismatch.is_repeatable:
                    remote, local, *_ = self._convert_values(mismatch)
                    raise InputError(
                        f"the fitness function gives one genome the {_get_value_name(mismatch)} "
                        f"{local:.9g} on host {socket.gethostname()}, and {remote:.9g} on host "
                        f"{host}. Give every host the same data and libraries."
                    )
                if mismatch:
                    self._warn_of_mismatch(mismatch)

    def _convert_values(self, mismatch: Mismatch) -> list[float]:
        """Return the expected value and the new ones, as the user's function gave them."""
        values = [mismatch.expected_value, *mismatch.values]
        return values if mismatch.value_index else list(map(self.problem.to_user_score, values))

    def _warn_of_mismatch(self, mismatch: Mismatch) -> None:
        if self._has_warned:
            return
        self._has_warned = True
        expected, *values = self._convert_values(mismatch)
        value_name = _get_value_name(mismatch)
        cause = (
            "It, or data that it reads, changed during the job or differs between hosts. "
            "If it is noisy instead, set problem.noisy"
            if mismatch.is_repeatable
            else "It is noisy, or depends on the rest of a batch, so the search keeps its luckiest "
            "draws. Set problem.noisy"
        )
        logger.warning(
            f"The fitness function gave one genome the {value_name} {expected:.6g}, and "
            f"then {', '.join(f'{value:.6g}' for value in values)}. {cause}, and draw random "
            "numbers from the generator that the function is then passed."
        )

    def verify_best(self, status: Status, best: Individual, run_directory: Path) -> None:
        """Rescore the best individual, and correct `status` if its score is not repeated."""
        summary = status.best
        seconds_per_evaluation = status.seconds * status.ranks / max(status.evaluations, 1)
        is_at_time_limit = status.state != "finished" or status.reason == "time"
        if not summary or (is_at_time_limit and seconds_per_evaluation > MAX_RESCORING_SECONDS):
            return
        with Archive(run_directory) as archive:
            probes = read_probes(archive, self.problem, best)
        self.deadline = math.inf
        probe_count = SOLUTION_PROBE_COUNT if best.solved else 1
        try:
            mismatch = self.checker.find_mismatch(
                [Probe.from_individual(best)] * probe_count,
                [probe.values[0] for probe in probes],
            )
        except EvaluationCancelled:
            return
        if mismatch:
            self._warn_of_mismatch(mismatch)
            scores = list(filter(math.isfinite, self._convert_values(mismatch)[1:]))
            if scores and not mismatch.value_index:
                summary.score, summary.repeat_scores = statistics.fmean(scores), scores
            if not mismatch.is_solved:
                _retract_solution(status, "unconfirmed")

    def score_held_out(self, status: Status, best: Individual) -> None:
        """Record the held-out score. Retract a solution that fails the held-out cases."""
        if summary := status.best:
            summary.held_out = self.problem.evaluate_held_out(best.genome)
            is_conclusive = summary.held_out is not None or not signals.get_received_signal()
            if is_conclusive and not self.problem.passes_held_out(best.genome, summary.held_out):
                _retract_solution(status, "overfit")


def _retract_solution(status: Status, reason: str) -> None:
    if status.best and status.best.solved:
        status.best.solved, status.best.retraction = False, reason
        if status.reason == "solved":
            status.reason = reason


def _get_value_name(mismatch: Mismatch) -> str:
    return "error or objective cost" if mismatch.value_index else "score"
