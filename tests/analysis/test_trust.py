"""Which archives' code runs without --trust-code. Loading the code creates the file `marker`."""

import os
import shutil
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from msgspec.structs import replace
from support import run_cli_in_process, run_in_process_expecting_error

import islands
from islands.archive import segment
from islands.archive.reader import Archive
from islands.cli import main

EXPERIMENT = """
[problem]
name = "python"
function = "code.py:score"
worker = false
[genome]
kind = "tree"
functions = ["+", "code.py:double"]
inputs = ["x"]
[search]
population = 10
"""
CODE = """
open({marker!r}, "a").close()

def score(program):
    return 1.0

def double(x):
    return 2 * x
"""


@pytest.fixture
def marker(tmp_path, monkeypatch):
    """Make the run `run` of the experiment in `author`, and enter the directory `reviewer`."""
    marker = tmp_path / "marker"
    for name in ("author", "reviewer"):
        Path(name).mkdir()
    Path("author/e.toml").write_text(EXPERIMENT)
    Path("author/code.py").write_text(CODE.format(marker=str(marker)))
    run_cli_in_process("author/e.toml", "--evaluations", 30, "--out", "run")
    marker.unlink()
    monkeypatch.chdir("reviewer")
    return marker


def receive_run(**phase_fields):
    """Copy the run to `received` with edited metadata, and delete the author's directory."""
    Path("received").mkdir()
    with Archive("../run") as archive:
        info = replace(
            archive.metadata, phases=[replace(archive.metadata.phases[0], **phase_fields)]
        )
        segment.merge_segments(
            Path("received/archive.h5"), archive.segments, info, lambda blob: True
        )
    shutil.rmtree("../author")


def assert_no_code_runs(run, marker):
    for arguments in (["status"], ["show"], ["compare"], ["report", "--out", "report.html"]):
        run_cli_in_process(arguments[0], run, *arguments[1:])
    for name, *options in (
        ["replay"],
        ["export", "births"],
        ["score", run],
        ["resume", "--evaluations", 60],
        ["resume", "--evaluations", 60, "--as-stored"],
        ["resume", "--evaluations", 60, "--rescore"],
    ):
        assert "--trust-code" in run_in_process_expecting_error(name, run, *options)
    with islands.open(run) as opened:
        for read in (opened.births, lambda: opened.phenotype):
            with pytest.raises(islands.InputError, match="trust"):
                read()
    assert not marker.exists()


@pytest.mark.parametrize(
    ("directory", "started"),
    [
        (".", ""),
        (".", "2999-01-01T00:00:00+00:00"),
        ("/tmp/../proc/self/cwd", "2020-01-01T00:00:00+00:00"),
    ],
)
def test_received_run_is_untrusted_after_unpacking(marker, directory, started):
    receive_run(directory=directory, start_time=started)
    run_cli_in_process("export", "received", "experiment", "--out", ".", "--trust-code")
    assert_no_code_runs("received", marker)
    assert main(["replay", "received", "--trust-code"]) == 0
    assert marker.exists()


def test_received_builtin_run_does_not_trust_working_directory(marker):
    an_hour_ago = (datetime.now(UTC) - timedelta(hours=1)).isoformat()
    receive_run(directory=str(islands.config.experiment.BUILTIN_DIRECTORY), start_time=an_hour_ago)
    run_cli_in_process("export", "received", "experiment", "--out", ".")
    assert_no_code_runs("received", marker)


def test_unpacking_to_original_path_requires_trust(marker):
    receive_run()
    arguments = "export", "received", "experiment", "--out", "../author"
    assert "--trust-code" in run_in_process_expecting_error(*arguments)
    assert_no_code_runs("received", marker)
    run_cli_in_process(*arguments, "--trust-code")
    assert islands.replay("received").verified


def test_files_of_other_user_are_untrusted(marker, monkeypatch):
    user_id = os.geteuid()
    monkeypatch.setattr(os, "geteuid", lambda: user_id + 1)
    assert_no_code_runs("../run", marker)


def test_own_run_is_trusted_after_move(marker):
    shutil.copytree("../run", "copy")
    code = Path("../author/code.py")
    code.write_text(code.read_text())
    assert islands.replay("copy").verified
    assert len(run_cli_in_process("export", "copy", "births").splitlines()) == 31
    run_cli_in_process("resume", "copy", "--evaluations", 60)
    code.write_text(code.read_text().replace("1.0", "2.0"))
    with islands.resume("copy", evaluations=90, rescore=True) as run:
        assert run.best.score == 2


def test_own_builtin_run_is_trusted():
    Path("vary.py").write_text("def vary(genome, random):\n    return genome\n")
    run_cli_in_process(
        "onemax", "--set", "search.variation=vary.py:vary", "--evaluations", 400, "--out", "run"
    )
    run_cli_in_process("resume", "run", "--evaluations", 600)
    assert islands.replay("run").verified
