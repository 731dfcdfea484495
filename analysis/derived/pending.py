"""Recovers from the last checkpoint the rows that the islands had not yet logged."""

import numpy as np

from islands._native.core.search_loop import ISLAND_LIMIT
from islands.analysis.run import Run
from islands.archive.checkpoints import read_checkpoint
from islands.archive.tables import TABLE_DTYPES, RecordArray


def read_pending_operators(run: Run) -> RecordArray:
    """Return rows of `operators` with each island's counts since its last logged row.

    An island that has left the run has such rows only if its last checkpoint is still stored.
    """
    archive, rows = run.archive, []
    marks, checkpoints = archive.read_table("marks"), archive.read_table("checkpoints")
    last_checkpoints = np.full(ISLAND_LIMIT, -1)
    np.maximum.at(last_checkpoints, marks["island"], marks["checkpoint"])
    for checkpoint in np.intersect1d(last_checkpoints, archive.list_checkpoints()).tolist():
        seconds = checkpoints["seconds"][checkpoint]
        for island in read_checkpoint(archive, checkpoint, kind=None).islands:
            if island.search_state and last_checkpoints[island.number] == checkpoint:
                rows += [
                    (island.number, island.epoch, *counts, seconds, checkpoint)
                    for counts in island.search_state.get_operator_counts()
                ]
    return np.array(rows, TABLE_DTYPES["operators"])


def read_pending_champion(run: Run) -> RecordArray:
    """Return the row of `champions` for the run's best, if its island had not yet reported it."""
    status, dtype = run.metadata.status, TABLE_DTYPES["champions"]
    if status.best and status.best.id not in run.archive.read_table("champions")["id"][-1:]:
        for island in read_checkpoint(run.archive, kind=None).islands:
            if (best := island.best_individual) and best.id == status.best.id:
                row = {
                    "island": island.number,
                    "id": best.id,
                    "evaluations": status.evaluations,
                    "island_evaluations": island.best_found_at,
                    "score": run.components.problem.to_user_score(best.reported_score),
                    "solved": best.solved,
                    "size": len(best.genome),
                    "seconds": status.seconds,
                    "checkpoint": status.checkpoint,
                }
                return np.array([tuple(row[column] for column in dtype.names or ())], dtype)
    return np.empty(0, dtype)
