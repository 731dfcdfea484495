"""Runs that earlier releases stored. Never replace one of these files: add another."""

import shutil
from pathlib import Path

import pytest
from msgspec.structs import replace
from support import run_cli_in_process

import islands
from islands.archive.reader import Archive
from islands.archive.segment import merge_segments

STORED_DIRECTORY = Path(__file__).with_name("stored")
STORED_RUNS = sorted(STORED_DIRECTORY.glob("*.h5"))
# The runs that use a component whose version has been incremented since, with that component.
OUTDATED_RUNS = dict.fromkeys(
    ("0.1-swiss", "0.2-swiss", "0.2-lamp", "0.2-label-mask"), "the genome kind 'cells'"
)


def copy_run(path):
    Path("run").mkdir()
    shutil.copy(path, "run/archive.h5")


def test_every_kind_has_a_stored_run_of_its_current_version():
    runs = [islands.open(path) for path in STORED_RUNS if path.stem not in OUTDATED_RUNS]
    assert {run.components.kind.name for run in runs} == {
        "cells",
        "bits",
        "tree",
        "push",
        "critter",
    }


@pytest.mark.parametrize("path", STORED_RUNS, ids=lambda path: path.stem)
def test_stored_run_tables_agree_with_its_status(path):
    with islands.open(path) as run:
        assert run.history["evaluations"].iloc[-1] == run.status.evaluations
        assert run.champions["score"].iloc[-1] == run.best.score
        assert set(run.epochs["island"]) == {0, 1}
        # Release 0.2 did not mark its supplied genes.
        text = run_cli_in_process("show", path).strip()
        text = text.replace(" supplied\n", "\n") if path.stem in OUTDATED_RUNS else text
        assert text.endswith(run.best.text.strip())


@pytest.mark.parametrize("path", STORED_RUNS, ids=lambda path: path.stem)
def test_stored_run_replays_or_names_the_changed_component(path):
    if component := OUTDATED_RUNS.get(path.stem):
        with pytest.raises(islands.InputError, match=f"Islands {path.stem[:3]}.*{component}"):
            islands.replay(path)
    else:
        # If this fails, increment a `version`, and store a new run beside this one.
        result = islands.replay(path)
        with islands.open(path) as run:
            assert (result.verified, result.difference) == (True, None)
            assert (result.digest, result.evaluations) == (
                run.status.digest,
                run.status.evaluations,
            )


@pytest.mark.parametrize(
    "path",
    [path for path in STORED_RUNS if path.stem not in OUTDATED_RUNS],
    ids=lambda path: path.stem,
)
def test_stored_run_fails_to_replay_with_another_seed(path):
    """Shows that the replay of each file recomputes the search."""
    with Archive(path) as archive:
        metadata = replace(archive.metadata, seed=archive.metadata.seed + 1)
        merge_segments(Path("changed.h5"), archive.segments, metadata, lambda blob: True)
    result = islands.replay("changed.h5")
    assert not result.verified
    assert result.difference


@pytest.mark.parametrize("path", STORED_RUNS, ids=lambda path: path.stem)
def test_stored_run_resumes_and_announces_a_restart(path, caplog):
    copy_run(path)
    evaluations = islands.open(path).status.evaluations + 200
    resumed = islands.resume("run", evaluations=evaluations, as_stored=True)
    assert resumed.status.evaluations == evaluations
    assert ("restarts from the run's genomes" in caplog.text) == (path.stem in OUTDATED_RUNS)


@pytest.mark.parametrize("name", OUTDATED_RUNS)
def test_finished_run_of_an_earlier_version_stays_finished(name):
    copy_run(path := STORED_DIRECTORY / f"{name}.h5")
    assert islands.resume("run", as_stored=True).status == islands.open(path).status
    assert Path("run/archive.h5").read_bytes() == path.read_bytes()


def test_table_runs_of_release_0_2_keep_their_columns_and_training_rows():
    """The expected values are that release's. The current reader gives different ones."""
    with islands.open(STORED_DIRECTORY / "0.2-greater.h5") as run:
        problem = run.components.problem
        assert run.can_replay
        assert (problem.inputs, len(problem.training_examples), len(problem.held_out_examples)) == (
            ["1", "5"],
            39,
            10,
        )
    with islands.open(STORED_DIRECTORY / "0.2-lamp.h5") as run:
        problem = run.components.problem
        assert list(problem.sources)[:2] == ["id", "day=2021-03-01"]
        assert problem.training_rows[:5].tolist() == [1, 18, 25, 31, 19]
        # That release also held out rows 13 and 2, whose inputs training rows share.
        assert problem.held_out_rows.tolist() == [11, 3, 20, 21, 32, 15]
