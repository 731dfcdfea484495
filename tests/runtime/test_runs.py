"""Complete runs over a transport with random delays."""

import logging
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from simulation import run_simulated_job, run_simulated_replay

from islands.archive.checkpoints import read_checkpoint
from islands.archive.reader import Archive
from islands.log_replay.observers import ReplayObserver
from islands.model.messages import PayloadType

SCHEME_SETTINGS = {"default": {}, "ooops": {"search.scheme": "ooops", "search.population": 12}}


def run_french_flag(directory, evaluations, scheme="default", ranks=1, overrides=None, **options):
    all_settings = {
        "stop.evaluations": evaluations,
        "stop.when_solved": False,
        "archive.checkpoint": "30ms",
        **SCHEME_SETTINGS[scheme],
        **(overrides or {}),
    }
    return run_simulated_job(
        ranks, experiment="french-flag", out=Path(directory), settings=all_settings, **options
    )


def read_table(name):
    with Archive("run") as archive:
        return archive.read_table(name)


class BirthCollector(ReplayObserver):
    def __init__(self):
        self.batches = []

    def needs_births(self, checkpoint):
        return True

    def on_rows(self, rows, checkpoint):
        self.batches.append(rows["births"])


@pytest.mark.parametrize(("scheme", "evaluations"), [("default", 6000), ("ooops", 600)])
@pytest.mark.parametrize("ranks", [2, 5])
def test_asynchronous_run_replays_on_other_rank_counts(scheme, evaluations, ranks):
    overrides = {"archive.checkpoint": "2ms"}
    status = run_french_flag(
        "run", evaluations, scheme, ranks, overrides, seed=ranks, delay_seed=ranks
    )
    assert status.evaluations == evaluations
    assert status.donors_received > 0
    assert status.checkpoint > 1
    for result in (run_simulated_replay("run"), run_simulated_replay("run", ranks=3)):
        assert (result.difference, result.digest) == (None, status.digest)


@settings(max_examples=12)
@given(
    st.integers(1, 300), st.integers(1, 9), st.integers(1, 3), st.sampled_from([*SCHEME_SETTINGS])
)
def test_evaluation_limit_is_met_exactly(tmp_path_factory, evaluations, islands, ranks, scheme):
    directory = tmp_path_factory.mktemp("limit") / "run"
    status = run_french_flag(directory, evaluations, scheme, ranks, islands=islands, seed=1)
    assert (status.state, status.evaluations) == ("finished", evaluations)


@pytest.mark.parametrize(("scheme", "evaluations"), [("default", 6000), ("ooops", 500)])
def test_reproducible_run_is_independent_of_ranks_delays_and_stops(scheme, evaluations):
    options = {"scheme": scheme, "islands": 4, "seed": 9, "reproducible": True}
    expected_digest = run_french_flag("serial", evaluations, **options).digest
    parallel = run_french_flag("parallel", evaluations, ranks=4, delay_seed=1, **options)
    assert parallel.digest == expected_digest
    stopped = run_french_flag("stopped", evaluations, ranks=3, seconds=0.02, **options)
    assert stopped.state == "stopped"
    for ranks in (2, 5):
        run_simulated_job(ranks, out=Path("stopped"), seconds=0.08)
    assert run_simulated_job(1, out=Path("stopped")).digest == expected_digest
    assert run_simulated_replay("stopped", ranks=2).digest == expected_digest


def test_reproducible_run_finds_same_solution_on_any_rank_count():
    Path("dot.txt").write_text(".....\n.122.\n.....\n")
    Path("dot.toml").write_text('[problem]\nname="pattern"\ntarget="dot.txt"\nsteps=8\nhold=2\n')
    options = {"experiment": "dot.toml", "islands": 5, "seed": 4, "reproducible": True}
    first, second = (run_simulated_job(n, out=Path(f"ranks{n}"), **options) for n in (1, 3))
    assert first.best.solved
    assert (first.best, first.digest) == (second.best, second.digest)


def test_single_rank_run_depends_only_on_seed():
    digests = [
        run_french_flag(name, 3000, islands=3, seed=seed).digest
        for name, seed in zip("abc", (5, 5, 6), strict=True)
    ]
    assert digests[0] == digests[1] != digests[2]


@pytest.mark.parametrize("scheme", SCHEME_SETTINGS)
def test_resizing_preserves_best_individual_ids_and_history(scheme):
    statuses = [run_french_flag("run", 400, scheme, ranks=2, islands=4, seed=2)]
    for island_count, limit in ((7, 900), (1, 1000), (3, 1500)):
        status = run_simulated_job(
            2, out=Path("run"), islands=island_count, settings={"stop.evaluations": limit}
        )
        assert (status.islands, status.evaluations) == (island_count, limit)
        statuses.append(status)
    scores = [status.best.score for status in statuses]
    assert scores == sorted(scores)
    with Archive("run") as archive:
        assert max(island.number for island in read_checkpoint(archive).islands) == 8
    assert (np.diff(read_table("history")["evaluations"]) >= 0).all()
    epochs = read_table("epochs")
    assert set(epochs["island"]) == set(range(9))
    for island in range(9):
        island_epochs = epochs["epoch"][epochs["island"] == island]
        assert island_epochs.tolist() == list(range(1, len(island_epochs) + 1))

    collector = BirthCollector()
    assert run_simulated_replay("run", ranks=3, observer=collector).digest == statuses[-1].digest
    births = np.concatenate(collector.batches)
    assert len(births) == 1500
    assert np.nanmax(births["score"]) == scores[-1]
    if scheme == "default":
        assert len(set(births["id"])) == 1500


def test_donors_received_equals_logged_migrations():
    status = run_french_flag("run", 6000, islands=3, seed=1)
    migrations = read_table("migrations")
    donors = migrations[migrations["cargo"] != PayloadType.PARENT]
    assert (donors["source"] != donors["island"]).sum() == status.donors_received > 0


def test_stagnation_limit_ends_run():
    status = run_french_flag("run", 10**9, islands=2, seed=1, overrides={"stop.stagnation": 3000})
    assert (status.state, status.reason) == ("finished", "stagnation")
    assert status.evaluations >= read_table("champions")["evaluations"][-1] + 3000


def test_run_time_limit_is_summed_over_jobs():
    first = run_french_flag("run", 10**9, seed=1, seconds=0.1, overrides={"stop.time": "0.5s"})
    assert first.state == "stopped"
    status = run_simulated_job(1, out=Path("run"))
    assert (status.state, status.reason) == ("finished", "time")
    assert status.seconds >= 0.5
    # A limit that applied to each job would let the second job run for 0.5 s of its own.
    extended = run_simulated_job(1, out=Path("run"), settings={"stop.time": "0.4s"})
    assert extended.reason == "time"
    assert extended.seconds - status.seconds < 0.4


def test_progress_is_logged(caplog):
    with caplog.at_level(logging.DEBUG, "islands.progress"):
        run_french_flag("run", 10**9, seed=7, overrides={"stop.time": "0.35s"})
    records = [record for record in caplog.records if record.name == "islands.progress"]
    assert records[0].run_seconds == 0 < 0.1 <= records[1].run_seconds
    assert records[-1].plan.seed == 7
    assert records[-1].get_status().evaluations == records[-1].args[0] > 0


def test_replay_starts_at_checkpoint_and_stops_at_epoch():
    status = run_french_flag("run", 20_000, ranks=2, seed=3)
    with Archive("run") as archive:
        stored_checkpoints = archive.list_checkpoints()
    assert {0, status.checkpoint - 1, status.checkpoint} <= set(stored_checkpoints)
    resumed = run_simulated_replay("run", first_checkpoint=stored_checkpoints[1])
    assert (resumed.verified, resumed.digest) == (True, status.digest)
    partial = run_simulated_replay("run", until_epoch=5)
    epochs = read_table("epochs")
    assert partial.verified
    assert 0 < partial.evaluations <= epochs["evaluations"][epochs["epoch"] == 5].sum()


@pytest.mark.parametrize("epoch", [1, 2, 5])
def test_replay_until_epoch_stops_at_its_first_evaluation(epoch):
    run_french_flag("run", 20_000, ranks=1, islands=1, seed=3)
    epochs = read_table("epochs")
    (expected_evaluations,) = epochs["evaluations"][epochs["epoch"] == epoch]
    assert run_simulated_replay("run", until_epoch=epoch).evaluations == expected_evaluations
