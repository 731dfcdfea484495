"""The contract suite, applied to every built-in problem and scheme."""

from pathlib import Path

import pytest

from islands.config.experiment import list_builtin_names, load_experiment
from islands.problems import PROBLEMS
from islands.schemes import SCHEMES
from islands.testing import check_problem, check_scheme

# The problems that no built-in experiment uses.
PROBLEM_SECTIONS = {
    "cases": {"name": "cases", "table": "table.csv"},
    "examples": {"name": "examples", "table": "table.csv"},
    "python": {"name": "python", "function": "fitness.py:count_ones"},
    "regression": {"name": "regression", "table": "table.csv", "target": "y"},
}
EXPERIMENTS = {
    load_experiment(name).get_section("problem")["name"]: name for name in list_builtin_names()
} | {name: {"problem": section} for name, section in PROBLEM_SECTIONS.items()}
PROBLEM_BY_SCHEME = {"front": PROBLEM_SECTIONS["regression"], "meta": {"name": "order"}}


@pytest.fixture(autouse=True)
def input_files(tmp_path):
    rows = (f"{a},{b},{(a + b) % 3}\n" for a in range(6) for b in range(6))
    Path(tmp_path, "table.csv").write_text("a,b,y\n" + "".join(rows))
    Path(tmp_path, "fitness.py").write_text("def count_ones(bits): return bits.sum()")


@pytest.mark.parametrize("name", PROBLEMS.list_builtin_names())
def test_problem_passes_contract(name):
    check_problem(EXPERIMENTS[name])


@pytest.mark.parametrize("name", SCHEMES.list_builtin_names())
def test_scheme_passes_contract(name):
    problem = PROBLEM_BY_SCHEME.get(name, {"name": "onemax"})
    check_scheme({"problem": problem, "search": {"scheme": name, "population": 10}})
