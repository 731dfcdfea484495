"""A table is parsed by one process, and the others get its arrays."""

import dataclasses
import json
import os
from pathlib import Path

import msgspec
import numpy as np
import pandas as pd
import pytest
import tomli_w
from support import read_status, run_cli

import islands
from islands.config.experiment import Experiment
from islands.data import cache
from islands.data.options import ReadOptions
from islands.data.reader import read_table

CSV = """Title

x,kind,day,unclear
1.5,cat,2024-01-31,01/02/2024
,NA,2024-02-01,03/02/2024
2,dog,,
"""
# As `sitecustomize`, it logs at exit which parsing modules each Python process has imported.
IMPORT_LOGGER = """
import atexit, json, os, sys

def log_imports():
    modules = {"pandas", "openpyxl", "clevercsv", "islands.data.cache"} & sys.modules.keys()
    with open(os.path.join(os.path.dirname(__file__), f"{os.getpid()}.json"), "w") as file:
        json.dump(sorted(modules), file)

atexit.register(log_imports)
"""


def create_experiment(text=CSV):
    return Experiment("test", {}, str(Path.cwd()), files={"t.csv": text.encode()})


def test_receiver_gets_an_equal_table_without_the_file():
    sender = create_experiment()
    cache.load_table(sender, "t.csv", ReadOptions())
    message = msgspec.msgpack.encode(dataclasses.replace(sender, files={}))
    receiver = msgspec.msgpack.decode(message, type=Experiment)
    actual = cache.load_table(receiver, "t.csv", ReadOptions())
    expected = read_table(CSV.encode(), "t.csv")
    assert expected.notes and expected.get_column("unclear").error
    np.testing.assert_equal(dataclasses.asdict(actual), dataclasses.asdict(expected))


def test_table_is_parsed_again_only_if_the_file_or_the_options_change(monkeypatch):
    experiment, calls = create_experiment("a;b\n1,250;2\n"), []
    monkeypatch.setattr(cache, "read_table", lambda *args: calls.append(args) or read_table(*args))

    def load_first_value(decimal):
        table = cache.load_table(experiment, "t.csv", ReadOptions(decimal=decimal))
        return table.columns[0].numbers[0], len(calls)

    assert list(map(load_first_value, ",,.,")) == [(1.25, 1), (1.25, 1), (1250, 2), (1.25, 2)]
    experiment.files["t.csv"] = b"a;b\n7;2\n"
    assert load_first_value(",") == (7, 3)


def write_experiment(problem):
    a, b = np.indices((8, 7)).reshape(2, -1)
    frame = pd.DataFrame({"a": a, "b": b, "y": (a > b) + 2 * (a * b % 3 == 1)})
    frame.to_csv("t.csv", index=False)
    frame.to_excel("t.xlsx", index=False)
    (frame + 10).to_csv("test.csv", index=False)
    Path("e.toml").write_text(tomli_w.dumps({"problem": problem}))


def count_parsing_ranks(*arguments):
    """Run a command on 3 ranks, and return how many of them imported a library for parsing."""
    log_directory = Path("log").absolute()
    log_directory.mkdir()
    (log_directory / "sitecustomize.py").write_text(IMPORT_LOGGER)
    python_path = os.pathsep.join(filter(None, [str(log_directory), os.environ.get("PYTHONPATH")]))
    run_cli(*arguments, ranks=3, env={"PYTHONPATH": python_path})
    logs = [json.loads(path.read_text()) for path in log_directory.glob("*.json")]
    rank_logs = [modules for modules in logs if "islands.data.cache" in modules]
    assert len(rank_logs) == 3
    return sum(modules != ["islands.data.cache"] for modules in rank_logs)


@pytest.mark.parametrize(
    "problem",
    [
        {"name": "regression", "table": "t.xlsx", "target": "y"},
        {"name": "regression", "table": "t.csv", "target": "y", "split_version": 1},
        {"name": "cases", "table": "t.csv"},
        {"name": "examples", "table": "t.csv", "held_out": "test.csv"},
    ],
    ids=["workbook", "version 1 split", "cases", "examples"],
)
def test_only_rank_0_parses_the_table(problem):
    write_experiment(problem)
    options = ["--seed", 1, "--evaluations", 600, "--reproducible", "--out", "run", "--quiet"]
    assert count_parsing_ranks("e.toml", *options) == 1
    with islands.run("e.toml", seed=1, evaluations=600, reproducible=True, islands=3) as run:
        assert run.status.digest == read_status("run")["digest"]


def test_only_rank_0_parses_the_table_of_a_study():
    write_experiment({"name": "examples", "table": "t.csv"})
    study = {"experiment": "e.toml", "replicates": 3, "islands": 1, "evaluations": 600}
    Path("s.toml").write_text(tomli_w.dumps(study | {"conditions": {"default": {}}}))
    assert count_parsing_ranks("study", "s.toml") == 1
