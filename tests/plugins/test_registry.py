"""Resolution of component names, and the rejection of malformed plug-ins."""

import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from support import TIMEOUT_SECONDS

import islands
from islands.genomes import KINDS, create_kind
from islands.problems import PROBLEMS
from islands.registry import BUILTIN_ENTRY_POINTS_PATH
from islands.schemes import SCHEMES

ASK = "def ask(self, island): ..."


def write_plugin(base_class, *members):
    body = "".join(f"    {member}\n" for member in members or ["pass"])
    source = f"from islands.plugins import *\nclass Plugin({base_class}):\n{body}"
    Path("plugin.py").write_text(source)
    return "plugin.py:Plugin"


def install_entry_point(monkeypatch, distribution, entry):
    directory = Path("site", f"{distribution}-1.0.dist-info")
    directory.mkdir(parents=True)
    (directory / "METADATA").write_text(f"Name: {distribution}\nVersion: 1.0\n")
    (directory / "entry_points.txt").write_text(f"[islands.schemes]\n{entry}\n")
    monkeypatch.syspath_prepend(directory.parent.absolute())


@pytest.mark.parametrize(
    "registry", [KINDS, PROBLEMS, SCHEMES], ids=lambda registry: registry.group
)
def test_every_builtin_passes_validation(registry):
    names = registry.list_builtin_names()
    assert len({registry.load_class(name) for name in names}) == len(names) > 4


def test_builtins_are_published_as_entry_points():
    root = Path(__file__).parents[2]
    project = tomllib.loads((root / "pyproject.toml").read_text())
    published_path = root / project["tool"]["setuptools"]["dynamic"]["entry-points"]["file"]
    assert published_path.read_text() == BUILTIN_ENTRY_POINTS_PATH.read_text()


def test_builtin_run_does_not_scan_package_metadata():
    script = (
        "import importlib.metadata, islands; del importlib.metadata.entry_points;"
        "islands.run('onemax', evaluations=10)"
    )
    subprocess.run([sys.executable, "-c", script], check=True, timeout=TIMEOUT_SECONDS)


@pytest.mark.parametrize(
    ("registry", "definition", "expected_message"),
    [
        (KINDS, ["PythonKind"], "lacks the method create_value; it lacks the method mutate_value"),
        (KINDS, ["GenomeKind"], "format_genome.*parse_genome.*settings_type.*operators"),
        (KINDS, ["AskTellScheme", ASK], "must be a subclass of GenomeKind"),
        (PROBLEMS, ["PythonProblem"], "lacks the method compute_score"),
        (PROBLEMS, ["Problem"], "create_evaluator.*settings_type.*supported_kinds"),
        (SCHEMES, ["AskTellScheme"], "lacks the method ask"),
        (SCHEMES, ["AskTellScheme", "def ask(self): ..."], r"ask must take .*\(self, island\)"),
        (SCHEMES, ["AskTellScheme", ASK, "def __init__(self): ..."], r"\(self, section, problem\)"),
        (SCHEMES, ["AskTellScheme", ASK, "version = '1.0'"], "version must be an integer"),
        (SCHEMES, ["AskTellScheme", ASK, "settings_type = Settings"], "of AskTellSettings"),
        (SCHEMES, ["AskTellScheme", ASK, "message_type = int"], "create_message and answer_mes"),
        (SCHEMES, ["AskTellScheme", ASK, "def apply_reply(*_): ..."], "lacks reply_type"),
    ],
)
def test_malformed_plugin_is_rejected_with_its_defects(registry, definition, expected_message):
    with pytest.raises(islands.InputError, match=expected_message):
        registry.load_class(write_plugin(*definition))


def test_kind_without_native_part_is_rejected():
    members = ["settings_type = Settings", "operators = ('mutation',)"]
    name = write_plugin("GenomeKind", *members, "format_genome = parse_genome = str")
    with pytest.raises(islands.InputError, match="must set `native`"):
        create_kind({"kind": name})


@pytest.mark.parametrize(
    ("name", "expected_message"),
    [
        ("generatonal", "Did you mean 'generational'"),
        (3, "must be a name in quotes"),
        ("plugin.py", "'file.py:class'"),
        ("missing.py:Plugin", "missing.py"),
        ("math:pi", "not a class"),
    ],
)
def test_invalid_name_is_rejected(name, expected_message):
    with pytest.raises(islands.InputError, match=expected_message):
        SCHEMES.load_class(name)


def test_entry_point_is_listed_and_loaded_with_its_version(monkeypatch):
    install_entry_point(monkeypatch, "first", "mine = islands.schemes.ooops:Ooops")
    assert "mine" in SCHEMES.list_names()
    assert SCHEMES.load_class("mine") is SCHEMES.load_class("ooops")
    assert SCHEMES.get_package_versions("mine") == {"first": "1.0"}


def test_entry_point_cannot_replace_builtin(monkeypatch):
    install_entry_point(monkeypatch, "first", "random = islands.schemes.ooops:Ooops")
    assert SCHEMES.load_class("random").__name__ == "RandomSearch"


def test_ambiguous_entry_point_is_rejected(monkeypatch):
    install_entry_point(monkeypatch, "first", "mine = first:Scheme")
    install_entry_point(monkeypatch, "second", "mine = second:Scheme")
    with pytest.raises(islands.InputError, match="first:Scheme, second:Scheme"):
        SCHEMES.load_class("mine")


def test_broken_entry_point_affects_only_its_own_name(monkeypatch):
    install_entry_point(monkeypatch, "first", "mine = missing_module:Scheme")
    assert {"mine", "default"} <= set(SCHEMES.list_names())
    with pytest.raises(islands.InputError, match="No module named 'missing_module'"):
        SCHEMES.load_class("mine")


def test_builtin_problem_accepts_subclass_of_its_kind():
    Path("kind.py").write_text(
        "from islands.genomes import KINDS\nclass Kind(KINDS.load_class('bits')): pass"
    )
    name = "kind.py:Kind"
    run = islands.run("onemax", genome={"kind": name, "length": 16}, seed=1)
    assert run.best.solved
    assert run.components.resolve_config()["genome"]["kind"] == name
