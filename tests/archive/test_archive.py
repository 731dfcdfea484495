"""Commits, merging, ownership and damage, with a writer that stores synthetic rows."""

import errno
import io
import itertools
import json
import math
import os
import random
import shutil
import stat
from pathlib import Path

import h5py
import numpy as np
import pytest

from islands.archive import segment
from islands.archive.live import Owner
from islands.archive.metadata import RunMetadata, Status
from islands.archive.reader import Archive
from islands.archive.tables import TABLE_DTYPES, create_scheme_table_dtype
from islands.archive.writer import ArchiveWriter
from islands.errors import InputError, IslandsError
from islands.schema import ARCHIVE_FORMAT

RUN = Path("run")
ZERO_COUNTERS = dict.fromkeys(
    ["evaluations", "failed_evaluations", "seconds", "islands", "ranks", "donors_received"], 0
)
STATUS = Status(state="running", digest="", checkpoint=0, best=None, **ZERO_COUNTERS)
METADATA = RunMetadata(name="test", seed=0, reproducible=False, phases=[], status=STATUS)
ELITES_DTYPE = create_scheme_table_dtype("elites", {"bin": int, "score": "f4", "is_new": bool})


def build_commit(number):
    """Return the arguments of a commit with three rows, whose ids count up from 1 over the run."""
    rows = np.zeros(3, TABLE_DTYPES["stays"])
    rows["id"], rows["checkpoint"] = np.arange(3) + 3 * number + 1, number
    return METADATA, {"stays": rows}, {f"states/{number}": b"state %d" % number}


def append_commits(writer, commit_count):
    for _ in range(commit_count):
        writer.commit(*build_commit(writer.last_checkpoint + 1))
        writer.compact_segments(METADATA)
    return writer


def create_run(commit_count):
    return append_commits(ArchiveWriter.create(RUN, *build_commit(0)), commit_count - 1)


def claim_run():
    with Archive(RUN) as archive:
        return ArchiveWriter.claim(archive)


def count_verified_commits():
    with Archive(RUN) as archive:
        last = archive.last_checkpoint
        assert archive.read_table("stays")["id"].tolist() == list(range(1, 3 * last + 4))
        assert archive.read_state(last) == b"state %d" % last
        return last + 1


@pytest.fixture
def dead_writers(monkeypatch):
    """Every writer counts as dead, so that a test can claim a run at any time."""
    monkeypatch.setattr(Owner, "is_known_dead", lambda owner: True)


@pytest.fixture
def no_retry_delay(monkeypatch):
    monkeypatch.setattr("islands.archive.writer.RETRY_DELAYS_SECONDS", (0, 0))


def test_merging_bounds_the_file_and_checkpoint_counts():
    writer = create_run(31)
    assert len(list(RUN.rglob("*.h5"))) == 1 + 3 + 3
    assert count_verified_commits() == 31
    writer.finish(METADATA)
    assert list(RUN.iterdir()) == [RUN / "archive.h5"]
    with Archive(RUN / "archive.h5") as archive:
        assert archive.list_checkpoints() == [0, 4, 8, 12, 16, 20, 24, 28, 29, 30]
        assert archive.read_commit_rows("stays", 7)["id"].tolist() == [22, 23, 24]
    with h5py.File(RUN / "archive.h5") as file:
        assert file["stays"]["id"].tolist() == list(range(1, 94))
        assert json.loads(file["info"][()])["name"] == "test"


class SimulatedKill(BaseException):
    pass


def test_kill_at_any_file_operation_loses_no_commit(dead_writers, monkeypatch):
    create_run(2).finish(METADATA)
    shutil.copytree(RUN, "original")
    remaining_operation_count = math.inf

    def add_kill_point(function):
        def call_or_kill(*arguments, **options):
            nonlocal remaining_operation_count
            remaining_operation_count -= 1
            if remaining_operation_count < 0:
                raise SimulatedKill
            return function(*arguments, **options)

        return call_or_kill

    for name in ("rename", "replace", "unlink", "rmdir", "mkdir"):
        monkeypatch.setattr(os, name, add_kill_point(getattr(os, name)))
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    for kill_index in range(1000):
        remaining_operation_count, commit_count = kill_index, 2
        try:
            writer = claim_run()
            for _ in range(2):
                writer.commit(*build_commit(commit_count))
                commit_count += 1
                writer.compact_segments(METADATA)
            writer.finish(METADATA)
            break
        except SimulatedKill:
            remaining_operation_count = math.inf
        assert (stored_count := count_verified_commits()) >= commit_count
        append_commits(claim_run(), 1).finish(METADATA)
        assert count_verified_commits() == stored_count + 1
        assert list(RUN.iterdir()) == [RUN / "archive.h5"]
        shutil.rmtree(RUN)
        shutil.copytree("original", RUN)
    assert 20 < kill_index < 999


@pytest.mark.parametrize("new_writer_finishes", [False, True])
def test_commit_fails_after_ownership_takeover(dead_writers, new_writer_finishes):
    old_writer = create_run(3)
    new_writer = append_commits(claim_run(), 3)
    if new_writer_finishes:
        new_writer.finish(METADATA)
        claim_run()
    for write in (lambda: append_commits(old_writer, 1), lambda: old_writer.finish(METADATA)):
        with pytest.raises(InputError, match="another job has taken over"):
            write()
    assert count_verified_commits() == 6


def test_only_one_of_two_concurrent_claims_succeeds(dead_writers):
    create_run(2).finish(METADATA)
    with Archive(RUN) as first, Archive(RUN) as second:
        writer = ArchiveWriter.claim(first)
        with pytest.raises(InputError, match="another job"):
            ArchiveWriter.claim(second)
    append_commits(writer, 1)
    assert count_verified_commits() == 3


def test_previous_owner_takes_no_requests(dead_writers):
    old_writer = create_run(1)
    new_writer = claim_run()
    new_writer.live.send_request(new_writer.owner, "stop")
    assert (old_writer.take_requests(), new_writer.take_requests()) == ([], ["stop"])


@pytest.mark.parametrize("free_bytes", [0, 500, 9000, 13_000])
def test_full_disk_raises_and_preserves_the_last_commit(monkeypatch, no_retry_delay, free_bytes):
    writer = create_run(3)

    class SizeLimitedFile(io.FileIO):
        def write(self, data):
            if self.tell() + len(data) > free_bytes:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            return super().write(data)

    class FullDiskFile(segment._DeferredErrorFile, SizeLimitedFile):
        pass

    monkeypatch.setattr(segment, "_DeferredErrorFile", FullDiskFile)
    for write in (lambda: writer.finish(METADATA), lambda: append_commits(writer, 1)):
        with pytest.raises(IslandsError, match="No space left on device"):
            write()
    assert count_verified_commits() == 3
    assert len(list(RUN.rglob("*.h5"))) == 3


@pytest.mark.parametrize("file_index", range(3))
def test_missing_file_error_names_the_file(dead_writers, file_index):
    create_run(2).finish(METADATA)
    append_commits(claim_run(), 3)
    missing_path = sorted(RUN.rglob("*.h5"))[file_index]
    missing_path.unlink()
    with pytest.raises(InputError, match=f"{missing_path.name} is missing"):
        Archive(RUN)


def test_newer_format_is_rejected_with_upgrade_advice():
    create_run(1).finish(METADATA)
    with h5py.File(RUN / "archive.h5", "r+") as file:
        file.attrs["format"] = ARCHIVE_FORMAT + 1
    with pytest.raises(InputError, match="Upgrade Islands"):
        Archive(RUN)


def test_corrupted_file_raises_or_returns_correct_data():
    create_run(2).finish(METADATA)
    path, rng, error_count = RUN / "archive.h5", random.Random(1), 0
    original = path.read_bytes()
    for start in range(0, len(original), 700):
        corrupted = bytearray(original)
        corrupted[start : start + 64] = rng.choice([bytes(64), b""])
        path.write_bytes(corrupted)
        try:
            assert count_verified_commits() == 2
        except InputError as error:
            assert "damaged" in str(error)
            error_count += 1
    assert error_count > 10


@pytest.mark.parametrize("has_effect", [False, True])
@pytest.mark.parametrize("operation", ["fsync", "rename", "mkdir"])
def test_commit_retries_after_a_transient_error(monkeypatch, no_retry_delay, operation, has_effect):
    writer, original = create_run(1), getattr(os, operation)
    for failing_call in range(4 if operation == "fsync" else 1):
        calls = itertools.count()

        def fail_once(*arguments, calls=calls, failing_call=failing_call):
            is_failing = next(calls) == failing_call
            if has_effect or not is_failing:
                original(*arguments)
            if is_failing:
                raise OSError(errno.EIO, os.strerror(errno.EIO))

        previous_number = writer.live.read_manifest().number
        with monkeypatch.context() as patch:
            patch.setattr(os, operation, fail_once)
            writer.commit(*build_commit(writer.last_checkpoint + 1))
        assert next(calls) > failing_call
        assert count_verified_commits() == failing_call + 2
        assert writer.live.read_manifest().number - previous_number in (1, 2)


def test_commit_succeeds_without_directory_fsync(monkeypatch):
    def sync_files_only(descriptor):
        if stat.S_ISDIR(os.fstat(descriptor).st_mode):
            raise OSError(errno.EINVAL, os.strerror(errno.EINVAL))

    monkeypatch.setattr(os, "fsync", sync_files_only)
    create_run(2).finish(METADATA)
    assert count_verified_commits() == 2


def append_elite(writer):
    """Commit one row of the scheme table `elites`, whose `bin` is the commit's number."""
    number = writer.last_checkpoint + 1
    metadata, rows, blobs = build_commit(number)
    rows["elites"] = np.array([(number, 0.5, True, 0.0, number)], ELITES_DTYPE)
    writer.commit(metadata, rows, blobs)
    writer.compact_segments(metadata)


def test_scheme_table_is_merged_from_the_segments_that_have_it():
    writer = create_run(2)
    for _ in range(4):
        append_elite(writer)
        append_commits(writer, 1)
    for is_finished in (False, True):
        if is_finished:
            writer.finish(METADATA)
        with Archive(RUN) as archive:
            assert archive.table_dtypes == TABLE_DTYPES | {"elites": ELITES_DTYPE}
            expected = [(number, 0.5, True, 0.0, number) for number in (2, 4, 6, 8)]
            assert archive.read_table("elites").tolist() == expected
            row_counts = [len(archive.read_commit_rows("elites", number)) for number in range(10)]
            assert row_counts == [0, 0, 1, 0, 1, 0, 1, 0, 1, 0]
    with h5py.File(RUN / "archive.h5") as file:
        assert file["scheme_tables/elites"]["bin"].tolist() == [2, 4, 6, 8]


def test_scheme_table_can_be_added_to_a_format_1_run():
    RUN.mkdir()
    shutil.copy(Path(__file__).with_name("stored") / "0.2-wave.h5", RUN / "archive.h5")
    with Archive(RUN) as archive:
        assert archive.table_dtypes == TABLE_DTYPES
        history = archive.read_table("history")
    writer = claim_run()
    append_elite(writer)
    writer.finish(METADATA)
    with Archive(RUN) as archive:
        assert archive.read_table("elites")["bin"].tolist() == [archive.last_checkpoint]
        assert archive.read_table("history").tobytes() == history.tobytes()


def test_scheme_table_group_is_optional():
    create_run(2).finish(METADATA)
    with h5py.File(RUN / "archive.h5", "r+") as file:
        del file["scheme_tables"]
    assert count_verified_commits() == 2


def test_modified_scheme_table_fails_its_checksum():
    writer = create_run(1)
    append_elite(writer)
    writer.finish(METADATA)
    with h5py.File(RUN / "archive.h5", "r+") as file:
        file["scheme_tables/elites"][0] = np.zeros((), ELITES_DTYPE)
    with Archive(RUN) as archive, pytest.raises(InputError, match="elites fails its checksum"):
        archive.read_table("elites")


def test_changed_scheme_table_columns_are_rejected():
    append_elite(create_run(1))
    other_dtype = create_scheme_table_dtype("elites", {"bin": float})
    with Archive(RUN) as archive:
        archive.check_table_dtypes({"elites": ELITES_DTYPE, "other": other_dtype})
        with pytest.raises(InputError, match=r"'elites'.*new name"):
            archive.check_table_dtypes({"elites": other_dtype})


@pytest.mark.parametrize(
    ("name", "columns", "message"),
    [
        ("history", {"a": int}, "'history' is reserved"),
        ("a/b", {"a": int}, "'a/b' must be a letter"),
        ("elites", {"seconds": float}, "'seconds' is reserved"),
        ("elites", {"label": "S8"}, "'label'.*expected a Boolean"),
        ("elites", {"position": "3f4"}, "'position'.*expected a Boolean"),
        ("elites", {"size": "large"}, "'size'.*expected a Boolean"),
    ],
)
def test_invalid_scheme_table_is_rejected(name, columns, message):
    with pytest.raises(ValueError, match=message):
        create_scheme_table_dtype(name, columns)
