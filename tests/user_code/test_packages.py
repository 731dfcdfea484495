"""Code in packages: how it is found, archived and imported, and when it is trusted."""

import importlib
import json
import shutil
import sys
from pathlib import Path

import pytest
from support import run_cli, run_cli_in_process, run_expecting_error

import islands
from islands.analysis.report import run_report
from islands.config.experiment import Experiment
from islands.errors import InputError
from islands.user_code.importer import IMPORTER
from islands.user_code.loader import UserObject

SCORE_SOURCE = "\ndef score(x): return x.sum() + BONUS\n"
OPTIONS = {"evaluations": 80, "seed": 1, "out": "run"}
# For each layout: the reference, its files, and one more file that is to define BONUS.
LAYOUTS = {
    "relative import": (
        "sim/f.py:score",
        {"sim/__init__.py": "", "sim/f.py": "from .values import BONUS" + SCORE_SOURCE},
        "sim/values.py",
    ),
    "absolute import": (
        "src/sim/f.py:score",
        {"src/sim/__init__.py": "", "src/sim/f.py": "from sim.values import BONUS" + SCORE_SOURCE},
        "src/sim/values.py",
    ),
    "module name": (
        "sim.deep.f:score",
        {"sim/__init__.py": "", "sim/deep/f.py": "from ..values import BONUS" + SCORE_SOURCE},
        "sim/values.py",
    ),
    "re-exported": (
        "sim:score",
        {
            "sim/__init__.py": "from .f import score",
            "sim/f.py": "from .values import *" + SCORE_SOURCE,
        },
        "sim/values.py",
    ),
    "package file": (
        "sim/__init__.py:score",
        {"sim/__init__.py": "from .values import BONUS" + SCORE_SOURCE},
        "sim/values.py",
    ),
    "plain module": ("f:score", {"f.py": "from values import BONUS" + SCORE_SOURCE}, "values.py"),
    "no __init__, relative": (
        "my-sim/f.py:score",
        {"my-sim/f.py": "from . import values\nBONUS = values.BONUS" + SCORE_SOURCE},
        "my-sim/values.py",
    ),
    "no __init__, absolute": (
        "../sim/f.py:score",
        {"../sim/f.py": "from sim.values import BONUS" + SCORE_SOURCE},
        "../sim/values.py",
    ),
    "experiment in the package": (
        "f.py:score",
        {"__init__.py": "", "f.py": "from project.values import BONUS" + SCORE_SOURCE},
        "values.py",
    ),
    "package named as a library": (
        "random/f.py:score",
        {
            "random/__init__.py": "",
            "random/f.py": "from random import seed\nfrom .io import BONUS" + SCORE_SOURCE,
        },
        "random/io.py",
    ),
    "sibling by its plain name": (
        "sim/f.py:score",
        {
            "sim/__init__.py": "",
            "sim/f.py": "from . import *\nfrom values import BONUS" + SCORE_SOURCE,
        },
        "sim/values.py",
    ),
    "module beside the experiment": (
        "scripts/f.py:score",
        {"scripts/f.py": "from values import BONUS" + SCORE_SOURCE},
        "values.py",
    ),
    "edited sys.path": (
        "f.py:score",
        {
            "f.py": "import os, sys\nsys.path.append(os.path.dirname(__file__) + '/../lib')\n"
            "def score(x):\n    from values import BONUS\n    return x.sum() + BONUS"
        },
        "../lib/values.py",
    ),
    "computed import": (
        "f.py:score",
        {
            "f.py": "import importlib\nBONUS = importlib.import_module('models.a').BONUS"
            + SCORE_SOURCE
        },
        "models/a.py",
    ),
    "method": (
        "f.py:model.score",
        {
            "f.py": "from values import BONUS\n"
            "class Model:\n    def score(self, x): return x.sum() + BONUS\nmodel = Model()"
        },
        "values.py",
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_source_is_archived_checked_on_resume_and_replayed_without_the_files(write_project, layout):
    reference, files, values_file = LAYOUTS[layout]
    files = files | {values_file: "BONUS = 100"}
    toml = write_project(reference, files | {"unrelated.py": "1 / 0"}, "worker = false")
    import_path = sys.path.copy()
    run = islands.run(toml, **OPTIONS)
    assert run.best.score == 104
    assert set(run.metadata.phases[0].files) == set(files)
    assert sys.path == import_path
    assert islands.replay("run").verified

    Path("project", values_file).write_text("BONUS = 2000")
    with pytest.raises(InputError, match=rf"{Path(values_file).name} changed"):
        islands.resume("run", evaluations=160)
    with pytest.raises(InputError, match="--trust-code"):
        islands.replay("run")
    assert islands.resume("run", evaluations=160, rescore=True).best.score == 2004

    for directory in {"project", "sim", "lib"} & {path.name for path in Path().iterdir()}:
        shutil.rmtree(directory)
    with pytest.raises(InputError, match="--trust-code"):
        islands.resume("run", evaluations=200)
    assert islands.replay("run", trust_code=True).verified
    assert islands.resume("run", evaluations=200, trust_code=True).best.score == 2004


def test_worker_reports_modules_found_at_load_time(write_project):
    reference, files, values_file = LAYOUTS["computed import"]
    toml = write_project(reference, files | {values_file: "BONUS = 100"})
    assert set(islands.run(toml, **OPTIONS).metadata.phases[0].files) == {"f.py", values_file}
    Path("project", values_file).write_text("BONUS = 100  # edited")
    with pytest.raises(InputError, match=r"models/a\.py changed"):
        islands.run(toml, resume=True, **OPTIONS | {"evaluations": 160})


def test_script_in_a_package_directory_does_not_run_the_package(write_project):
    files = {"sim/__init__.py": "1 / 0", "sim/f.py": "from sim import BONUS" + SCORE_SOURCE}
    toml = write_project("sim/f.py:score", files | {"sim/sim.py": "BONUS = 7"}, "worker = false")
    assert islands.run(toml, **OPTIONS).best.score == 11


def test_files_of_the_same_name_keep_their_own_modules(write_project):
    files = {f"{name}/f.py": "from values import BONUS" + SCORE_SOURCE for name in "ab"}
    files |= {"a/values.py": "BONUS = 10", "b/values.py": "BONUS = 20"}
    toml = write_project("a/f.py:score", files, 'held_out = "b/f.py:score"\nworker = false')
    best = islands.run(toml, **OPTIONS).best
    assert (best.score, best.held_out) == (14, 24)


def test_module_on_the_import_path_is_archived_and_replaces_a_stale_import(
    write_project, monkeypatch
):
    files = {"../src/sim/__init__.py": "", "../src/sim/f.py": "BONUS = 1" + SCORE_SOURCE}
    toml = write_project("sim.f:score", files, "worker = false")
    monkeypatch.syspath_prepend("src")
    stale = importlib.import_module("sim.f")
    Path("src/sim/f.py").write_text("BONUS = 100" + SCORE_SOURCE)
    try:
        run = islands.run(toml, **OPTIONS)
        assert sys.modules["sim.f"] is stale
    finally:
        del sys.modules["sim"], sys.modules["sim.f"]
    assert run.best.score == 104
    assert set(run.metadata.phases[0].files) == set(files)
    shutil.rmtree("src")
    assert islands.replay("run", trust_code=True).verified


def test_module_is_found_in_the_current_directory(write_project):
    toml = write_project(
        "sim.f:score", {"../sim/f.py": "BONUS = 1" + SCORE_SOURCE}, "worker = false"
    )
    assert islands.run(toml, **OPTIONS).best.score == 5


@pytest.mark.parametrize("package_files", [{}, {"sim/__init__.py": ""}])
def test_package_resources_can_be_read(write_project, package_files):
    source = "import importlib.resources as r\nBONUS = int((r.files('sim') / 'a.txt').read_text())"
    files = {"sim/f.py": source + SCORE_SOURCE, "sim/a.txt": "7", **package_files}
    toml = write_project("sim.f:score", files, "worker = false")
    assert islands.run(toml, **OPTIONS).best.score == 11


def test_renamed_file_resumes_without_trust(write_project):
    islands.run(write_project("f.py:score", {"f.py": "BONUS = 1" + SCORE_SOURCE}), **OPTIONS)
    Path("project/f.py").unlink()
    write_project(
        "g.py:score", {"g.py": "from values import *" + SCORE_SOURCE, "values.py": "BONUS = 2"}
    )
    run = islands.resume("run", evaluations=160, rescore=True)
    assert run.best.score == 6
    assert set(run.metadata.phases[-1].files) == {"g.py", "values.py"}


OPERATOR_SOURCE = """
from .values import BONUS
def score(program): return BONUS - abs(program(3.0) - 7)
def held_out(program): return -BONUS
def twice(a): return 2 * a
def vary(text, rng): return text
def pick(scores, errors, count, rng): return rng.integers(len(scores), size=count)
"""


def test_every_setting_takes_package_code_on_ranks_without_the_files(write_project):
    toml = """
        [problem]
        name = "python"
        function = "sim.ops:score"
        held_out = "sim/ops.py:held_out"
        [genome]
        kind = "tree"
        functions = ["+", "sim.ops:twice", "math:hypot/2"]
        [search]
        scheme = "generational"
        population = 10
        selection = "sim.ops:pick"
        variation = "sim/ops.py:vary"
    """
    files = {"sim/__init__.py": "", "sim/ops.py": OPERATOR_SOURCE, "sim/values.py": "BONUS = 100"}
    write_project("", {"e.toml": toml, **files})
    run_cli("project/e.toml", "--out", "run", "--evaluations", 200, ranks=2)
    assert islands.open("run").best.held_out == -100
    shutil.rmtree("project")
    run_cli("resume", "run", "--trust-code", "--evaluations", 400, ranks=2)
    assert json.loads(run_cli_in_process("replay", "run", "--trust-code", "--json"))["verified"]


def test_installed_function_needs_the_users_own_settings_or_trust(write_project):
    toml = write_project("math:fsum", {}, "worker = false")
    run = islands.run(toml, **OPTIONS)
    assert (run.best.score, run.metadata.phases[0].files) == (4, {})
    assert islands.resume("run", evaluations=100).status.evaluations == 100
    toml.unlink()
    with pytest.raises(InputError, match=r"names 'math:fsum'.*--trust-code"):
        islands.resume("run", evaluations=120)
    confirmed = {"problem.function": "math:fsum"}
    assert islands.resume("run", evaluations=120, settings=confirmed).status.evaluations == 120
    assert islands.replay("run", trust_code=True).verified


@pytest.mark.parametrize("reference", ["recorder:score", "../site-packages/recorder.py:score"])
@pytest.mark.parametrize("setting", ["problem.function", "search.variation"])
def test_no_command_runs_a_library_that_an_archive_names(
    write_project, monkeypatch, reference, setting
):
    source = "open('ran', 'w').close()\ndef score(x, rng=None): return x if rng else x.sum()"
    files = {"../site-packages/recorder.py": source, "f.py": "BONUS = 0" + SCORE_SOURCE}
    monkeypatch.syspath_prepend("site-packages")
    toml = write_project("f.py:score", files, "worker = false")
    islands.run(toml, settings={setting: reference}, **OPTIONS)
    Path("ran").unlink()
    sys.modules.pop("recorder", None)
    with pytest.raises(InputError, match="--trust-code"):
        islands.replay("run")
    with pytest.raises(InputError, match="--trust-code"):
        islands.resume("run", evaluations=160)
    with pytest.raises(InputError, match="--trust-code"):
        islands.open("run").births()
    if setting == "problem.function":
        assert "--trust-code" in run_expecting_error("score", "run", "run")
    assert run_report.build_sections(islands.open("run"))
    assert not Path("ran").exists()


@pytest.mark.parametrize("reference", ["f.py:score", "f:score"])
def test_untrusted_experiment_cannot_name_a_file_that_it_does_not_hold(reference):
    Path("f.py").write_text("open('ran', 'w').close()")
    experiment = Experiment("received", {}, str(Path.cwd()), trusted=False)
    with pytest.raises(InputError, match="--trust-code"):
        UserObject(experiment, reference).load()
    assert not experiment.files
    assert not Path("ran").exists()


def test_any_named_object_can_be_loaded(write_project):
    write_project("", {"sim/kinds.py": "from .base import Base\nclass Kind(Base): ..."})
    write_project("", {"sim/base.py": "class Base: size = 3"})
    experiment = Experiment("plug-in", {}, str(Path("project").absolute()))
    user_object = UserObject(experiment, "sim.kinds:Kind")
    assert set(experiment.files) == {"sim/kinds.py", "sim/base.py"}
    assert "sim" not in sys.modules
    try:
        assert user_object.load().size == 3
        assert UserObject(experiment, "sim/kinds.py:Kind").load().size == 3
    finally:
        IMPORTER.uninstall()


@pytest.mark.parametrize(
    ("reference", "message"),
    [
        ("sim.f.score", "'file.py:function' or 'package.module:function'"),
        ("sim/f:score", "'file.py:function' or 'package.module:function'"),
        ("sim/g.py:score", r"cannot read .*sim/g\.py"),
        ("sim.g:score", "No module named 'sim.g'"),
        ("absent.f:score", "No module named 'absent'"),
        ("sim.f:scores", "unknown function 'scores' in sim.f. Did you mean 'score'"),
        ("sim.f:BONUS", "is of type int, not a function"),
        ("sim.f:os.system", "by the module that defines it"),
    ],
)
def test_invalid_reference_error_states_cause(write_project, reference, message):
    toml = write_project(
        reference, {"sim/f.py": "import os\nBONUS = 1" + SCORE_SOURCE}, "worker = false"
    )
    with pytest.raises(InputError, match=message):
        islands.run(toml, **OPTIONS)
    assert not Path("run").exists()
