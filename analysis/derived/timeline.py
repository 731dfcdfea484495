"""Converts between a run's evaluation count and its elapsed time."""

import numpy as np

from islands.archive.reader import Archive
from islands.archive.tables import RecordArray

MAX_POINT_COUNT = 4096


class Timeline:
    """Interpolates linearly between logarithmically spaced rows of the `history` table."""

    def __init__(self, archive: Archive) -> None:
        status, row_count = archive.metadata.status, max(archive.count_rows("history"), 1)
        indices = np.unique(np.geomspace(1, row_count, MAX_POINT_COUNT).astype(int)) - 1
        points, offset = [(0.0, 0)], 0
        for block in archive.iter_blocks("history"):
            selected = indices[(offset <= indices) & (indices < offset + len(block))]
            points += block[selected - offset][["seconds", "evaluations"]].tolist()
            offset += len(block)
        points.append((status.seconds, status.evaluations))
        self._seconds, self._evaluations = np.maximum.accumulate(points).T

    def to_seconds(self, evaluations: RecordArray) -> RecordArray:
        """Return the times at which the islands had reported these evaluation counts."""
        return np.interp(evaluations, self._evaluations, self._seconds)

    def to_evaluations(self, seconds: RecordArray) -> RecordArray:
        """Return the evaluation counts that the islands had reported at these times."""
        return np.interp(seconds, self._seconds, self._evaluations)
