"""The worker process, with fitness functions that hang, crash or raise exceptions."""

import os
import signal
import textwrap
from pathlib import Path

import pytest
import support
from support import NO_STOP_ARGUMENTS, run_expecting_error, start_cli, wait_for_exit, wait_until

import islands
from islands.evaluation.protocol import AdvanceRequest
from islands.evaluation.worker import Worker


def write_experiment(body, problem="", search=""):
    """Each call of the function appends its process id and first three bits to calls.txt."""
    imports = "import ctypes, os, time\nLOG = open('calls.txt', 'a', 1)\n"
    definition = "def score(x):\n    print(os.getpid(), *x[:3], file=LOG)\n"
    Path("fitness.py").write_text(
        imports + definition + textwrap.indent(textwrap.dedent(body), "    ")
    )
    Path("e.toml").write_text(
        f'[problem]\nname = "python"\nfunction = "fitness.py:score"\n{problem}\n'
        f'[genome]\nkind = "bits"\nlength = 24\n[search]\n{search}\n'
    )


def read_calls():
    text = Path("calls.txt").read_text() if Path("calls.txt").exists() else ""
    return [line.split() for line in text.splitlines()]


def has_exited(pid):
    try:
        os.kill(int(pid), 0)
    except ProcessLookupError:
        return True
    # In a container, an orphan may remain a zombie.
    stat = Path(f"/proc/{pid}/stat")
    return stat.exists() and ") Z " in stat.read_text()


# No Python signal handler can interrupt this, since it never releases the GIL.
HANG_STATEMENT = "ctypes.PyDLL(None).sleep(1000); ctypes.PyDLL(None).sleep(1000)"


@pytest.mark.parametrize("search", ["", 'scheme = "generational"', 'scheme = "ooops"'])
def test_worker_matches_in_process_run_and_counts_every_call(search):
    write_experiment("return float('nan') if x[0] else x @ range(24)", search=search)
    options = {"evaluations": 6007, "seed": 1, "islands": 3}
    worker_run = islands.run("e.toml", **options)
    assert (
        len(read_calls()),
        worker_run.status.evaluations,
        worker_run.status.check_evaluations,
    ) == (
        6008,
        6007,
        1,
    )
    assert worker_run.status.failed_evaluations == sum(call[1] == "1" for call in read_calls())
    in_process_run = islands.run("e.toml", problem={"worker": False}, **options)
    assert in_process_run.status.digest == worker_run.status.digest


@pytest.mark.parametrize(
    ("search", "uses_replica"), [("", True), ('variation = "variation.py:vary"', False)]
)
def test_replica_is_used_only_with_built_in_operators(monkeypatch, search, uses_replica):
    write_experiment("return x.sum()", search=search)
    Path("variation.py").write_text("def vary(bits, rng): return rng.permutation(bits)")
    request_types, submit = set(), Worker.submit

    def record_and_submit(worker, message):
        request_types.add(type(message))
        submit(worker, message)

    monkeypatch.setattr(Worker, "submit", record_and_submit)
    islands.run("e.toml", evaluations=500, seed=1)
    assert (AdvanceRequest in request_types) == uses_replica


def test_timeout_fails_one_evaluation_and_replays_from_log():
    write_experiment(
        f"""
        if len(open('calls.txt').readlines()) == 30 and os.path.exists('hang'): {HANG_STATEMENT}
        return x.sum()
        """,
        'timeout = "1s"',
    )
    Path("hang").touch()
    run = islands.run("e.toml", evaluations=200, seed=1)
    assert (run.status.evaluations, run.status.failed_evaluations, len(read_calls())) == (
        200,
        1,
        201,
    )
    assert len(run.read_table("timeouts")) == 1
    assert has_exited(read_calls()[29][0])
    Path("hang").unlink()
    assert islands.replay(run.path).digest == run.status.digest
    assert len(read_calls()) == 400


def test_hung_evaluation_does_not_block_checkpoints_or_time_limit():
    write_experiment(
        f"if len(open('calls.txt').readlines()) == 5: {HANG_STATEMENT}\nreturn x.sum()"
    )
    run = islands.run("e.toml", time=4, settings={"archive.checkpoint": "0.5s"})
    assert (run.status.state, run.status.evaluations) == ("stopped", 4)
    assert run.status.checkpoint > 2
    assert has_exited(read_calls()[-1][0])


@pytest.mark.parametrize(("signal_number", "status"), [(signal.SIGTERM, 0), (signal.SIGKILL, -9)])
def test_hung_worker_exits_with_its_rank(signal_number, status):
    write_experiment(
        f"if len(open('calls.txt').readlines()) == 5: {HANG_STATEMENT}\nreturn x.sum()"
    )
    with start_cli("e.toml", "--out", "run", *NO_STOP_ARGUMENTS) as job:
        wait_until(lambda: len(read_calls()) == 5)
        job.send_signal(signal_number)
        wait_for_exit(job, status)
    wait_until(lambda: has_exited(read_calls()[-1][0]))
    if not status:
        assert islands.open("run").status.evaluations == 4


def test_crash_reports_genome_or_counts_as_failure():
    write_experiment(
        "if len(open('calls.txt').readlines()) in (7, 12): os.kill(os.getpid(), 9)\nreturn 1"
    )
    with pytest.raises(islands.IslandsError, match=r"crashed its process \(Killed\)") as caught:
        islands.run("e.toml", evaluations=100, search={"scheme": "random"})
    assert caught.match("The genome:\n" + "".join(read_calls()[-1][1:]))
    run = islands.run("e.toml", evaluations=100, problem={"on_error": "fail"})
    assert run.status.failed_evaluations == 1


def test_exception_on_non_root_rank_fails_job_and_rescore_resumes():
    failing_statement = "if x.sum() == 20 and os.environ['ISLANDS_RANK'] == '1': 1 / 0\n"
    write_experiment(f"{failing_statement}print('chatter', end='')\nreturn min(x.sum(), 20)")
    message = run_expecting_error("e.toml", "--out", "run", *NO_STOP_ARGUMENTS, ranks=2, status=1)
    assert message.count("Traceback") == 1
    assert 'fitness.py", line 5, in score' in message
    assert "ZeroDivisionError" in message
    assert message.partition("The genome:\n")[2].split()[0].count("1") == 20
    assert "islands resume RUN --rescore" in message

    write_experiment("print('chatter', end='')\nreturn x.sum()")
    with pytest.raises(islands.InputError, match=r"fitness\.py changed"):
        islands.resume("run")
    evaluation_limit = islands.open("run").status.evaluations + 3000
    result = support.run_cli("resume", "run", "--rescore", "--evaluations", evaluation_limit)
    assert "chatter" in result.stderr
    assert "chatter" not in result.stdout
    run = islands.open("run")
    assert (run.status.state, run.status.evaluations, run.best.score) == (
        "finished",
        evaluation_limit,
        24,
    )
