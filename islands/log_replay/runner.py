"""Replays a stored run from checkpoint to checkpoint."""

import contextlib
import math
from dataclasses import dataclass

import numpy as np
from msgspec import Struct

from islands.archive.checkpoints import read_checkpoint
from islands.archive.reader import Archive
from islands.archive.tables import ISLAND_TABLES, OOOPSE_TABLES, TABLE_DTYPES, RecordArray
from islands.errors import InputError
from islands.genomes import KINDS
from islands.individual import Individual
from islands.loading.components import ExperimentComponents
from islands.loading.stored import load_runnable_experiment
from islands.log_replay.executor import IntervalExecutor, LocalExecutor, LogInterval
from islands.log_replay.observers import ReplayObserver
from islands.model.checkpoint import Checkpoint, compute_digest
from islands.model.transition import PhaseTransition
from islands.schemes import SCHEMES


class ReplayResult(Struct):
    """The result of a replay.

    Attributes:
        verified: Whether everything that was recomputed equals the log.
        digest: The digest of the state reached, in hexadecimal.
        evaluations: The run's evaluation count in that state.
        difference: A description of the first difference, if there is one.
    """

    verified: bool
    digest: str
    evaluations: int
    difference: str | None = None


@dataclass
class Replay:
    """Recomputes a run, and compares each row and checkpoint digest with the archive.

    Attributes:
        archive: The run. It is not modified.
        first_checkpoint: The stored checkpoint to start from.
        until_epoch: If set, each island stops when it has begun this epoch.
        trust_code: Whether to run Python source that is stored in the archive.
        observer: Receives the regenerated rows, and can inspect the islands.
    """

    archive: Archive
    first_checkpoint: int = 0
    until_epoch: int | None = None
    trust_code: bool = False
    observer: ReplayObserver | None = None

    def run(self, executor: IntervalExecutor | None = None) -> ReplayResult:
        """Run the replay, in this process unless an `executor` is given.

        Raises:
            InputError: If the range is invalid, or this release cannot recompute the run.
            IslandsError: If a signal interrupts the replay.
        """
        self._validate_range()
        archive, first = self.archive, self.first_checkpoint
        phase_starts = {phase.first_checkpoint for phase in archive.metadata.phases}
        with contextlib.ExitStack() as open_problem:
            components = self._load_components(first)
            open_problem.callback(components.problem.close)
            state = read_checkpoint(archive, first, kind=components.kind) if first else Checkpoint()
            # Checkpoint 0 is recomputed too, from the empty state.
            for checkpoint in range(first + 1 if first else 0, archive.last_checkpoint + 1):
                is_partial, difference = False, None
                if checkpoint == 0:
                    self._begin_phase(state, checkpoint, components, None)
                elif checkpoint in phase_starts:
                    open_problem.close()
                    previous, components = components, self._load_components(checkpoint)
                    open_problem.callback(components.problem.close)
                    self._begin_phase(state, checkpoint, components, previous)
                else:
                    state, is_partial, difference = self._run_interval(
                        executor or LocalExecutor(), state, checkpoint, components
                    )
                if not (is_partial or difference):
                    difference = self._compare_state(state, checkpoint)
                if difference:
                    return _build_result(state, self._add_cause(difference, checkpoint, components))
                if is_partial:
                    return _build_result(state)
        return _build_result(state, None if first else self._verify_checksums())

    def _validate_range(self) -> None:
        stored_checkpoints = self.archive.list_checkpoints()
        if self.first_checkpoint not in stored_checkpoints:
            raise InputError(
                f"checkpoint {self.first_checkpoint} is not kept. Start from one of: "
                f"{', '.join(map(str, stored_checkpoints))}"
            )
        if self.until_epoch is not None and self.until_epoch < 0:
            raise InputError(f"the last epoch must be 0 or more, not {self.until_epoch}")

    def _load_components(self, checkpoint: int) -> ExperimentComponents:
        metadata = self.archive.metadata
        phase = metadata.phases[metadata.get_phase_index(checkpoint)]
        experiment = load_runnable_experiment(self.archive, phase, self.trust_code)
        components = ExperimentComponents(experiment)
        if version_changes := components.describe_version_changes(phase.component_versions):
            raise InputError(
                f"checkpoints from {phase.first_checkpoint} on were computed by Islands "
                f"{phase.package_versions['islands']}, and this release has changed "
                f"{version_changes}. Replay them with that release."
            )
        components.run_startup_checks()
        return components

    def _begin_phase(
        self,
        state: Checkpoint,
        checkpoint: int,
        components: ExperimentComponents,
        previous_components: ExperimentComponents | None,
    ) -> None:
        metadata = self.archive.metadata
        phase = metadata.phases[metadata.get_phase_index(checkpoint)]
        PhaseTransition(state, components, metadata.seed).apply(
            previous_components, phase.island_count, phase.rescored, phase.departed_islands
        )

    def _run_interval(
        self,
        executor: IntervalExecutor,
        state: Checkpoint,
        checkpoint: int,
        components: ExperimentComponents,
    ) -> tuple[Checkpoint, bool, str | None]:
        """Return the state reached, whether it stopped early on request, and any difference."""
        observer = self.observer or ReplayObserver()
        marks = self.archive.read_commit_rows("marks", checkpoint)
        until_epoch = self.until_epoch
        if until_epoch is not None and marks["epoch"].max() < until_epoch:
            until_epoch = None
        observer.on_interval_start(checkpoint, state)
        end_seconds = observer.get_log_end_seconds(checkpoint)
        rows = {
            table: self._read_log(table, checkpoint, end_seconds)
            for table in (*ISLAND_TABLES, *OOOPSE_TABLES)
        }
        interval = LogInterval(
            checkpoint=checkpoint,
            components=components,
            seed=self.archive.metadata.seed,
            start_state=state,
            rows=rows | {"marks": marks},
            until_epoch=until_epoch,
            logs_births=observer.needs_births(checkpoint),
        )
        state, mismatches = executor.run_interval(interval, observer)
        observer.on_interval_end(checkpoint)

        is_partial = until_epoch is not None or end_seconds < math.inf or observer.is_finished
        if is_partial:
            mismatches = [mismatch for mismatch in mismatches if not mismatch.is_unreached]
        if mismatch := min(mismatches, default=None):
            return state, is_partial, f"{mismatch.location}: {mismatch.description}"
        if not is_partial:
            state.mark_islands_lost(set(marks["island"][marks["lost"] != 0].tolist()))
        return state, is_partial, None

    def _read_log(self, table: str, checkpoint: int, end_seconds: float) -> RecordArray:
        """Return the rows that a checkpoint committed, up to the run time `end_seconds`."""
        if end_seconds == math.inf:
            return self.archive.read_commit_rows(table, checkpoint)
        blocks = [np.empty(0, TABLE_DTYPES[table])]
        for block in self.archive.iter_blocks(table):
            blocks.append(
                block[(block["checkpoint"] == checkpoint) & (block["seconds"] <= end_seconds)]
            )
            if block["checkpoint"][-1] > checkpoint:
                break
        return np.concatenate(blocks)

    def _compare_state(self, state: Checkpoint, checkpoint: int) -> str | None:
        """Describe how `state` differs from a checkpoint, as precisely as the archive allows."""
        archive = self.archive
        # Encoding also sorts the islands into the order of their rows.
        digest = compute_digest(state.encode())
        marks = archive.read_commit_rows("marks", checkpoint)[["island", "epoch", "evaluations"]]
        for island, mark in zip(state.islands, marks.tolist(), strict=False):
            if (island.number, island.epoch, island.evaluations) != mark:
                return (
                    f"island {island.number}, epoch {island.epoch}: checkpoint {checkpoint} has it "
                    f"at epoch {mark[1]} after {mark[2]:,} evaluations, not {island.evaluations:,}"
                )
        if archive.read_commit_rows("checkpoints", checkpoint)["digest"].tolist() == [digest]:
            return None
        if checkpoint in archive.list_checkpoints():
            stored_islands = read_checkpoint(archive, checkpoint).islands
            for island, stored_island in zip(state.islands, stored_islands, strict=False):
                if island != stored_island:
                    return (
                        f"island {island.number}, epoch {island.epoch}: its state differs from "
                        f"checkpoint {checkpoint}"
                    )
        return f"the state differs from the digest of checkpoint {checkpoint}"

    def _add_cause(self, difference: str, checkpoint: int, components: ExperimentComponents) -> str:
        """Append the cause that the problem finds in the phase's next stored individuals.

        A genome kind or a scheme that is a plug-in is named as another possible cause.
        """
        get_phase_index = self.archive.metadata.get_phase_index
        individuals: list[Individual] = []
        for number in self.archive.list_checkpoints():
            if number >= checkpoint and get_phase_index(number) == get_phase_index(checkpoint):
                stored = read_checkpoint(self.archive, number, kind=components.kind)
                for search_state in stored.get_search_states():
                    individuals += [search_state.best_individual, *search_state.population]
                break
        cause = components.problem.explain_mismatch(individuals)
        plugins = [
            f"the {registry.noun} {name!r}"
            for registry, name in ((KINDS, components.kind.name), (SCHEMES, components.scheme.name))
            if not registry.is_builtin(name)
        ]
        if plugins:
            cause = (
                f"{cause} Check {' and '.join(plugins)}: a plug-in must draw random numbers only "
                "from its `rng`, and keep no state in `self`."
            ).lstrip()
        return f"{difference}. {cause}" if cause else difference

    def _verify_checksums(self) -> str | None:
        """Read every table, to detect corruption of what a replay does not recompute."""
        try:
            for table in self.archive.table_dtypes:
                for _ in self.archive.iter_blocks(table):
                    pass
        except InputError as error:
            return str(error)
        return None


def _build_result(state: Checkpoint, difference: str | None = None) -> ReplayResult:
    digest = f"{compute_digest(state.encode()):016x}"
    return ReplayResult(difference is None, digest, state.get_counters().evaluations, difference)
