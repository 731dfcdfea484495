"""Stopping, killing, inspecting and resuming live runs."""

import os
import random
import signal
import time
from pathlib import Path

import pytest
from support import (
    NO_STOP_ARGUMENTS,
    list_rank_pids,
    read_status,
    run_cli,
    run_expecting_error,
    run_replay_cli,
    start_cli,
    wait_for_exit,
    wait_until,
)

import islands
from islands.archive.reader import Archive, is_run
from islands.cli import main
from islands.errors import InputError

FREQUENT_CHECKPOINT_ARGUMENTS = ("--set", "archive.checkpoint=20ms")


def count_checkpoints(run="run"):
    if not is_run(Path(run)):
        return 0
    with Archive(run) as archive:
        return archive.last_checkpoint + 1


@pytest.mark.parametrize("signal_number", [signal.SIGUSR1, signal.SIGTERM, signal.SIGINT])
def test_signal_to_any_rank_stops_run_cleanly(signal_number):
    with start_cli(
        "--out", "run", *NO_STOP_ARGUMENTS, *FREQUENT_CHECKPOINT_ARGUMENTS, ranks=2
    ) as job:
        wait_until(lambda: count_checkpoints() > 1)
        os.kill(max(list_rank_pids(job)), signal_number)
        assert "Traceback" not in wait_for_exit(job).stderr
    run = islands.open("run")
    assert (run.status.state, run.status.reason) == ("stopped", signal_number.name)
    assert [path.name for path in Path("run").iterdir()] == ["archive.h5"]


@pytest.mark.parametrize("signal_number", [signal.SIGHUP, signal.SIGXCPU])
def test_sighup_and_sigxcpu_stop_run_cleanly(signal_number, request):
    # Under nohup, the job would inherit that SIGHUP is ignored.
    handler = signal.signal(signal.SIGHUP, signal.SIG_DFL)
    request.addfinalizer(lambda: signal.signal(signal.SIGHUP, handler))
    with start_cli("--out", "run", *NO_STOP_ARGUMENTS, *FREQUENT_CHECKPOINT_ARGUMENTS) as job:
        wait_until(lambda: count_checkpoints() > 1)
        job.send_signal(signal_number)
        wait_for_exit(job)
    assert islands.open("run").status.reason == signal_number.name


def test_live_run_allows_show_and_stop_but_rejects_second_writer(capsys):
    def run_show(*arguments):
        assert main(["show", "run", *map(str, arguments)]) == 0
        return capsys.readouterr().out

    with start_cli(
        "--out", "run", "--set", "search.scheme=ooops", *NO_STOP_ARGUMENTS, ranks=2
    ) as job:
        wait_until(lambda: count_checkpoints() and islands.open("run").status.evaluations > 1000)
        assert read_status("run")["state"] == "running"
        assert "gene " in run_show()
        individual_ids = [line.split()[0] for line in run_show("--population").splitlines()[1:]]
        assert len(individual_ids) == 200
        assert "message m0" in run_show("--id", individual_ids[150])
        assert run_show("--parents").split()[:3] == ["id", "island", "score"]
        assert "# fitness" in run_show("--genes")
        assert "being written" in run_expecting_error("resume", "run", ranks=2)
        assert "already holds a run" in run_expecting_error("--out", "run")
        run_cli("stop", "run")
        assert islands.open("run").status.state == "stopped"
        wait_for_exit(job)
    assert run_replay_cli("run", "--until", 6)["verified"]


def test_kills_do_not_change_reproducible_run():
    arguments = ("--seed", 3, "--islands", 3, "--reproducible", "--set", "stop.when_solved=false")
    rng = random.Random(1)
    for ranks in (3, 1, 2):
        initial_count = count_checkpoints()
        with start_cli(
            "--out",
            "run",
            "--continue",
            *arguments,
            *NO_STOP_ARGUMENTS,
            *FREQUENT_CHECKPOINT_ARGUMENTS,
            ranks=ranks,
        ) as job:
            wait_until(lambda initial_count=initial_count: count_checkpoints() > initial_count + 1)
            pid = rng.choice(list_rank_pids(job))
            time.sleep(rng.random() / 20)
            os.kill(pid, signal.SIGKILL)
            assert wait_for_exit(job, None).returncode
        wait_until(lambda: islands.open("run").status.state == "interrupted")
    status = islands.resume("run", time=0.05).status
    assert islands.replay("run").digest == status.digest
    reference_run = islands.run(
        seed=3,
        islands=3,
        reproducible=True,
        evaluations=10**12,
        time=0.3,
        settings={"stop.when_solved": False},
    )
    # Extend both runs until they have enough history to compare, even on a slow machine.
    for path in ("run", reference_run.path):
        while islands.open(path).archive.count_rows("history") < 12:
            islands.resume(path, time=0.3)
    digests = islands.open("run").archive.read_table("history")["digest"].tolist()
    reference_digests = (
        islands.open(reference_run.path).archive.read_table("history")["digest"].tolist()
    )
    common_length = min(len(digests), len(reference_digests))
    assert common_length > 6
    assert digests[:common_length] == reference_digests[:common_length]


FAILING_RANK_SCRIPT = """
import sys
from islands import launcher
from islands.cli import main
from islands.model.island import Island

begin_epoch = Island.begin_epoch

def begin_epoch_or_raise(island, *arguments):
    if island.state.epoch == 8 and launcher.get_rank() == int(sys.argv[1]):
        raise ZeroDivisionError("injected error")
    return begin_epoch(island, *arguments)

Island.begin_epoch = begin_epoch_or_raise
sys.exit(main(sys.argv[2:]))
"""


@pytest.mark.parametrize("rank", [0, 2])
def test_exception_on_one_rank_fails_job_and_run_is_resumable(rank):
    result = run_cli(
        rank,
        "--out",
        "run",
        *NO_STOP_ARGUMENTS,
        program=("-c", FAILING_RANK_SCRIPT),
        ranks=3,
        status=1,
    )
    assert result.stderr.count("ZeroDivisionError: injected error") == 1
    assert islands.open("run").status.state == "failed"
    assert islands.resume("run", evaluations=2000).status.state == "finished"


def test_finished_run_is_unmodified_until_limit_is_raised():
    first = islands.run("onemax", out="run", seed=1, evaluations=500).status
    modification_time = Path("run/archive.h5").stat().st_mtime_ns
    assert islands.run("onemax", out="run", evaluations=500, resume=True).status == first
    assert Path("run/archive.h5").stat().st_mtime_ns == modification_time
    with pytest.raises(InputError, match="500 evaluations already"):
        islands.resume("run", evaluations=100)
    with pytest.raises(InputError, match="seed 1"):
        islands.run("onemax", out="run", seed=2, resume=True)
    assert islands.resume("run", evaluations=800).status.evaluations == 800


@pytest.mark.parametrize(
    ("file", "old", "new", "expected"),
    [
        ("french-flag.txt", "23", "32", "french-flag.txt changed"),
        ("french-flag.toml", "steps = 32", "steps = 24", "problem.steps changed"),
    ],
)
def test_changed_problem_requires_rescore(file, old, new, expected):
    main(["init", "french-flag"])
    islands.run("french-flag.toml", out="run", seed=1, evaluations=3000, islands=2)
    Path(file).write_text(Path(file).read_text().replace(old, new))
    with pytest.raises(InputError, match=expected):
        islands.resume("run", evaluations=4000)
    with pytest.raises(InputError, match=expected):
        islands.run("french-flag.toml", out="run", resume=True)
    best = islands.resume("run", evaluations=3500, as_stored=True).best
    Path("best.txt").write_text(best.text)
    rescored = islands.resume("run", evaluations=3504, rescore=True)
    new_score = float(run_cli("score", "french-flag.toml", "best.txt").stdout.split()[1])
    assert rescored.best.score >= new_score
    Path("best.txt").write_text(rescored.best.text)
    assert float(run_cli("score", "run", "best.txt").stdout.split()[1]) == rescored.best.score
    assert islands.replay("run").digest == rescored.status.digest
