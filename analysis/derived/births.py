"""Recovers every evaluation in a window of a run by replay, since the archive stores none."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from islands._native.core.search_loop import ISLAND_LIMIT
from islands.analysis.derived.dataframes import decode_operator_masks
from islands.analysis.run import Run
from islands.archive.reader import Archive
from islands.archive.tables import BIRTHS_DTYPE, RecordArray, RowsByTable
from islands.config.durations import parse_duration
from islands.errors import InputError, IslandsError
from islands.log_replay.executor import IntervalExecutor
from islands.log_replay.observers import ReplayObserver
from islands.log_replay.runner import Replay

# An evaluation count, a time such as "90s", or None for an open end.
WindowBound = int | str | None


def build_births_table(run: Run, first: WindowBound, until: WindowBound) -> pd.DataFrame:
    """Return the result of `Run.births`, replaying in this process."""
    frames: list[pd.DataFrame] = []
    replay_births(run, first, until, frames.append)
    return pd.concat(frames, ignore_index=True)


def replay_births(
    run: Run,
    first: WindowBound,
    until: WindowBound,
    write_frame: Callable[[pd.DataFrame], None],
    executor: IntervalExecutor | None = None,
) -> None:
    """Replay every epoch that overlaps a window, and emit one row per evaluation.

    Args:
        run: The run to replay.
        first: The window's start.
        until: The window's end.
        write_frame: Receives consecutive parts of the table, and is called at least once.
        executor: Distributes the replay over ranks. By default it runs in this process.

    Raises:
        InputError: The window is invalid, or the replay needs code that is not trusted.
        IslandsError: The replay differs from the log.
    """
    archive = run.archive
    start_seconds, end_seconds = _convert_window_to_seconds(run, first, until)
    first_epochs, last_epochs = _find_active_epochs(archive, start_seconds, end_seconds)
    first_checkpoint = _find_first_checkpoint(archive, start_seconds, first_epochs)
    observer = _BirthsObserver(
        first_checkpoint, first_epochs, last_epochs, run.components.kind.operators, write_frame
    )
    replay = Replay(
        archive,
        first_checkpoint=max(
            number for number in archive.list_checkpoints() if number < max(first_checkpoint, 1)
        ),
        until_epoch=None if end_seconds == math.inf else int(last_epochs.max(initial=0)) + 1,
        trust_code=run.trust_code,
        observer=observer,
    )
    result = replay.run(executor)
    if not result.verified:
        raise IslandsError(f"the replay differs from the log: {result.difference}")
    # An empty window must still produce the column headers.
    observer.write_births(np.empty(0, BIRTHS_DTYPE))


@dataclass
class _BirthsObserver(ReplayObserver):
    """Writes each island's births from `first_epochs[island]` to `last_epochs[island]`."""

    first_checkpoint: int
    first_epochs: RecordArray
    last_epochs: RecordArray
    operator_names: Sequence[str]
    write_frame: Callable[[pd.DataFrame], None]

    def needs_births(self, checkpoint: int) -> bool:
        return checkpoint >= self.first_checkpoint

    def on_rows(self, rows: RowsByTable, checkpoint: int) -> None:
        if self.needs_births(checkpoint):
            self.write_births(rows["births"])

    def write_births(self, births: RecordArray) -> None:
        epochs, islands = births["epoch"], births["island"]
        is_in_window = (self.first_epochs[islands] <= epochs) & (
            epochs <= self.last_epochs[islands]
        )
        births = births[is_in_window]
        frame = pd.DataFrame(births).drop(columns=["seconds", "checkpoint"])
        operators = decode_operator_masks(births["operators"], self.operator_names)
        self.write_frame(frame.assign(operators=operators))


def _convert_window_to_seconds(
    run: Run, first: WindowBound, until: WindowBound
) -> tuple[float, float]:
    """Return the window in the run's elapsed time, which is common to all islands."""
    start = 0.0 if first is None else _convert_to_seconds(run.archive, first, is_start=True)
    end = math.inf if until is None else _convert_to_seconds(run.archive, until, is_start=False)
    status = run.metadata.status
    if start > status.seconds:
        raise InputError(
            f"the window begins after the last checkpoint of {run.path}, which is at "
            f"{status.evaluations:,} evaluations and {status.seconds:,.3g} s"
        )
    if start > end or (isinstance(first, int) and isinstance(until, int) and first > until):
        raise InputError(f"the window ends at {until}, before it begins at {first}")
    return start, end


def _convert_to_seconds(archive: Archive, bound: int | str, is_start: bool) -> float:
    name = "the window's start" if is_start else "the window's end"
    if isinstance(bound, str):
        return parse_duration(bound, name)
    if bound < 0:
        raise InputError(f"{name} must be 0 or more, not {bound}")
    # The first report whose total reaches `bound` covers an epoch that has already ended. That
    # epoch began at the same island's previous report.
    last_report_seconds = np.zeros(ISLAND_LIMIT)
    for block in archive.iter_blocks("history"):
        earlier = block[block["evaluations"] < bound]
        np.maximum.at(last_report_seconds, earlier["island"], earlier["seconds"])
        if len(earlier) < len(block):
            report = block[len(earlier)]
            return float(last_report_seconds[report["island"]] if is_start else report["seconds"])
    if is_start and bound <= archive.metadata.status.evaluations:
        return float(last_report_seconds.max())
    return math.inf


def _find_active_epochs(
    archive: Archive, start_seconds: float, end_seconds: float
) -> tuple[RecordArray, RecordArray]:
    """Return each island's current epoch at both times, or -1 if it had not started."""
    first_epochs, last_epochs = np.full((2, ISLAND_LIMIT), -1)
    for block in archive.iter_blocks("epochs"):
        for epochs, has_started in (
            (first_epochs, block["seconds"] < start_seconds),
            (last_epochs, block["seconds"] <= end_seconds),
        ):
            np.maximum.at(epochs, block["island"][has_started], block["epoch"][has_started])
    return first_epochs, last_epochs


def _find_first_checkpoint(
    archive: Archive, start_seconds: float, first_epochs: RecordArray
) -> int:
    """Return the first checkpoint whose log interval can contain a birth of the window.

    It can precede `start_seconds`, because an epoch may span several checkpoints.
    """
    checkpoints, marks = archive.read_table("checkpoints"), archive.read_table("marks")
    previous = int(checkpoints["checkpoint"][checkpoints["seconds"] < start_seconds].max(initial=0))
    is_active = np.isin(marks["island"], marks["island"][marks["checkpoint"] == previous])
    is_in_window = is_active & (marks["epoch"] >= first_epochs[marks["island"]])
    return min([previous + 1, *marks["checkpoint"][is_in_window].tolist()])
