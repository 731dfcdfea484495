"""The interface through which other code watches a replay."""

import math
from collections.abc import Sequence

from islands.archive.tables import RowsByTable
from islands.model.checkpoint import Checkpoint
from islands.model.island import Island


class ReplayObserver:
    """Receives callbacks from a `Replay`. Override the methods that you need.

    A replay proceeds in intervals, each from one checkpoint to the next. The argument `checkpoint`
    is always the number of the checkpoint that ends the current interval.

    `on_islands_created`, `before_advance`, `after_advance` and `is_finished` are used only by
    `LocalExecutor`, since otherwise the islands are in other processes. An observer must not modify
    the states or islands that it is given.
    """

    @property
    def is_finished(self) -> bool:
        """Whether to end the replay now. It counts as verified unless a row has differed."""
        return False

    def on_interval_start(self, checkpoint: int, state: Checkpoint) -> None:
        """Receive the state at the start of an interval. The replay goes on to modify it."""

    def needs_births(self, checkpoint: int) -> bool:
        """Return whether the interval's rows include `births`, with a row for each evaluation."""
        return False

    def get_log_end_seconds(self, checkpoint: int) -> float:
        """Return the run time after which the interval's log need not be loaded.

        A finite value saves memory, and makes this interval the last. `is_finished` must become
        true before an island reaches that time.
        """
        return math.inf

    def on_islands_created(self, islands: Sequence[Island]) -> None:
        """Receive the interval's islands, before any of them runs."""

    def before_advance(self, island: Island, max_count: int) -> int:
        """Return the number of evaluations, from 1 to `max_count`, before `after_advance`."""
        return max_count

    def after_advance(self, island: Island) -> None:
        """Receive an island after it has made some evaluations, possibly none."""

    def on_rows(self, rows: RowsByTable, checkpoint: int) -> None:
        """Receive the rows regenerated since the last call: an array, maybe empty, per table."""

    def on_interval_end(self, checkpoint: int) -> None:
        """Called after every interval, including one that ended early or differed."""
