"""Prints the migrations of a replay, for `islands replay --migrations`."""

import sys

import numpy as np

from islands.archive.reader import Archive
from islands.archive.stays import StayMatcher
from islands.archive.tables import RowsByTable
from islands.log_replay.observers import ReplayObserver
from islands.model.messages import PayloadType


class MigrationPrinter(ReplayObserver):
    """Prints a line for each migration as it is regenerated, so the columns have fixed widths."""

    def __init__(self, archive: Archive) -> None:
        self._matcher = StayMatcher(archive)

    def on_rows(self, rows: RowsByTable, checkpoint: int) -> None:
        migrations = rows["migrations"][np.argsort(rows["migrations"]["seconds"], kind="stable")]
        for row, is_retained in zip(migrations, self._matcher.match_rows(migrations), strict=True):
            payload_type = PayloadType(row["cargo"])
            outcome = ", stayed" if is_retained else ", did not stay"
            print(
                f"{row['seconds']:9.3f} s  epoch {row['epoch']:>6}  {payload_type.name.lower():<7} "
                f"{row['id']:>14}  island {row['source']} -> {row['island']}"
                f"{outcome if payload_type == PayloadType.GENE else ''}"
            )
        sys.stdout.flush()
