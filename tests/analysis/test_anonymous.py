"""Anonymous archives and reports must not contain private strings, which all include "private"."""

import base64
import re
import socket
from pathlib import Path

import h5py
import pytest
from support import run_cli_in_process, run_in_process_expecting_error

import islands
from islands.analysis.export.redaction import redact_failure

CODE = """
from . import private_config
# Written on privatehost, in /scratch/group/privateuser.
def score(phenotype):
    return 1.0 + private_config.OFFSET

def double(x):
    return 2 * x

def vary(genome, random):
    return genome

def crash(phenotype):
    open(__file__ + ".missing")
"""
ROWS = "".join(f"{x},{x * x % 7}\n" for x in range(40))
FILES = {
    "private_package/__init__.py": "",
    "private_package/private_code.py": CODE,
    "private_package/private_config.py": "OFFSET = 0  # private token\n",
    "private.csv": f"x,y\n{ROWS}",
    "private_notes.txt": "private data\n",
    "private_target.txt": "....\n.12.\n.21.\n....\n",
    "private_trail.txt": "S##.\n..#.\n..##\n",
    "private_founder.txt": "# private remark\n00001111\n",
}
PYTHON = '[problem]\nname = "python"\nworker = false\n'
EXPERIMENTS = {
    "python": PYTHON
    + """function = "{directory}/private_package/private_code.py:score"
    data = ["{directory}/private_notes.txt"]
    goal = "minimize"
    [genome]
    length = 8
    [search]
    founders = ["{directory}/private_founder.txt"]
    """,
    "primitive": PYTHON
    + """function = "private_package.private_code:score"
    [genome]
    kind = "tree"
    inputs = ["x"]
    functions = ["+", "private_package.private_code:double"]
    [search]
    population = 20
    """,
    "variation": """[problem]
    name = "onemax"
    [search]
    variation = "private_package/private_code.py:vary"
    """,
    "pattern": '[problem]\nname = "pattern"\ntarget = "private_target.txt"\nsteps = 4',
    "regression": '[problem]\nname = "regression"\ntable = "{directory}/private.csv"\ntarget = "y"',
    "examples": '[problem]\nname = "examples"\ntable = "private.csv"',
    "ant": '[problem]\nname = "ant"\ntrail = "private_trail.txt"\n[search]\npopulation = 20',
}
# Reports are slow to render, so only these are checked.
EXPERIMENTS_WITH_REPORT = ("pattern", "regression")


@pytest.fixture
def directory(tmp_path, monkeypatch):
    directory = tmp_path / "privateuser" / "private project"
    for name, text in FILES.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)
    monkeypatch.setattr(socket, "gethostname", lambda: "privatehost")
    return directory


def run_experiment(directory, name):
    path = directory / "private_experiment.toml"
    path.write_text(EXPERIMENTS[name].format(directory=directory))
    islands.run(path, stop={"when_solved": False}, evaluations=200, seed=1, out="run").close()


def find_in_archive(path, pattern=rb"private\w*"):
    """Search the raw bytes, and every dataset after decompression."""
    contents = [Path(path).read_bytes()]
    with h5py.File(path) as file:
        names = []
        file.visit(names.append)
        contents += [
            file[name][()].tobytes() for name in names if isinstance(file[name], h5py.Dataset)
        ]
    return {match for data in contents for match in re.findall(pattern, data)}


def find_in_report(run, pattern):
    run_cli_in_process("report", run, "--out", "report.html")
    page = Path("report.html").read_bytes()
    figures = map(base64.b64decode, re.findall(rb"svg\+xml;base64,([\w+/=]+)", page))
    return {match for data in (page, *figures) for match in re.findall(pattern, data)}


@pytest.mark.parametrize("name", EXPERIMENTS)
def test_anonymous_archive_omits_inputs_and_opens(directory, name):
    run_experiment(directory, name)
    assert b"privatehost" in find_in_archive("run/archive.h5")
    run_cli_in_process("export", "run", "archive", "--anonymous")
    assert not find_in_archive("anonymous.h5")
    if name in EXPERIMENTS_WITH_REPORT:
        assert not find_in_report("anonymous.h5", rb"private")
        assert "anonymous archive omits" in Path("report.html").read_text()
    run_cli_in_process("export", "anonymous.h5", "experiment", "--out", "unpacked")
    assert "Omitted from" in Path("unpacked/anonymous.toml").read_text()
    assert not list(Path("unpacked").glob("omitted*"))
    for table in ("history", "operators", "phylogeny"):
        assert run_cli_in_process("export", "anonymous.h5", table) == run_cli_in_process(
            "export", "run", table
        )
    with islands.open("run") as original, islands.open("anonymous.h5") as anonymous:
        assert anonymous.components.problem.maximize == original.components.problem.maximize
        assert f"{original.best.score:.6g}" in run_cli_in_process("status", "anonymous.h5")
        assert anonymous.genome == original.genome
    assert run_cli_in_process("show", "anonymous.h5")
    assert "anonymous" in run_cli_in_process("compare", "anonymous.h5")
    for command_name, *options in (["replay"], ["export", "births"]):
        arguments = command_name, "anonymous.h5", *options, "--trust-code"
        assert "--include-inputs" in run_in_process_expecting_error(*arguments)


def test_anonymous_fit_keeps_formulas_and_omits_rows(directory):
    (directory / "private.csv").write_text(
        "x,y\n" + "".join(f"{x},{x % 3}.98765\n" for x in range(40))
    )
    run_experiment(directory, "regression")
    run_cli_in_process("export", "run", "archive", "--anonymous")
    assert find_in_archive("run/archive.h5", rb"\[[012]\.98765,")
    assert not find_in_archive("anonymous.h5", rb"\[[012]\.98765,")
    for name, *options in (["show"], ["export", "front"], ["predict", directory / "private.csv"]):
        assert run_cli_in_process(name, "anonymous.h5", *options) == run_cli_in_process(
            name, "run", *options
        )


def test_anonymous_archive_omits_pickled_function():
    token = "private token"
    islands.run(lambda bits: len(token), genome={"length": 4}, evaluations=20, out="run").close()
    run_cli_in_process("export", "run", "archive", "--anonymous")
    assert find_in_archive("run/archive.h5")
    assert not find_in_archive("anonymous.h5", rb"private|test_anonymous")
    with islands.open("anonymous.h5") as anonymous:
        assert anonymous.best.score == len(token)


def test_anonymous_archive_without_user_inputs_replays(directory):
    run_cli_in_process("swiss", "--evaluations", 200, "--out", "privateuser/first")
    run_cli_in_process(
        "swiss", "--evaluations", 200, "--out", "run", "--founder", "privateuser/first"
    )
    run_cli_in_process("export", "run", "archive", "--anonymous")
    assert not find_in_archive("anonymous.h5")
    assert islands.replay("anonymous.h5").verified


@pytest.mark.parametrize("name", ["python", "primitive"])
def test_included_inputs_are_listed_and_replay(directory, name, capsys):
    run_experiment(directory, name)
    run_cli_in_process("export", "run", "archive", "--anonymous", "--include-inputs")
    listed = dict(re.findall(r"Included: ([^,\n]+)(.*)", capsys.readouterr().err))
    with islands.open("run") as run, islands.open("anonymous.h5") as anonymous:
        assert listed.keys() == anonymous.metadata.phases[0].files.keys()
        assert len(listed) == len(run.metadata.phases[0].files)
    assert "privatehost" in listed["private_package/private_code.py"]
    assert not find_in_archive("anonymous.h5", rb"private project")
    assert islands.replay("anonymous.h5", trust_code=True).verified


def test_archive_with_inputs_omits_hostnames_and_paths(pattern_run):
    run_cli_in_process("export", pattern_run, "archive", "--anonymous", "--include-inputs")
    # The hostname is quoted, because a short one could occur by chance in binary data.
    for text in (str(pattern_run.parent), f'"{socket.gethostname()}"'):
        assert find_in_archive(pattern_run / "archive.h5", re.escape(text.encode()))
        assert not find_in_archive("anonymous.h5", re.escape(text.encode()))
    assert islands.replay("anonymous.h5").verified


def test_reports_omit_directories_and_hostnames(directory):
    pattern = rb"privateuser|private project|privatehost|" + re.escape(bytes(Path.cwd()))
    run_experiment(directory, "python")
    assert not find_in_report("run", pattern)

    experiment = directory / "private_experiment.toml"
    crash = f"problem.function={directory}/private_package/private_code.py:crash"
    run_in_process_expecting_error(experiment, "--set", crash, "--out", "failed", status=1)
    assert not find_in_report("failed", pattern)
    assert "This run failed" in Path("report.html").read_text()
    with islands.open("failed") as run:
        assert redact_failure(run.metadata, run.status.reason).startswith("FileNotFoundError")
        message = f"{directory}/f.py differs on privatehost from '/data/a b/c.csv' and /data/d.csv"
        assert (
            redact_failure(run.metadata, message) == "f.py differs on host 1 from 'c.csv' and d.csv"
        )

    conditions = f'[conditions.a]\n[conditions.b]\nproblem.data = ["{directory}/private.csv"]'
    Path("s.toml").write_text(f'experiment = "{experiment}"\nreplicates = 1\n{conditions}')
    run_cli_in_process("study", "s.toml", "--evaluations", 30)
    assert not find_in_report("runs/s", pattern)
