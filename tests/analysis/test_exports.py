import io
import re
import shlex
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from phylotrackpy import systematics
from PIL import Image
from support import run_cli_in_process, run_expecting_error

import islands


@pytest.mark.parametrize("table", ["history", "migrations", "genes", "epochs", "operators"])
def test_csv_export_matches_data_frame_and_stored_table(pattern_run, table):
    exported = pd.read_csv(io.StringIO(run_cli_in_process("export", pattern_run, table)))
    with islands.open(pattern_run) as run, h5py.File(pattern_run / "archive.h5") as file:
        frame, stored = getattr(run, table), file[table][:]
    assert list(exported) == list(frame)
    assert len(exported) == len(frame) >= len(stored) > 0
    # Only `operators` has extra rows, for the counts since each island's last logged row.
    assert len(frame) == len(stored) or table == "operators"
    for column in frame.select_dtypes("number"):
        np.testing.assert_allclose(exported[column], frame[column], rtol=1e-6)
        # `birthplace` is derived, and `diversity` of `history` is masked.
        if column != "birthplace" and (table, column) != ("history", "diversity"):
            np.testing.assert_array_equal(frame[column][: len(stored)], stored[column])


def test_phylogeny_export_loads_in_phylotrackpy(pattern_run):
    run_cli_in_process("export", pattern_run, "phylogeny", "--out", "tree.csv")
    table = pd.read_csv("tree.csv")
    loaded = systematics.Systematics(lambda taxon: taxon)
    loaded.load_from_file("tree.csv", "id", True, False)
    assert loaded.get_num_taxa() == len(table)
    assert 1 <= loaded.get_num_roots() == (table["ancestor_list"] == "[NONE]").sum() <= 4
    with islands.open(pattern_run) as run:
        assert run.lineage["id"].iloc[-1] == run.best.id


def test_births_cover_every_evaluation(pattern_run):
    with islands.open(pattern_run) as run:
        births, window = run.births(), run.births(10_000, 20_000)
        assert len(births) == births["id"].nunique() == 40_000
        assert run.best.id in set(births["id"])
    assert 5000 < len(window) < 20_000
    assert set(window["id"]) < set(births["id"])


def test_movie_has_one_frame_per_step(pattern_run):
    run_cli_in_process("export", pattern_run, "movie", "--out", "movie.gif")
    with Image.open("movie.gif") as movie:
        assert movie.n_frames == 13


def test_figure_export_lists_names_and_writes_each_format(pattern_run):
    names = [
        line.split()[0] for line in run_cli_in_process("export", pattern_run, "figure").splitlines()
    ]
    assert {"strip", "knockouts", "network", "fitness"} <= set(names)
    for suffix, signature in (("pdf", b"%PDF"), ("svg", b"<?xml"), ("png", b"\x89PNG")):
        run_cli_in_process("export", pattern_run, "figure", "strip", "--out", f"figure.{suffix}")
        assert Path(f"figure.{suffix}").read_bytes().startswith(signature)
    assert "'fitness'" in run_expecting_error("export", pattern_run, "figure", "fitnes")


def test_exported_experiment_reproduces_digest(pattern_run, monkeypatch):
    run_cli_in_process("export", pattern_run, "experiment", "--out", "unpacked")
    monkeypatch.chdir("unpacked")
    (experiment,) = Path().glob("*.toml")
    arguments = shlex.split(experiment.read_text().partition("\n")[0])
    run_cli_in_process(*arguments[arguments.index("islands") + 1 :], "--out", "run")
    with islands.open(pattern_run) as first, islands.open("run") as second:
        assert first.status.digest == second.status.digest


def test_documented_h5py_snippet_reads_archive(pattern_run, capsys):
    page = (Path(__file__).parents[2] / "docs/archive.md").read_text()
    exec(re.findall(r"(?s)```python\n(.*?)```", page)[0].replace("runs/a", str(pattern_run)))
    with islands.open(pattern_run) as run:
        assert float(capsys.readouterr().out.split()[0]) == run.best.score
