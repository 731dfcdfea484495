"""A separate package that provides a genome kind and a scheme through entry points."""

import os
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from support import (
    TIMEOUT_SECONDS,
    list_descendant_pids,
    run_cli,
    run_expecting_error,
    run_replay_cli,
    start_cli,
    wait_until,
)

import islands
from islands.archive.reader import Archive, is_run

PYPROJECT = """
[project]
name = "tour-plugins"
version = "1.2.3"

[project.entry-points."islands.genomes"]
tour = "tour_plugins.tour:Tour"

[project.entry-points."islands.schemes"]
elites = "tour_plugins.elites:MapElites"
"""
EXPERIMENT = """
problem = { name = "python", function = "fitness.py:compute_length", goal = "minimize" }
genome = { kind = "tour", length = 30 }
search = { scheme = "elites", population = 8 }
archive = { checkpoint = "50ms" }
"""
FITNESS = """
def compute_length(tour):
    return sum(abs(city - next_city) for city, next_city in zip(tour, tour[1:]))
"""
MAX_LINE_COUNT = 60
EVALUATION_COUNT = 10_000


@pytest.fixture
def env(examples, tmp_path):
    """Build and install the package, and return the environment in which it is visible."""
    package_directory = tmp_path / "project" / "tour_plugins"
    package_directory.mkdir(parents=True)
    (package_directory / "__init__.py").touch()
    (package_directory.parent / "pyproject.toml").write_text(PYPROJECT)
    for name in ("tour.py", "elites.py"):
        assert examples[name].count("\n") < MAX_LINE_COUNT
        Path(name).rename(package_directory / name)
    script = "from setuptools.build_meta import build_wheel; build_wheel('dist')"
    subprocess.run(
        [sys.executable, "-c", script],
        cwd=package_directory.parent,
        capture_output=True,
        check=True,
        timeout=TIMEOUT_SECONDS,
    )
    (wheel_path,) = tmp_path.glob("project/dist/*.whl")
    with zipfile.ZipFile(wheel_path) as wheel:
        wheel.extractall("site-packages")
    Path("experiment.toml").write_text(EXPERIMENT)
    Path("fitness.py").write_text(FITNESS)
    return {"PYTHONPATH": str(tmp_path / "site-packages")}


def count_committed_evaluations(run_directory):
    if not is_run(Path(run_directory)):
        return 0
    with Archive(run_directory) as archive:
        return archive.metadata.status.evaluations


def test_killed_run_resumes_to_same_digest_and_replays_on_three_ranks(env):
    options = ("experiment.toml", "--islands", 3, "--seed", 1, "--reproducible")
    options += ("--evaluations", EVALUATION_COUNT, "--set", "problem.worker=false")
    with start_cli("run", *options, "--out", "killed", ranks=2, env=env) as job:
        wait_until(lambda: count_committed_evaluations("killed") or job.poll() is not None)
        assert job.poll() is None, job.communicate()
        for pid in (*list_descendant_pids(job.pid), job.pid):
            os.kill(pid, signal.SIGKILL)
    assert 0 < count_committed_evaluations("killed") < EVALUATION_COUNT

    run_cli("resume", "killed", env=env)
    run_cli("run", *options, "--out", "uninterrupted", env=env)
    assert run_replay_cli("killed", ranks=3, env=env)["verified"]
    # This process cannot import the package.
    with islands.open("killed") as resumed, islands.open("uninterrupted") as expected:
        assert resumed.status.evaluations == EVALUATION_COUNT
        assert resumed.status.digest == expected.status.digest
        columns = ["evaluations", "bin", "id", "score"]
        assert resumed.read_table("elites")[columns].equals(expected.read_table("elites")[columns])
        assert resumed.read_table("elites")["bin"].nunique() == 30
        assert resumed.archive.metadata.phases[-1].package_versions["tour-plugins"] == "1.2.3"


def test_run_is_readable_but_not_runnable_without_package(env):
    run_cli("run", "experiment.toml", "--evaluations", 300, "--out", "run", env=env)
    assert run_cli("show", "run").stdout == run_cli("show", "run", env=env).stdout
    run_cli("report", "run")
    assert "unknown genome kind 'tour'" in run_expecting_error("replay", "run")


def test_new_plugin_version_prevents_replay(env):
    run_cli("run", "experiment.toml", "--evaluations", 300, "--out", "run", env=env)
    with Path("site-packages/tour_plugins/elites.py").open("a") as file:
        file.write("MapElites.version = 2\n")
    message = run_expecting_error("replay", "run", env=env)
    assert "the scheme 'elites' (version 1, now 2)" in message
