"""Fits that release 0.2.0 stored. expected.json holds that release's output for each.

`irregular` has a "+"/"-" column, dates as categories, a shifted input and summary rows, and
`killed` has replicates.
"""

import json
import shutil
from pathlib import Path

import pytest
from support import run_cli_in_process

import islands
from islands.archive.migrations.fit_v1 import FitMigration
from islands.problems.regression.variables import Variable

DIRECTORY = Path(__file__).with_name("stored") / "fits"
EXPECTED = json.loads((DIRECTORY / "expected.json").read_text())


@pytest.fixture(params=EXPECTED)
def expected(request):
    Path("run").mkdir()
    shutil.copy(DIRECTORY / f"{request.param}.h5", "run/archive.h5")
    shutil.copy(DIRECTORY / f"{request.param}.csv", "table.csv")
    return EXPECTED[request.param]


def assert_same_predictions(output, expected_lines):
    for line, expected_line in zip(output.splitlines(), expected_lines, strict=True):
        # The last bit of sin, exp and log depends on the platform.
        assert line == expected_line or float(line) == pytest.approx(
            float(expected_line), rel=1e-12
        )


def test_version_1_fit_predicts_as_release_0_2_did(expected):
    assert_same_predictions(run_cli_in_process("predict", "run", "table.csv"), expected["predict"])
    output = run_cli_in_process("predict", "run", "table.csv", "--size", expected["size"])
    assert_same_predictions(output, expected["predict_size"])


def test_version_1_fit_keeps_its_formula_front_and_scores(expected):
    assert run_cli_in_process("export", "run", "formula").strip() == expected["formula"]
    summary = run_cli_in_process("status", "run")
    assert expected["formula"] in summary and expected["rows"] in summary
    assert f"{expected['held_out']:.6g}" in summary
    with islands.open("run") as run:
        assert run.front.values.tolist() == expected["front"]
    Path("genome.txt").write_text(run_cli_in_process("show", "run"))
    scores = json.loads(run_cli_in_process("score", "run", "genome.txt", "--json"))
    assert scores["score"] == expected["score"]
    assert scores["held_out"] == pytest.approx(expected["held_out"], rel=1e-12)


@pytest.mark.parametrize("expected", ["irregular"], indirect=True)
def test_version_1_fit_has_a_report(expected):
    run_cli_in_process("report", "run", "--out", "report.html")
    assert "0.982*log(a)*b" in Path("report.html").read_text()


@pytest.mark.parametrize("expected", ["irregular"], indirect=True)
def test_finished_version_1_fit_is_unchanged_by_resume(expected):
    islands.resume("run").close()
    assert run_cli_in_process("export", "run", "formula").strip() == expected["formula"]


def test_version_1_fit_replay_names_the_changed_problem(expected):
    with pytest.raises(islands.InputError, match=r"Islands 0\.2.*the problem 'regression'"):
        islands.replay("run")


def test_version_1_fit_resumes_from_its_genomes(expected):
    with islands.open("run") as run:
        table = Path("table.csv").read_bytes()
        fitted = FitMigration(
            table, run.metadata.phases[-1].experiment["problem"]
        ).list_fitted_inputs()
    with islands.resume("run", evaluations=12_000, as_stored=True) as run:
        data = run.components.problem.data
        tested = zip(
            *(data.get_values(Variable(name), data.split.test) for name in "ab"), strict=True
        )
        assert not set(tested) & set(zip(fitted["a"], fitted["b"], strict=True))
        # Version 1 split replicates apart, so it fitted nearly all inputs of `killed`.
        assert len(data.split.test) or run.metadata.name == "killed"
        assert run.status.evaluations == 12_000
        assert run.metadata.phases[-1].component_versions["problem"] > 1
        assert run.front["training"].max() > 0.85
        assert "fit" in run.metadata.artifacts
