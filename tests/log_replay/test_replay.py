"""A replay reports a corrupt log at the first island and epoch that differ."""

import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
from simulation import run_simulated_job, run_simulated_replay
from support import run_expecting_error

from islands.archive.reader import Archive
from islands.errors import InputError
from islands.log_replay.observers import ReplayObserver
from islands.log_replay.runner import Replay

EVALUATION_COUNT = 15_000


@pytest.fixture(scope="module")
def original_run(tmp_path_factory):
    directory = tmp_path_factory.mktemp("replay") / "run"
    settings = {"stop.evaluations": EVALUATION_COUNT, "stop.when_solved": False}
    run_simulated_job(
        1, experiment="french-flag", out=directory, islands=3, seed=1, settings=settings
    )
    return directory


def replay_locally(directory, **replay_fields):
    with Archive(directory) as archive:
        return Replay(archive, **replay_fields).run()


def corrupt_copy(original_run, table, column, change_value):
    """Copy the run to `run`, change one value in the middle of a table, and return the old row."""
    shutil.copytree(original_run, "run")
    with h5py.File("run/archive.h5", "r+") as file:
        rows = file[table][:]
        index = len(rows) // 2
        row = rows[index].copy()
        rows[column][index] = change_value(row[column])
        file[table][:] = rows
    return row


@pytest.mark.parametrize(
    ("table", "column", "change_value"),
    [
        ("epochs", "digest", lambda digest: digest ^ 1),
        ("epochs", "evaluations", lambda count: count - 1),
        ("migrations", "id", lambda gene_id: gene_id + 1),
        ("migrations", "source", lambda island: island + 50),
        ("migrations", "report", lambda report_number: report_number + 1000),
    ],
)
def test_corrupt_island_row_is_located(original_run, table, column, change_value):
    row = corrupt_copy(original_run, table, column, change_value)
    results = [replay_locally("run"), *(run_simulated_replay("run", ranks) for ranks in (1, 3))]
    for result in results:
        assert not result.verified
        assert result.difference.startswith(f"island {row['island']}, epoch {row['epoch']}:")


def test_corrupt_ooopse_row_is_located(original_run):
    row = corrupt_copy(original_run, "history", "digest", lambda digest: digest ^ 1)
    expected = f"report {row['report']} of island {row['island']}"
    assert expected in run_simulated_replay("run").difference


def test_corrupt_timestamp_fails_checksum(original_run):
    corrupt_copy(original_run, "epochs", "seconds", lambda seconds: seconds + 1)
    assert "epochs fails its checksum" in run_simulated_replay("run").difference


def test_replay_command_exits_with_status_1_and_modifies_nothing(original_run):
    row = corrupt_copy(original_run, "migrations", "id", lambda gene_id: gene_id + 1)
    content = Path("run/archive.h5").read_bytes()
    message = run_expecting_error("replay", "run", status=1, ranks=2)
    assert f"island {row['island']}, epoch {row['epoch']}" in message
    assert [path.name for path in Path("run").iterdir()] == ["archive.h5"]
    assert Path("run/archive.h5").read_bytes() == content


def test_new_engine_version_rejects_replay_and_resumes_from_genomes(original_run, monkeypatch):
    shutil.copytree(original_run, "run")
    before = run_simulated_job(1, out=Path("run"))
    monkeypatch.setattr("islands.loading.components.ENGINE_VERSION", 10**6)
    with pytest.raises(InputError, match=r"Islands \d+\.\d+"):
        run_simulated_replay("run")
    settings = {"stop.evaluations": EVALUATION_COUNT + 3}
    after = run_simulated_job(1, out=Path("run"), settings=settings)
    assert after.best.score == before.best.score
    result = run_simulated_replay("run", first_checkpoint=after.checkpoint - 1)
    assert (result.verified, result.digest) == (True, after.digest)


class CountingObserver(ReplayObserver):
    """Advances islands by at most 100 evaluations, and finishes after `limit` evaluations."""

    def __init__(self, limit=np.inf):
        self.limit = limit
        self.calls = []
        self.step_sizes = []
        self.birth_count = 0
        self._counts = {}

    @property
    def is_finished(self):
        return sum(self._counts.values()) >= self.limit

    def needs_births(self, checkpoint):
        return True

    def on_interval_start(self, checkpoint, state):
        self.calls.append(("start", checkpoint, len(state.islands)))

    def on_islands_created(self, islands):
        self._counts = {island.number: island.search_loop.evaluation_count for island in islands}
        self.calls.append(("islands", sorted(self._counts)))

    def before_advance(self, island, max_count):
        return min(max_count, 100)

    def after_advance(self, island):
        count = island.search_loop.evaluation_count
        self.step_sizes.append(count - self._counts[island.number])
        self._counts[island.number] = count

    def on_rows(self, rows, checkpoint):
        self.birth_count += len(rows["births"])

    def on_interval_end(self, checkpoint):
        self.calls.append(("end", checkpoint))


def test_observer_sees_every_evaluation_without_changing_result(original_run):
    observer = CountingObserver()
    result = replay_locally(original_run, observer=observer)
    with Archive(original_run) as archive:
        assert (result.verified, result.digest) == (True, archive.get_status().digest)
    assert observer.calls == [("start", 1, 3), ("islands", [0, 1, 2]), ("end", 1)]
    assert sum(observer.step_sizes) == observer.birth_count == EVALUATION_COUNT
    assert max(observer.step_sizes) <= 100


def test_finished_observer_ends_replay_early(original_run):
    observer = CountingObserver(limit=1000)
    result = replay_locally(original_run, observer=observer)
    assert result.verified
    assert 1000 <= result.evaluations == observer.birth_count < 1100
    assert observer.calls[-1] == ("end", 1)
