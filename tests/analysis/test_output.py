import csv
import shutil
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import run_cli_in_process

from islands.analysis.export.output import escape_cell, write_csv
from islands.cli import main

PROJECT_FILES = {
    "e.toml": '[problem]\nname = "python"\nfunction = "f.py:f"\ndata = ["d.csv"]\n'
    "worker = false\n[genome]\nlength = 8\n",
    "f.py": "import helper\n\ndef f(bits):\n    return float(bits.sum())\n",
    "helper.py": "SCALE = 1\n",
    "d.csv": "x\n1\n",
    "study.cfg": 'experiment = "e.toml"\nreplicates = 1\nevaluations = 30\n',
}
WRITING_COMMANDS = [
    ("export", "run", "history"),
    ("export", "run", "births"),
    ("export", "run", "archive"),
    ("export", "run", "archive", "--anonymous"),
    ("report", "run"),
    ("report", "study"),
    ("compare", "run"),
    ("compare", "study"),
]


@pytest.fixture
def project(tmp_path, monkeypatch):
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    for name, text in PROJECT_FILES.items():
        Path(name).write_text(text)
    run_cli_in_process("e.toml", "--evaluations", 30, "--out", "run")
    run_cli_in_process("study", "study.cfg", "--out", "study")
    return tmp_path / "project"


def read_all_files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def assert_rejected(capsys, *arguments):
    before = read_all_files()
    assert main(list(arguments)) == 2, arguments
    assert "Choose another --out" in capsys.readouterr().err
    assert read_all_files() == before


def test_commands_reject_output_over_inputs_or_run_data(project, capsys):
    Path("symbolic.csv").symlink_to("d.csv")
    Path("hard.csv").hardlink_to("d.csv")
    Path("alias").symlink_to("run")
    # Edited since the run, so that only its location identifies it.
    Path("d.csv").write_text("x\n2\n")
    run_data = ["run/archive.h5", "alias/archive.h5", "run/live", "run/live/x", "study/study.json"]
    for command in WRITING_COMMANDS:
        for path in [*PROJECT_FILES, "symbolic.csv", "hard.csv", "run/../f.py", *run_data]:
            assert_rejected(capsys, *command, "--out", path)


def test_figure_paths_and_default_paths_are_checked(project, capsys):
    for name in ("figure.png", "run-fitness.pdf", "run-report.html", "anonymous.h5"):
        Path(name).symlink_to("d.csv")
    assert_rejected(capsys, "export", "run", "figure", "fitness", "--out", "figure.png")
    assert_rejected(capsys, "export", "study", "figure", "progress", "--out", "figure.png")
    assert_rejected(capsys, "export", "run", "figure", "fitness")
    assert_rejected(capsys, "export", "run", "archive", "--anonymous")
    assert_rejected(capsys, "report", "run")


def test_inputs_are_protected_after_project_move(project, capsys, monkeypatch):
    monkeypatch.chdir(shutil.move(project, project.with_name("moved")))
    for name in PROJECT_FILES:
        assert_rejected(capsys, "export", "run", "history", "--out", name)


def test_existing_output_is_replaced(project):
    for path in ("history.csv", "run/history.csv", "live/history.csv") * 2:
        run_cli_in_process("export", "run", "history", "--out", path)
        assert Path(path).read_text() == run_cli_in_process("export", "run", "history")


def test_csv_escapes_formulas_but_not_numbers():
    text = ["=1+1", " @SUM(A1)", "-x", "+", "-1.5e3", "a\r=2"]
    frame = pd.DataFrame(
        {"=3+3": text, "category": pd.Categorical(text), "mixed": [-1, "=A1", None, 2, 3, 4]}
    ).assign(number=-2.5)
    write_csv(Path("table.csv"), [frame])
    with Path("table.csv").open(newline="") as file:
        columns = {name: values for name, *values in zip(*csv.reader(file), strict=True)}
    expected = ["'=1+1", "' @SUM(A1)", "'-x", "+", "-1.5e3", "a\n=2"]
    assert columns == {
        "'=3+3": expected,
        "category": expected,
        "mixed": ["-1", "'=A1", "", "2", "3", "4"],
        "number": ["-2.5"] * 6,
    }


@given(st.text("=+-@ \t1.eA(", max_size=6))
def test_unescaped_operator_cell_is_number_or_sign(text):
    cell = escape_cell(text)
    assert cell in (text, f"'{text}")
    if cell.lstrip().startswith(tuple("=+-@")) and cell not in "+-":
        assert float(cell) == float(text)
