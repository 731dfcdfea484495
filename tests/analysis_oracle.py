"""Reads an archive with h5py, msgspec and pandas only, and a report through its parts."""

import itertools
import json

import h5py
import msgspec
import numpy as np
import pandas as pd

from islands.analysis.report import page, run_report

TABLE_NAMES = (
    *("epochs", "migrations", "stays", "improvements", "operators", "history", "champions"),
    *("genes", "traits", "checkpoints", "marks", "ranks"),
)
# Positions in a stored individual.
SCORE, REPORTED_SCORE, GENOME = 1, 2, 4


class RawArchive:
    """An archive file's metadata, last checkpoint and tables, under their stored names."""

    def __init__(self, path):
        with h5py.File(path) as file:
            self.metadata = json.loads(file["info"][()])
            for name in TABLE_NAMES:
                setattr(self, name, pd.DataFrame(file[name][:]))
            last_state = file[f"states/{self.metadata['status']['checkpoint']}"][:].tobytes()
        self.status = self.metadata["status"]
        self.last_state = msgspec.msgpack.decode(last_state)

    def get_last_populations(self):
        """Return the scored individuals of each island that has any."""
        populations = [
            [
                individual
                for individual in island["breeder"]["population"]
                if individual[SCORE] > -np.inf
            ]
            for island in self.last_state["islands"]
        ]
        return [individuals for individuals in populations if individuals]

    def find_stayed_rows(self):
        """Return for each stay the index of the first arrival since its island last evaluated."""
        starts = self.epochs[["island", "epoch", "evaluations"]]
        arrivals = self.migrations.reset_index().merge(starts).query("cargo == 0")
        keys = ["island", "evaluations", "id"]
        matches = self.stays.merge(starts)[keys].merge(arrivals.drop_duplicates(keys))
        assert len(matches) == len(self.stays)
        return sorted(matches["index"])

    def trace_lineage(self):
        """Return the rows of `improvements` from the champion's oldest ancestor to itself."""
        rows = self.improvements.sort_values("seconds").drop_duplicates("id").set_index("id")
        ids = [self.status["best"]["id"]]
        while ancestor := rows.loc[ids[-1], "ancestor"]:
            ids.append(ancestor)
        return rows.loc[ids[::-1]].reset_index()


class Report:
    """Indexed by a plot's or player's name, or by a table's or listing's title."""

    def __init__(self, run):
        self.parts = [
            part for section in run_report.build_sections(run) for part in page.build_parts(section)
        ]
        summaries = (part for part in self.parts if isinstance(part, page.Summary))
        self.fields = {
            name: value for part in summaries for name, value in part.fields.items() if value
        }
        self.notes = " ".join(part.text for part in self.parts if isinstance(part, page.Note))
        self._by_key = {
            getattr(part, "name", getattr(part, "title", "")): part for part in self.parts
        }

    def __contains__(self, key):
        return key in self._by_key

    def __getitem__(self, key):
        return self._by_key[key]

    def get_table(self, title):
        return pd.DataFrame(self[title].rows, columns=self[title].columns)

    def get_lines(self, name):
        """Return {label: [point, (x, y)]} for each axes of a plot."""
        return [
            {line.get_label(): line.get_xydata() for line in axes.lines}
            for axes in self[name].create_figure().axes
        ]


def compute_mean_distance(items, compute_distance):
    return np.mean([compute_distance(*pair) for pair in itertools.combinations(items, 2)])


def assert_line_averages_rows(line, x, y):
    """Each point must be the mean of consecutive rows, and every row must be in one point."""
    rows = pd.DataFrame({"x": x, "y": y}).astype(float).dropna().sort_values("x")
    x, y, start = rows["x"].to_numpy(), rows["y"].to_numpy(), 0
    for point_x, point_y in line:
        means = np.cumsum(x[start:]) / np.arange(1, len(x) - start + 1)
        end = start + 1 + np.flatnonzero(np.isclose(means, point_x, rtol=1e-10, atol=0))[-1]
        assert np.isclose(np.mean(y[start:end]), point_y), (point_x, point_y)
        start = end
    assert start == len(rows)
