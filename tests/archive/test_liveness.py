"""A live run is never taken over, and a killed one always is, wherever the second job runs."""

import errno
import functools
import json
import os
import shutil
import signal
import socket
import threading
import time
from pathlib import Path

import h5py
import msgspec
import pytest
from support import NO_STOP_ARGUMENTS, run_cli_in_process, start_cli, wait_for_exit, wait_until

import islands
from islands.archive import liveness, wakeup
from islands.archive.live import (
    HEARTBEAT_INTERVAL_SECONDS,
    Heartbeat,
    LiveDirectory,
    Manifest,
    Owner,
    SegmentEntry,
)
from islands.archive.reader import Archive, is_run
from islands.cli import main, stop

RUN = Path("run")
SHORT_INTERVAL_SCRIPT = """
import sys
from islands.cli import main
from islands.runtime import checkpoint_writer

checkpoint_writer.HEARTBEAT_INTERVAL_SECONDS = 0.1
sys.exit(main(sys.argv[1:]))
"""


@pytest.fixture
def job():
    program = ("-c", SHORT_INTERVAL_SCRIPT)
    with start_cli(
        "onemax", "--out", RUN, "--quiet", *NO_STOP_ARGUMENTS, program=program
    ) as process:
        wait_until(lambda: list(RUN.glob("live/heartbeat-*")))
        yield process


@pytest.fixture
def other_host(monkeypatch):
    """This process cannot reach the writer's socket."""
    monkeypatch.setattr(wakeup, "get_socket_namespace", lambda: "another machine")
    monkeypatch.setattr(liveness, "PROBE_POLL_SECONDS", 0.02)


@pytest.fixture
def short_timeout(monkeypatch):
    monkeypatch.setattr(liveness, "PROBE_TIMEOUT_SECONDS", 0.1)


def get_state(run=RUN):
    liveness.clear_confirmations()
    with Archive(run) as archive:
        return archive.get_status().state


def kill_process(process):
    process.kill()
    wait_for_exit(process, None)


def create_failing_function(error_number):
    def fail(*arguments, **options):
        raise OSError(error_number, os.strerror(error_number))

    return fail


def assert_protected_and_stoppable(job):
    assert get_state() == "running"
    with pytest.raises(islands.InputError, match=f"being written by process {job.pid} "):
        islands.resume(RUN, time=0.01)
    assert "stopped after" in run_cli_in_process("stop", RUN)
    wait_for_exit(job)


def assert_resumable():
    assert get_state() == "interrupted"
    assert islands.resume(RUN, time=0.01).status.state == "stopped"
    assert [path.name for path in RUN.iterdir()] == ["archive.h5"]


@pytest.mark.parametrize("skew_seconds", [-(10**8), 10, 7200, 10**8])
def test_live_run_is_protected_under_clock_skew(job, other_host, monkeypatch, skew_seconds):
    monkeypatch.setattr(time, "time", lambda clock=time.time: clock() + skew_seconds)
    assert_protected_and_stoppable(job)


@pytest.mark.parametrize("skew_seconds", [-(10**8), 10**8])
def test_killed_run_resumes_under_clock_skew(
    job, other_host, short_timeout, monkeypatch, skew_seconds
):
    kill_process(job)
    monkeypatch.setattr(time, "time", lambda clock=time.time: clock() + skew_seconds)
    assert_resumable()


def test_live_run_is_protected_from_another_pid_namespace(job, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(os, "kill", create_failing_function(errno.ESRCH))
        assert_protected_and_stoppable(job)


def test_live_run_is_protected_when_every_read_is_cached(job, other_host, monkeypatch):
    with Archive(RUN) as archive:
        live, owner = LiveDirectory(RUN), archive.manifest.owner
    with monkeypatch.context() as patch:
        patch.setattr(Path, "read_bytes", functools.cache(Path.read_bytes))
        patch.setattr(Path, "exists", functools.cache(Path.exists))
        patch.setattr(os, "listdir", functools.cache(os.listdir))
        cached_heartbeat = live.read_heartbeat(owner)
        with pytest.raises(islands.InputError, match="being written"):
            islands.resume(RUN, time=0.01)
        assert live.read_heartbeat(owner) == cached_heartbeat
    assert_protected_and_stoppable(job)


def test_expiry_of_a_cached_heartbeat_does_not_confirm_liveness(
    job, other_host, short_timeout, monkeypatch
):
    kill_process(job)
    with Archive(RUN) as archive:
        owner = archive.manifest.owner
    last = LiveDirectory(RUN).read_heartbeat(owner)
    cached = [msgspec.structs.replace(last, time=last.time - 30)] * 3
    monkeypatch.setattr(
        LiveDirectory, "read_heartbeat", lambda *_: cached.pop() if cached else last
    )
    assert get_state() == "interrupted"


def test_stale_listing_of_an_ended_run_is_read_again(job, monkeypatch):
    stale_listings = {LiveDirectory(RUN).path: [path.name for path in (RUN / "live").iterdir()]}
    run_cli_in_process("stop", RUN)
    list_directory = os.listdir
    monkeypatch.setattr(
        os, "listdir", lambda path: stale_listings.pop(path, None) or list_directory(path)
    )
    assert get_state() == "stopped"
    assert not stale_listings


def test_reader_without_write_permission_follows_the_heartbeat(job, other_host, monkeypatch):
    monkeypatch.setattr(Path, "touch", create_failing_function(errno.EROFS))
    monkeypatch.setattr(os, "utime", create_failing_function(errno.EROFS))
    assert get_state() == "running"
    kill_process(job)
    monkeypatch.setattr(liveness, "PROBE_TIMEOUT_SECONDS", 0.1)
    assert get_state() == "interrupted"


def test_killed_local_run_resumes_without_a_probe(job, monkeypatch):
    kill_process(job)
    monkeypatch.delattr(liveness, "_probe_writer")
    assert_resumable()


def test_only_the_first_reader_waits_for_the_timeout(job, other_host, short_timeout, monkeypatch):
    kill_process(job)
    with Archive(RUN) as archive:
        assert archive.get_status(wait=False).state == "running"
        assert archive.get_status().state == "interrupted"
    monkeypatch.delattr(liveness, "_probe_writer")
    assert_resumable()


def test_wait_for_the_timeout_is_not_job_time(job, other_host, monkeypatch):
    kill_process(job)
    elapsed = []
    monkeypatch.setattr(liveness, "_probe_writer", lambda *_: elapsed.append(3600))
    monkeypatch.setattr(
        time, "monotonic", lambda clock=time.monotonic: clock() + any(elapsed) * 3600
    )
    assert islands.resume(RUN, time="30m", evaluations=100).status.state == "finished"


def test_suspended_local_run_is_not_taken_over(job, short_timeout, monkeypatch):
    monkeypatch.setattr(liveness, "WAKEUP_TIMEOUT_SECONDS", 0.01)
    job.send_signal(signal.SIGSTOP)
    # More wake-ups than the socket's queue holds.
    for _ in range(600):
        assert LiveDirectory(RUN).read_manifest().owner.send_wakeup()
    with pytest.raises(islands.InputError, match="being written"):
        islands.resume(RUN, time=0.01)
    job.send_signal(signal.SIGCONT)
    assert_protected_and_stoppable(job)


def test_writer_that_recovers_from_a_stall_is_alive_again(job, other_host, monkeypatch):
    job.send_signal(signal.SIGSTOP)
    with monkeypatch.context() as patch:
        patch.setattr(liveness, "PROBE_TIMEOUT_SECONDS", 0.1)
        wait_until(lambda: get_state() == "interrupted")
    job.send_signal(signal.SIGCONT)
    wait_until(lambda: not list(RUN.glob("live/probe-*")))
    assert_protected_and_stoppable(job)


def test_copy_of_a_live_run_can_be_resumed(job, short_timeout):
    shutil.copytree(RUN, "copy", ignore=shutil.ignore_patterns(".live-*"))
    assert get_state("copy") == "interrupted"
    assert islands.resume("copy", time=0.01).status.state == "stopped"
    assert get_state() == "running"


def test_run_that_ends_after_it_was_opened_is_not_interrupted(job):
    with Archive(RUN) as archive:
        run_cli_in_process("stop", RUN)
        wait_for_exit(job)
        assert archive.get_status().state == "running"


def test_stop_fails_if_the_run_does_not_stop(job, monkeypatch, capsys):
    monkeypatch.setattr(stop, "STOP_TIMEOUT_SECONDS", 0)
    monkeypatch.setattr(liveness, "WAKEUP_TIMEOUT_SECONDS", 0.01)
    job.send_signal(signal.SIGSTOP)
    assert main(["stop", str(RUN)]) == 1
    assert "has not stopped" in capsys.readouterr().err
    job.send_signal(signal.SIGCONT)
    wait_for_exit(job)
    assert get_state() == "stopped"


def test_stop_fails_if_the_run_is_killed_meanwhile(job, monkeypatch, capsys):
    job.send_signal(signal.SIGSTOP)
    wait_for_response = stop.wait_for_response
    monkeypatch.setattr(
        stop,
        "wait_for_response",
        lambda *arguments: kill_process(job) or wait_for_response(*arguments),
    )
    assert main(["stop", str(RUN)]) == 1
    assert "interrupted after" in capsys.readouterr().err


def test_stop_request_to_a_killed_run_does_not_stop_its_successor(job, other_host, short_timeout):
    kill_process(job)
    run_cli_in_process("stop", RUN)
    assert islands.resume(RUN, evaluations=100).status.state == "finished"


def test_forked_child_does_not_keep_the_socket_open():
    listener = wakeup.WakeupSocket("forked" + os.urandom(4).hex())
    parent_end, child_end = socket.socketpair()
    with parent_end, child_end:
        if not (child_id := os.fork()):
            child_end.send(b".")
            child_end.recv(1)
            os._exit(0)
        parent_end.recv(1)
        listener.close()
        is_open = wakeup.send_wakeup(listener._token, listener.namespace)
        parent_end.send(b".")
    os.waitpid(child_id, 0)
    assert is_open is False


def test_heartbeats_make_under_one_metadata_operation_a_second(monkeypatch):
    operations, counts = [], []
    heartbeat_count = 5

    def record_calls(name, function):
        def call(*arguments, **options):
            if threading.current_thread().name == "heartbeat":
                operations.append(name)
            return function(*arguments, **options)

        return call

    def wait(self, timeout):
        assert timeout == HEARTBEAT_INTERVAL_SECONDS
        counts.append(len(operations))
        if len(counts) == heartbeat_count + 1:
            (RUN / "live/stop").write_text("")

    for name in ("open", "replace", "rename", "unlink", "listdir", "scandir", "stat", "utime"):
        monkeypatch.setattr(os, name, record_calls(name, getattr(os, name)))
    monkeypatch.setattr("io.open", record_calls("io.open", open))
    monkeypatch.setattr(wakeup.WakeupSocket, "wait", wait)
    islands.run("onemax", out=RUN, evaluations=10**12, stop={"when_solved": False})
    assert 0 < counts[heartbeat_count] / (heartbeat_count * HEARTBEAT_INTERVAL_SECONDS) < 1


def write_format_1_directory():
    """Create the directory of a killed 0.2.0 job. Return its heartbeat's path and content."""
    live = RUN / "live"
    (live / "manifest-000000003").mkdir(parents=True)
    segment_name = "000001-merged-0123456789ab.h5"
    shutil.copy(Path(__file__).with_name("stored") / "0.2-order.h5", live / segment_name)
    with h5py.File(live / segment_name) as file:
        last, status = int(file.attrs["last"]), json.loads(file["info"][()])["status"]
    # A process id that exists here, which proves nothing.
    owner = {"token": "0123456789ab", "host": socket.gethostname(), "process": os.getpid()}
    segments = [{"name": segment_name, "last": last}]
    manifest = {"number": 3, "owner": owner, "time": 1.5e9, "segments": segments, "last": last}
    (live / "manifest-000000003/manifest.json").write_text(json.dumps(manifest))
    heartbeat = {"owner": owner, "time": 1.5e9, "status": status | {"state": "running"}}
    (heartbeat_path := live / "heartbeat-0123456789ab.json").write_text(json.dumps(heartbeat))
    return heartbeat_path, heartbeat


def test_directory_of_a_killed_format_1_job_resumes(short_timeout):
    _, heartbeat = write_format_1_directory()
    assert is_run(RUN)
    assert not islands.open(RUN).archive.is_live
    limit = heartbeat["status"]["evaluations"] + 100
    resumed = islands.resume(RUN, evaluations=limit, settings={"stop.when_solved": False})
    assert resumed.status.evaluations == limit


def test_live_format_1_job_is_not_taken_over(monkeypatch):
    heartbeat_path, heartbeat = write_format_1_directory()

    def write_next_heartbeat(seconds):
        heartbeat["time"] += 0.5
        heartbeat_path.write_text(json.dumps(heartbeat))

    monkeypatch.setattr(time, "sleep", write_next_heartbeat)
    with pytest.raises(islands.InputError, match="being written"):
        islands.resume(RUN, evaluations=10**6)


@pytest.mark.parametrize(
    ("struct", "keys"),
    [
        (Owner, ("token", "host", "process", "socket_namespace", "directory_id")),
        (SegmentEntry, ("name", "last")),
        (Manifest, ("number", "owner", "time", "segments", "last")),
        (Heartbeat, ("owner", "time", "status")),
    ],
)
def test_stored_keys_are_pinned(struct, keys):
    assert struct.__struct_encode_fields__ == keys
    with pytest.raises(msgspec.ValidationError, match="unknown field"):
        msgspec.convert({"renamed": 0}, struct)
