"""User code that starts processes of its own, and that opens declared data files."""

import shutil
from pathlib import Path

import pytest
from support import run_cli, wait_until

import islands
from islands.errors import InputError

POOL_SOURCE = """
import concurrent.futures, dataclasses, functools, multiprocessing, joblib

@dataclasses.dataclass
class Bit:
    value: int

SCALE = 0

def initialize(scale):
    global SCALE
    SCALE = scale

@functools.cache
def get_weight():
    return SCALE * WEIGHT

def weigh(bit):
    return Bit(bit.value * get_weight())

def weigh_once(bit):
    return Bit(bit.value * WEIGHT)

def score(x):
    bits = [Bit(1)]
    for method in "fork", "spawn":
        with multiprocessing.get_context(method).Pool(1, initialize, [1]) as pool:
            bits += pool.map(weigh, bits[:1])
    context = multiprocessing.get_context("forkserver")
    with concurrent.futures.ProcessPoolExecutor(1, context) as executor:
        bits += executor.map(weigh_once, bits[:1])
    bits += joblib.Parallel(2)([joblib.delayed(weigh_once)(bits[0])])
    return sum(bit.value for bit in bits[1:])
"""


@pytest.mark.parametrize(
    ("reference", "statement"),
    [("sim/f.py:score", "from values import WEIGHT"), ("sim.f:score", "from .values import *")],
)
def test_child_processes_import_the_archived_source(write_project, reference, statement):
    files = {"sim/f.py": statement + POOL_SOURCE, "sim/values.py": "WEIGHT = 25"}
    run = islands.run(write_project(reference, files), evaluations=1, out="run")
    assert run.best.score == 100
    Path("project/sim/values.py").write_text("WEIGHT = 0")
    Path("project/sim/f.py").unlink()
    assert islands.replay("run", trust_code=True).verified


def test_function_of_a_script_can_use_process_pools():
    call = "import islands\nprint(islands.run(score, evaluations=1).best.score)"
    Path("script.py").write_text(f"WEIGHT = 25{POOL_SOURCE}{call}")
    assert run_cli(program=["script.py"]).stdout.split() == ["100.0"]


def test_joblib_processes_do_not_keep_an_earlier_runs_source(write_project):
    source = """
        import joblib
        def get_value(): return {}
        def score(x): return joblib.Parallel(2)([joblib.delayed(get_value)()])
    """
    for value in 1, 2:
        toml = write_project("f.py:score", {"f.py": source.format(value)}, "worker = false")
        assert islands.run(toml, evaluations=1).best.score == value


def test_timeout_releases_the_shared_memory_of_the_function(write_project, monkeypatch):
    monkeypatch.setattr("islands.evaluation.worker.CLEANUP_TIMEOUT_SECONDS", 3)
    source = """
        import pathlib, time
        from multiprocessing import shared_memory
        MEMORY = shared_memory.SharedMemory(create=True, size=8)
        pathlib.Path("name.txt").write_text(MEMORY.name)
        def score(x): time.sleep(1000)
    """
    toml = write_project("f.py:score", {"f.py": source}, 'timeout = "3s"')
    assert islands.run(toml, evaluations=1).status.failed_evaluations == 1
    wait_until(lambda: not Path("/dev/shm", Path("name.txt").read_text()).exists())


DATA_READER_SOURCE = """
from pathlib import Path
A = int(Path("a.txt").read_text())
B = int(Path(__file__).with_name("a.txt").read_text())
def score(x): return A + B + int(Path("../data/b.txt").read_text())
"""
DATA_FILES = {"f.py": DATA_READER_SOURCE, "a.txt": "1", "../data/b.txt": "10"}
DATA_SETTING = 'data = ["a.txt", "../data/b.txt"]\n'


@pytest.mark.parametrize("worker", ["true", "false"])
def test_declared_data_opens_by_its_name_from_any_directory(write_project, worker):
    toml = write_project("f.py:score", DATA_FILES, f"{DATA_SETTING}worker = {worker}")
    Path("a.txt").write_text("1000")
    directory = Path.cwd()
    settings = {"archive.checkpoint": "0.01s"}
    assert islands.run(toml, evaluations=2000, settings=settings, out="run").best.score == 12
    assert Path.cwd() == directory
    assert islands.replay("run").verified


def test_stored_data_replaces_missing_files_if_trusted(write_project):
    islands.run(write_project("f.py:score", DATA_FILES, DATA_SETTING), evaluations=20, out="run")
    shutil.rmtree("data")
    with pytest.raises(InputError, match=r"b\.txt is missing"):
        islands.replay("run")
    shutil.rmtree("project")
    Path("temporary").mkdir()
    environment = {"TMPDIR": str(Path("temporary").absolute())}
    run_cli("resume", "run", "--trust-code", "--evaluations", 2000, ranks=2, env=environment)
    assert islands.open("run").best.score == 12
    assert not list(Path("temporary").glob("islands-*"))
    assert islands.replay("run", trust_code=True).verified


def test_working_directory_is_unchanged_without_declared_data(write_project):
    toml = write_project("f.py:score", {"f.py": "def score(x): return int(open('a.txt').read())"})
    Path("a.txt").write_text("7")
    assert islands.run(toml, evaluations=5).best.score == 7
    Path("a.txt").rename("project/a.txt")
    with pytest.raises(islands.IslandsError, match=r"(?s)FileNotFound.*list it in problem\.data"):
        islands.run(toml, evaluations=5)


@pytest.mark.parametrize("worker", ["true", "false"])
def test_module_may_change_its_directory_without_moving_the_run(write_project, worker):
    source = """
        import os
        os.chdir(os.path.dirname(__file__))
        def score(x): return int(open("a.txt").read())
    """
    problem = f'held_out = "sim/f.py:score"\nworker = {worker}'
    toml = write_project("sim/f.py:score", {"sim/f.py": source, "sim/a.txt": "7"}, problem)
    islands.run(toml, evaluations=5, out="run")
    best = islands.resume("run", evaluations=10).best
    assert (best.score, best.held_out) == (7, 7)
