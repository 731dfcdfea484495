"""Plug-ins in `islands list`, `init` and `study`."""

import tomllib
from pathlib import Path

import pytest
from support import run_cli, run_cli_in_process

import islands

PLUGIN_SOURCE = """
from typing import Annotated

from msgspec import Meta

from islands.plugins import AskTellScheme, PythonProblem, Settings


class CountSettings(Settings, frozen=True):
    data: Annotated[str, Meta(description="A directory that contains weight.txt.")] = "data"


class Count(PythonProblem):
    settings_type = CountSettings
    supported_kinds = ("bits",)

    def load_inputs(self):
        self.weight = float(self.experiment.read_text(f"{self.settings.data}/weight.txt"))
        self.genome_defaults = {"length": 1}

    def compute_score(self, bits):
        return self.weight


class Mutate(AskTellScheme):
    def ask(self, island):
        return [island.create_mutant(island.population[0])]
"""


@pytest.fixture(autouse=True)
def write_plugin():
    Path("counting.py").write_text(PLUGIN_SOURCE)
    Path("data").mkdir()
    Path("data/weight.txt").write_text("3")


def test_list_and_init_include_installed_plugins():
    distribution = Path("site/counting-1.5.dist-info")
    distribution.mkdir(parents=True)
    (distribution / "METADATA").write_text("Name: counting\nVersion: 1.5\n")
    (distribution / "entry_points.txt").write_text("[islands.problems]\ncount = counting:Count\n")
    Path("counting.py").rename("site/counting.py")
    env = {"PYTHONPATH": str(Path("site").absolute())}
    assert run_cli("list", env=env).stdout.endswith("\ncount  problem.name  counting 1.5\n")
    assert run_cli("init", "count", env=env).stdout == "count.toml\n"
    assert tomllib.loads(Path("count.toml").read_text())["problem"] == {"name": "count"}


def test_init_explains_settings_of_plugin_file():
    output = run_cli_in_process(
        "init", "counting.py:Count", "--set", "search.scheme=counting.py:Mutate"
    )
    assert output == "count.toml\n"
    text = Path("count.toml").read_text()
    assert '# A directory that contains weight.txt.\n# data = "data"' in text
    assert tomllib.loads(text)["search"] == {"scheme": "counting.py:Mutate"}
    assert islands.run("count.toml", evaluations=10).best.score == 3


def test_study_resolves_plugins_and_swept_directories_from_study_file():
    Path("data2").mkdir()
    Path("data2/weight.txt").write_text("5")
    Path("experiments").mkdir()
    Path("experiments/e.toml").write_text('[problem]\nname = "../counting.py:Count"\n')
    Path("s.toml").write_text(
        'experiment = "experiments/e.toml"\nevaluations = 10\n'
        'search.scheme = "counting.py:Mutate"\n[sweep]\nproblem.data = "data*"\n'
    )
    run_cli("study", "../s.toml", cwd="experiments", ranks=2)
    assert [islands.open(f"runs/s/{name}/0").best.score for name in ("data", "data2")] == [3, 5]
    assert "0/2" in run_cli_in_process("compare", "runs/s")
