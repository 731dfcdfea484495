"""Reduces a run's tables to short binned series, reading in blocks to bound memory use."""

import functools
import math
from typing import NamedTuple

import numpy as np

from islands.analysis.derived import dataframes
from islands.analysis.derived.timeline import Timeline
from islands.analysis.run import Run
from islands.archive.tables import RecordArray

MIN_BIN_COUNT, MAX_BIN_COUNT = 12, 240
MAX_OPERATOR_BIN_COUNT = 48
# With more islands than this, consecutive islands are merged into groups.
MAX_GROUP_COUNT = 128


class BinnedSeries:
    """Accumulates named columns in the bins of an x axis, separately for each group.

    Arrays that methods return have the shape (group, bin), unless stated otherwise.
    """

    def __init__(self, edges: RecordArray, group_count: int = 1) -> None:
        self.edges = edges
        self._shape = group_count, len(edges) - 1
        # For each column, the number of finite values and the sums of their x and y.
        self._totals: dict[str, RecordArray] = {}

    def add_rows(
        self, x: RecordArray, groups: RecordArray | int = 0, **columns: RecordArray
    ) -> None:
        """Add rows, given as arrays of equal length. Non-finite values are ignored."""
        flat_indices = np.searchsorted(self.edges[1:-1], x) + groups * self._shape[1]
        for name, values in columns.items():
            is_finite = np.isfinite(values)
            sums = [
                np.bincount(flat_indices, np.where(is_finite, weights, 0), math.prod(self._shape))
                for weights in (1, x, values)
            ]
            self._totals[name] = self._get_totals(name) + np.reshape(sums, (3, *self._shape))

    def _get_totals(self, name: str) -> RecordArray:
        return self._totals.get(name, np.zeros((3, *self._shape)))

    def get_sums(self, name: str) -> RecordArray:
        """Return a column's sum in each bin."""
        return self._get_totals(name)[2]

    def compute_means(self, name: str) -> RecordArray:
        """Return a column's mean in each bin, or NaN if the bin is empty."""
        counts, _, sums = self._get_totals(name)
        with np.errstate(invalid="ignore"):
            return sums / counts

    def compute_filled_means(self, name: str) -> RecordArray:
        """Return the means, forward-filled up to each group's last non-empty bin."""
        means = self.compute_means(name)
        is_past_end = np.logical_and.accumulate(np.isnan(means)[:, ::-1], axis=1)[:, ::-1]
        return np.where(is_past_end, np.nan, fill_forward(means))

    def compute_line(self, name: str, group: int = 0) -> tuple[RecordArray, RecordArray]:
        """Return the mean x and the mean value of each non-empty bin of one group."""
        counts, x_sums, sums = self._get_totals(name)[:, group]
        is_valid = (counts > 0) & np.isfinite(sums)
        return x_sums[is_valid] / counts[is_valid], sums[is_valid] / counts[is_valid]


def fill_forward(values: RecordArray) -> RecordArray:
    """Replace each NaN in a 2-D array by the nearest preceding value in its row, if any."""
    indices = np.where(np.isnan(values), 0, np.arange(values.shape[1]))
    return np.take_along_axis(values, np.maximum.accumulate(indices, axis=1), axis=1)


class OperatorCounts(NamedTuple):
    """Counts of shape (operator, bin), in time bins whose `edges` are in seconds."""

    edges: RecordArray
    applications: RecordArray
    improvements: RecordArray


class RunSeries:
    """The series that a report's sections share. Each is computed on first access.

    Attributes:
        seconds: The run's duration, which is the end of time axes.
        evaluations: The run's evaluation count, which is the end of evaluation axes.
        island_count: The number of islands that the run has ever had.
        group_size: The number of consecutive islands that figures merge into one group.
        group_count: The number of such groups.
        epochs_per_island: The mean number of epochs of an island, rounded down.
    """

    def __init__(self, run: Run) -> None:
        self.run = run
        self.archive = run.archive
        self.seconds = max(run.metadata.status.seconds, 1e-3)
        self.evaluations = max(run.metadata.status.evaluations, 2)
        self._marks = run.archive.read_table("marks")
        # Island numbers are consecutive, and are never reused.
        self.island_count = int(self._marks["island"].max(initial=0)) + 1
        self.group_size = math.ceil(self.island_count / MAX_GROUP_COUNT)
        self.group_count = math.ceil(self.island_count / self.group_size)
        self.epochs_per_island = run.archive.count_rows("epochs") // self.island_count

    def create_time_edges(self, bin_count: int = MAX_BIN_COUNT) -> RecordArray:
        """Return the edges, in seconds, of equal bins that cover the run."""
        return np.linspace(0, self.seconds, bin_count + 1)

    def _choose_bin_count(self, epochs_per_bin: float) -> int:
        bin_count = round(self.epochs_per_island / epochs_per_bin)
        return min(max(bin_count, MIN_BIN_COUNT), MAX_BIN_COUNT)

    @functools.cached_property
    def history(self) -> dict[str, BinnedSeries]:
        """Columns of the `history` table by x axis, or nothing if no evaluation was reported.

        "evaluations" (logarithmic) and "seconds" have `mean` and `diversity`. "linear evaluations"
        has `parents` and the increments of `newcomers`.
        """
        series: dict[str, BinnedSeries] = {}
        bin_count, previous_newcomers = self._choose_bin_count(1), 0
        for block in dataframes.read_blocks(self.run, "history"):
            newcomers = np.diff(block["newcomers"], prepend=previous_newcomers)
            # The count restarts from 0 after a rescoring.
            newcomers = np.where(newcomers < 0, block["newcomers"], newcomers)
            previous_newcomers = block["newcomers"][-1]
            if not (has_evaluations := block["evaluations"] > 0).any():
                continue
            x, seconds, parents, mean, diversity = (
                block[name][has_evaluations]
                for name in ("evaluations", "seconds", "parents", "mean", "diversity")
            )
            series = series or {
                "evaluations": BinnedSeries(_create_log_edges(x[0], self.evaluations, bin_count)),
                "seconds": BinnedSeries(self.create_time_edges(bin_count)),
                "linear evaluations": BinnedSeries(np.linspace(0, self.evaluations, bin_count + 1)),
            }
            series["evaluations"].add_rows(x, mean=mean, diversity=diversity)
            series["seconds"].add_rows(seconds, mean=mean, diversity=diversity)
            newcomers = newcomers[has_evaluations]
            series["linear evaluations"].add_rows(x, parents=parents, newcomers=newcomers)
        return series

    @functools.cached_property
    def epochs(self) -> dict[str, BinnedSeries]:
        """Columns of the `epochs` table for each group by x axis, or nothing if it has no rows.

        "evaluations" (of the island) and "seconds" have `best` and `diversity`. "run evaluations"
        has `diversity`.
        """
        series: dict[str, BinnedSeries] = {}
        timeline, max_count = Timeline(self.archive), self._marks["evaluations"].max(initial=2)
        for block in self.archive.iter_blocks("epochs"):
            if not (has_evaluations := block["evaluations"] > 0).any():
                continue
            x, seconds, islands, best, diversity = (
                block[name][has_evaluations]
                for name in ("evaluations", "seconds", "island", "best", "diversity")
            )
            if not series:
                edges_by_axis = {
                    "evaluations": _create_log_edges(x.min(), max_count),
                    "run evaluations": _create_log_edges(x.min(), self.evaluations),
                    "seconds": self.create_time_edges(),
                }
                for axis, edges in edges_by_axis.items():
                    series[axis] = BinnedSeries(edges, self.group_count)
            groups = islands // self.group_size
            totals = np.maximum(timeline.to_evaluations(seconds), x)
            series["evaluations"].add_rows(x, groups, best=best, diversity=diversity)
            series["run evaluations"].add_rows(totals, groups, diversity=diversity)
            series["seconds"].add_rows(seconds, groups, best=best, diversity=diversity)
        return series

    def compute_island_diversity(self, axis: str) -> tuple[RecordArray, RecordArray]:
        """Return the islands' mean genome distance over the run's "evaluations" or "seconds"."""
        series = self.epochs["run evaluations" if axis == "evaluations" else axis]
        means = series.compute_filled_means("diversity")
        has_value = np.isfinite(means).any(axis=0)
        return series.edges[1:][has_value], np.nanmean(means[:, has_value], axis=0)

    @functools.cached_property
    def operators(self) -> OperatorCounts:
        """The `operators` table, with each row's counts spread evenly over its time interval.

        An interval runs from an island's previous epoch with rows to the epoch of the row.
        """
        edges = self.create_time_edges(min(self._choose_bin_count(4), MAX_OPERATOR_BIN_COUNT))
        shape = len(self.run.components.kind.operators), len(edges) - 1
        counts = OperatorCounts(edges, np.zeros(shape), np.zeros(shape))
        # Each island's latest interval and the epoch that logged it, carried between blocks.
        starts, ends = np.full((2, self.island_count), math.inf)
        np.minimum.at(ends, self._marks["island"], self._marks["seconds"])
        epochs = np.full(self.island_count, -1)
        for block in filter(len, dataframes.read_blocks(self.run, "operators")):
            rows = block[np.argsort(block["island"], kind="stable")]
            islands, row_ends = rows["island"], rows["seconds"].clip(max=self.seconds)
            is_first = np.diff(islands, prepend=-1) != 0
            previous_epochs = np.where(is_first, epochs[islands], np.roll(rows["epoch"], 1))
            previous_ends = np.where(is_first, ends[islands], np.roll(row_ends, 1))
            is_new_epoch = rows["epoch"] != previous_epochs
            # All rows of one island and epoch take the start of the first of them.
            first_rows = np.where(is_new_epoch | is_first, np.arange(len(rows)), 0)
            row_starts = np.where(is_new_epoch, previous_ends, starts[islands])
            row_starts = row_starts[np.maximum.accumulate(first_rows)]
            is_last = np.roll(is_first, -1)
            for latest, values in ((starts, row_starts), (ends, row_ends), (epochs, rows["epoch"])):
                latest[islands[is_last]] = values[is_last]
            _spread_counts(counts, rows, row_starts, row_ends)
        return counts


def _create_log_edges(first: float, last: float, bin_count: int = MAX_BIN_COUNT) -> RecordArray:
    return np.geomspace(first / 1.01, last, bin_count + 1)


def _spread_counts(
    counts: OperatorCounts, rows: RecordArray, starts: RecordArray, ends: RecordArray
) -> None:
    """Add rows of `operators` to `counts`, evenly over the times from `starts` to `ends`."""
    edges = counts.edges
    end_bins = np.searchsorted(edges[1:-1], ends)
    spans_bins = starts < edges[end_bins]
    durations = (ends - starts)[spans_bins, None]
    fractions = np.diff(((edges - starts[spans_bins, None]) / durations).clip(0, 1))
    for totals, column in ((counts.applications, "tries"), (counts.improvements, "wins")):
        np.add.at(totals, (rows["operator"], end_bins), np.where(spans_bins, 0.0, rows[column]))
        np.add.at(totals, rows["operator"][spans_bins], fractions * rows[column][spans_bins, None])
