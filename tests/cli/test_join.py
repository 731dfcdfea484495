"""A second job joins a live run through its directory."""

import os
import signal
from pathlib import Path

import pytest
from support import (
    NO_STOP_ARGUMENTS,
    list_rank_pids,
    run_cli,
    run_expecting_error,
    start_cli,
    wait_for_exit,
    wait_until,
)

import islands
from islands.archive.reader import is_run

SHORT_TIMEOUT_SCRIPT = """
import sys
from islands.cli import main
from islands.runtime.join import server

server.SILENCE_TIMEOUT_SECONDS = 3
sys.exit(main(sys.argv[1:]))
"""
OTHER_PROTOCOL_SCRIPT = """
import sys
from islands.runtime import protocol

protocol.PROTOCOL_VERSION += 1
from islands.cli import main

sys.exit(main(sys.argv[1:]))
"""


def get_status():
    return islands.open("run").status if is_run(Path("run")) else None


def has_sent_migrant(island):
    pairs = islands.open("run").archive.read_table("migrations")[["island", "source"]].tolist()
    return any(source == island and target != island for target, source in pairs)


@pytest.mark.parametrize("checkpoint_interval", ["50ms", "60s"])
def test_run_replays_after_jobs_join_leave_and_are_killed(checkpoint_interval):
    arguments = ("onemax", "--out", "run", *NO_STOP_ARGUMENTS)
    arguments += ("--set", f"archive.checkpoint={checkpoint_interval}")
    # Migrants are sent in every epoch, and epochs stay short however long the run has lasted.
    arguments += ("--set", "search.interval=200")
    with start_cli(*arguments, program=("-c", SHORT_TIMEOUT_SCRIPT), ranks=2) as primary_job:
        wait_until(get_status)
        with start_cli("join", "run", "--islands", 2) as leaving_job:
            wait_until(lambda: get_status().islands == 4)
            # `show --parents` makes the run write a checkpoint.
            wait_until(lambda: run_cli("show", "run", "--parents") and has_sent_migrant(2))
            leaving_job.send_signal(signal.SIGTERM)
            assert "has left" in wait_for_exit(leaving_job, None).stdout
        wait_until(lambda: get_status().islands == 2)

        with start_cli("join", "run", ranks=2) as killed_job:
            wait_until(lambda: get_status().islands == 4)
            wait_until(lambda: run_cli("show", "run", "--parents") and has_sent_migrant(5))
            evaluations_before_kill = get_status().evaluations
            os.kill(list_rank_pids(killed_job)[0], signal.SIGKILL)
            wait_for_exit(killed_job, None)
        wait_until(lambda: get_status().islands == 2)
        assert get_status().evaluations >= evaluations_before_kill

        with start_cli("join", "run") as last_job:
            wait_until(lambda: get_status().islands == 3)
            run_cli("stop", "run")
            assert "has ended" in wait_for_exit(last_job).stdout
        wait_for_exit(primary_job)
    run = islands.open("run")
    marks = run.archive.read_table("marks")
    assert marks["island"][marks["lost"] == 1].tolist() == [4, 5]
    assert [path.name for path in Path("run").iterdir()] == ["archive.h5"]
    assert run_cli("replay", "run", ranks=2).stdout.split()[-1] == run.status.digest


def test_join_rejects_finished_and_reproducible_runs():
    islands.run(out="finished", evaluations=10)
    assert "not running" in run_expecting_error("join", "finished")
    with start_cli("--out", "run", "--reproducible", *NO_STOP_ARGUMENTS):
        wait_until(get_status)
        assert "reproducible" in run_expecting_error("join", "run")


def test_join_rejects_run_of_other_protocol_version():
    with start_cli("--out", "run", *NO_STOP_ARGUMENTS, program=("-c", OTHER_PROTOCOL_SCRIPT)):
        wait_until(get_status)
        assert "Join with that release" in run_expecting_error("join", "run")


def test_join_rejects_job_that_computes_other_scores():
    Path("f.py").write_text("import os\ndef f(x): return x.sum() + int(os.environ['OFFSET'])\n")
    Path("a.toml").write_text('[problem]\nname="python"\nfunction="f.py:f"\n[genome]\nlength=8\n')
    arguments = ("a.toml", "--out", "run", *NO_STOP_ARGUMENTS)
    with start_cli(*arguments, env={"OFFSET": "0"}) as primary_job:
        wait_until(lambda: get_status() and get_status().best)
        message = run_expecting_error("join", "run", env={"OFFSET": "1"}, ranks=2)
        assert "data that it reads" in message
        with start_cli("join", "run", env={"OFFSET": "0"}, ranks=2) as joined_job:
            wait_until(lambda: get_status().islands == 3)
            run_cli("stop", "run")
            wait_for_exit(joined_job)
        wait_for_exit(primary_job)
