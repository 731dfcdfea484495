"""Aggregates the `migrations` table by time, source and target, and tracks selected genes."""

import enum
from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from islands.analysis.report.series import RunSeries
from islands.archive.stays import StayMatcher
from islands.archive.tables import TABLE_DTYPES, RecordArray
from islands.model.messages import PayloadType

MIN_FRAME_COUNT, MAX_FRAME_COUNT = 8, 60
MAX_TRACKED_GENE_COUNT = 12


class Flow(enum.IntEnum):
    """A category of arrivals. `RETAINED_DONORS` is a subset of `DONORS`."""

    DONORS = 0
    INDIVIDUALS = 1
    RETAINED_DONORS = 2


FLOW_BY_PAYLOAD_TYPE = np.full(len(PayloadType), Flow.DONORS, np.int64)
FLOW_BY_PAYLOAD_TYPE[[PayloadType.MIGRANT, PayloadType.PARENT]] = Flow.INDIVIDUALS


class MigrationSummary:
    """The arrivals of a run, counted in equal time bins that are called frames.

    Attributes:
        time_edges: The edges of the frames, in seconds.
        counts: Arrivals of shape (flow, frame, source group, target group).
        local_donor_count: The number of donors whose source is also their target.
        retained_rows: The rows of `migrations` whose gene was retained.
    """

    def __init__(self, series: RunSeries) -> None:
        self._archive, group_count = series.archive, series.group_count
        frame_count = min(max(series.epochs_per_island // 2, MIN_FRAME_COUNT), MAX_FRAME_COUNT)
        self.time_edges = series.create_time_edges(frame_count)
        self.counts = np.zeros((len(Flow), frame_count, group_count, group_count), np.int64)
        self.local_donor_count = 0
        matcher, retained = StayMatcher(self._archive), [np.empty(0, TABLE_DTYPES["migrations"])]
        # `np.add.at` is much faster with a one-dimensional index.
        flat_counts, flow_stride = self.counts.reshape(-1), self.counts[0].size
        for block in self._archive.iter_blocks("migrations"):
            is_retained, flows = matcher.match_rows(block), FLOW_BY_PAYLOAD_TYPE[block["cargo"]]
            frames = (block["seconds"] * (frame_count / series.seconds)).astype(int)
            sources, targets = (block[name] // series.group_size for name in ("source", "island"))
            offsets = (frames.clip(max=frame_count - 1) * group_count + sources) * group_count
            offsets += targets
            np.add.at(flat_counts, flows * flow_stride + offsets, 1)
            np.add.at(flat_counts, Flow.RETAINED_DONORS * flow_stride + offsets[is_retained], 1)
            is_local = block["source"] == block["island"]
            self.local_donor_count += int(np.count_nonzero(is_local & (flows == Flow.DONORS)))
            retained.append(block[is_retained])
        self.retained_rows = np.concatenate(retained)

    def count_arrivals(self, flow: Flow) -> int:
        """Return the number of arrivals of one flow in the whole run."""
        return int(self.counts[flow].sum())

    def choose_genes(self, preferred_ids: Collection[int]) -> list[int]:
        """Return the genes that the most islands retained, up to half from `preferred_ids`."""
        pairs = pd.DataFrame({name: self.retained_rows[name] for name in ("id", "island")})
        island_counts = pairs.drop_duplicates()["id"].value_counts().sort_index()
        ids = island_counts.sort_values(ascending=False, kind="stable").index
        preferred = ids[ids.isin(preferred_ids)][: MAX_TRACKED_GENE_COUNT // 2]
        candidates = dict.fromkeys([*preferred, *ids[:MAX_TRACKED_GENE_COUNT]])
        return list(candidates)[:MAX_TRACKED_GENE_COUNT]

    def find_arrivals(self, gene_ids: Sequence[int]) -> pd.DataFrame:
        """Return each gene's first arrival on each island, and its first retained arrival.

        The columns are those of `migrations`, and `is_retained`.
        """
        retained = _select_first_arrivals(self.retained_rows, gene_ids).assign(is_retained=True)
        blocks = self._archive.iter_blocks("migrations") if gene_ids else ()
        others = (
            _select_first_arrivals(block, gene_ids).assign(is_retained=False) for block in blocks
        )
        arrivals = pd.concat([retained, *others]).sort_values("seconds", kind="stable")
        first_arrivals = arrivals.drop_duplicates(["id", "island"])
        return pd.concat([first_arrivals[~first_arrivals["is_retained"]], retained])


def _select_first_arrivals(migrations: RecordArray, gene_ids: Sequence[int]) -> pd.DataFrame:
    rows = migrations[np.isin(migrations["id"], gene_ids)]
    return pd.DataFrame(rows[rows["cargo"] == PayloadType.GENE]).drop_duplicates(["id", "island"])
