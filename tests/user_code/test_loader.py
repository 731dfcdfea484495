"""Source files and function objects: archiving, change detection and trust."""

import functools
import shutil
from pathlib import Path

import numpy as np
import pytest
from support import run_cli

import islands
from islands.analysis.report import run_report
from islands.errors import InputError
from islands.user_code.serializer import serialize_function

FILES = {
    "fitness.py": "import lib.deep.weights\nfrom rules import BONUS\n"
    "def score(x):\n    from late import SHIFT\n"
    "    return x.sum() * lib.deep.weights.WEIGHT + BONUS + SHIFT\n",
    "lib/deep/weights.py": "WEIGHT = 2\n",
    "rules/__init__.py": "from .bonus import BONUS\n",
    "rules/bonus.py": "BONUS = 100\n",
    "late.py": "SHIFT = 1000\n",
    "table.csv": "1,2\n",
    "e.toml": '[problem]\nname = "python"\nfunction = "fitness.py:score"\nworker = false\n'
    "[genome]\nlength = 4\n",
}


@pytest.fixture
def project():
    for name, text in {**FILES, "unrelated.py": "1 / 0"}.items():
        path = Path("project", name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    return Path("project")


def test_imported_modules_are_archived_and_replay_without_files(project):
    run = islands.run(project / "e.toml", evaluations=50, seed=1)
    assert run.best.score == 1108
    assert set(run.metadata.phases[0].files) == {name for name in FILES if name.endswith(".py")}
    assert not run.can_evaluate
    shutil.rmtree(project)
    with pytest.raises(InputError, match=r"fitness\.py is missing or has changed.*--trust-code"):
        islands.replay(run.path)
    assert islands.replay(run.path, trust_code=True).verified


@pytest.mark.parametrize(
    ("name", "text", "score"),
    [
        ("rules/bonus.py", "BONUS = 200", 1208),
        ("late.py", "SHIFT = 0", 108),
        ("table.csv", "", 1108),
    ],
)
def test_resume_rejects_changed_file_until_rescored(project, name, text, score):
    islands.run(
        project / "e.toml", problem={"data": "table.csv"}, evaluations=50, out="run", seed=1
    )
    (project / name).write_text(text)
    with pytest.raises(InputError, match=f"{name} changed"):
        islands.resume("run", evaluations=100)
    assert islands.resume("run", evaluations=100, rescore=True).best.score == score


def test_reading_an_archive_runs_no_stored_code(project):
    (project / "late.py").write_text("SHIFT = 0\nopen('ran', 'w').close()")
    run = islands.run(project / "e.toml", evaluations=50, out="run")
    Path("ran").unlink()
    assert run_report.build_sections(islands.open("run"))
    assert len(run.phenotype) == 4
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (
            "def scores(x): return 1",
            "unknown function 'score' in fitness.py. Did you mean 'scores'",
        ),
        ("def score(x) return 1", r'(?s)fitness.py", line 1.*SyntaxError'),
        ("import not_installed", "No module named 'not_installed'"),
        ("import sys\nsys.exit()", "SystemExit"),
        ("import islands\nislands.run('onemax')", 'under `if __name__ == "__main__":`'),
    ],
)
def test_load_error_is_raised_before_run_directory_is_created(project, source, message):
    (project / "fitness.py").write_text(source)
    with pytest.raises(InputError, match=message):
        islands.run(project / "e.toml", out="run")
    assert not Path("run").exists()


def test_source_may_have_a_byte_order_mark_and_windows_line_ends(project):
    source = FILES["fitness.py"].replace("\n", "  # é\r\n")
    (project / "fitness.py").write_bytes(source.encode("utf-8-sig"))
    assert islands.run(project / "e.toml", evaluations=50, seed=1).best.score == 1108


SCRIPT = """
import dataclasses, functools, sys
import islands, neighbour

@dataclasses.dataclass
class Model:
    names: set

@functools.cache
def model():
    return Model({"a", "b", "c"})

NAMES = Model({"ab", "cd", "ef", "gh"})

def score(x):
    return neighbour.weigh(x) + len(model().names) + len(NAMES.names)

neighbour.WEIGHT = 10
run = islands.run(score, genome={"length": 4}, evaluations=int(sys.argv[1]), out="run", resume=True)
print(run.best.score, run.status.evaluations)
"""


def test_script_runs_under_mpirun_and_resumes():
    Path("script.py").write_text(SCRIPT)
    Path("neighbour.py").write_text("WEIGHT = 1\ndef weigh(x): return WEIGHT * x.sum()")
    assert run_cli(400, program=["script.py"], ranks=2).stdout.split() == ["47.0", "400"] * 2
    assert run_cli(500, program=["script.py"]).stdout.split() == ["47.0", "500"]
    with pytest.raises(InputError, match="only its archive holds"):
        islands.replay("run")


def test_fingerprint_depends_on_code_and_data():
    def create_weighted_sum(weights):
        return lambda x: x @ weights

    functions = [
        create_weighted_sum(np.ones(3)),
        create_weighted_sum(np.zeros(3)),
        lambda x: 1,
        lambda x: 2,
        lambda x, shift=1: shift,
        lambda x, shift=2: shift,
        functools.partial(np.dot, [1]),
        functools.partial(np.dot, [2]),
    ]
    assert len({serialize_function(function)[0] for function in functions}) == len(functions)
    assert (
        serialize_function(create_weighted_sum(np.ones(3)))[0]
        == serialize_function(functions[0])[0]
    )


def test_resume_rejects_changed_function_object_until_rescored():
    options = {"problem": {"worker": False}, "out": "run", "resume": True}
    islands.run(lambda x: 1, evaluations=10, **options)
    with pytest.raises(InputError, match=r"problem\.function changed"):
        islands.run(lambda x: 0, evaluations=20, **options)
    assert islands.run(lambda x: 0, evaluations=20, rescore=True, **options).best.score == 0


def test_unpicklable_function_is_rejected():
    numbers = (number for number in range(9))
    with pytest.raises(InputError, match=r"cannot be copied to other processes.*generator"):
        islands.run(lambda x: next(numbers))
