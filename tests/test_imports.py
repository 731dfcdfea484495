"""Checks the layers of docs/architecture.md.

Every import counts: at module level, in a function, under TYPE_CHECKING, in Cython, and in a string
that names a module or holds a program. Type stubs are not checked, since they never run.
"""

import ast
import functools
import graphlib
import re
import subprocess
import sys
from pathlib import Path

import pytest

PACKAGE_DIRECTORY = Path(__file__).parents[1] / "islands"
# The packages and modules of `islands`, lowest first. Each may import only those before it.
LAYERS = (
    *("builtin", "errors", "streams", "tracebacks", "signals", "launcher", "picture"),
    *("schema", "individual", "remote_error"),
    *("config", "user_code", "registry", "_native", "model", "data", "archive"),
    *("genomes", "evaluation", "problems", "schemes", "loading"),
    *("log_replay", "runtime", "study", "analysis"),
    *("estimators", "api", "plugins", "testing", "cli", "__main__"),
)
# `islands.analysis.SymbolicRegressor` is a documented path, and is resolved on first use.
RE_EXPORTS = {("islands.analysis", "islands.estimators")}
# What `islands.model` must not import: clocks, MPI, files, processes and unseeded randomness.
IMPURE_MODULES = {
    *("time", "datetime", "mpi4py", "h5py", "io", "os", "pathlib", "shutil", "socket", "logging"),
    *("signal", "subprocess", "threading", "random", "secrets"),
}
MODEL_DEPENDENCIES = {"errors", "schema", "individual", "_native", "model"}
# For each library, the only module or package that imports it.
LIBRARY_OWNERS = {"mpi4py": "islands.runtime.transport", "h5py": "islands.archive"}

IMPORT_STATEMENT = re.compile(
    r"(?m)(?:^|;)\s*(?:from ([\w.]+) c?import (\([^)]*\)|[\w, ]+)|c?import ([\w.]+))"
)
MODULE_REFERENCE = re.compile(r"(islands(?:\.\w+)+)(?:\.|:\w+)?")


def list_sources(directory=PACKAGE_DIRECTORY, package="islands"):
    """Return (module name, path) pairs. Unlike `Path.rglob`, this follows symbolic links."""
    sources = []
    for path in sorted(directory.iterdir()):
        if path.is_dir():
            sources += list_sources(path, f"{package}.{path.name}")
        elif path.suffix in (".py", ".pyx", ".pxd", ".pxi"):
            sources.append((package if path.stem == "__init__" else f"{package}.{path.stem}", path))
    return sources


def find_imports_in_text(text):
    for package, names, module in IMPORT_STATEMENT.findall(text):
        yield from [module] if module else (f"{package}.{n}" for n in re.findall(r"\w+", names))


def find_imports_in_python(source):
    """Yield the dotted names that Python source imports, or refers to in a string."""
    nodes = list(ast.walk(ast.parse(source)))
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
    for node in nodes:
        match node:
            case ast.Import():
                yield from (alias.name for alias in node.names)
            case ast.ImportFrom():
                assert not node.level, "use absolute imports"
                yield from (f"{node.module}.{alias.name}" for alias in node.names)
            case ast.Constant(value=str(text)) if node not in docstrings:
                yield from find_imports_in_text(text)
                if reference := MODULE_REFERENCE.fullmatch(text):
                    yield reference[1]


@functools.cache
def build_import_graph():
    """Map each module to the modules of `islands`, and the top-level libraries, that it imports."""
    sources = list_sources()
    graph = {module: set() for module, _ in sources}
    for module, path in sources:
        find_imports = find_imports_in_python if path.suffix == ".py" else find_imports_in_text
        for name in find_imports(path.read_text()):
            while "." in name and name not in graph:
                name = name.rpartition(".")[0]
            # The root package holds the version, and loads the API on first use.
            if "islands" not in (module, name) and (module, name) not in RE_EXPORTS:
                graph[module].add(name)
    return graph


def get_layer(module):
    return module.split(".")[1] if module.startswith("islands.") else None


def list_imports():
    return [(module, name) for module, names in build_import_graph().items() for name in names]


@pytest.mark.parametrize(
    "source",
    [
        "def f():\n    from islands.cli import main",
        "if TYPE_CHECKING:\n    from islands.cli import main",
        "import_module('islands.cli.main')",
        "PROGRAM = 'import sys; from islands.cli import main; main()'",
    ],
)
def test_indirect_imports_are_detected(source):
    assert "islands.cli.main" in set(find_imports_in_python(source))


def test_every_package_has_a_layer():
    assert set(map(get_layer, build_import_graph())) - {None} == set(LAYERS)


def test_no_layer_imports_a_higher_one():
    violations = [
        (module, name)
        for module, name in list_imports()
        if get_layer(name) and LAYERS.index(get_layer(name)) > LAYERS.index(get_layer(module))
    ]
    assert violations == []


def test_packages_have_no_import_cycle():
    sorter = graphlib.TopologicalSorter()
    for module, name in list_imports():
        if get_layer(name) not in (None, get_layer(module)):
            sorter.add(get_layer(module), get_layer(name))
    assert set(sorter.static_order()) >= {"model", "runtime", "cli"}


def test_model_is_pure():
    names = {name for module, name in list_imports() if get_layer(module) == "model"}
    assert set(map(get_layer, names)) - {None} == MODEL_DEPENDENCIES
    assert names & IMPURE_MODULES == set()


def test_analysis_does_not_reach_runtime():
    graph = build_import_graph()
    importers = {module: None for module in graph if get_layer(module) == "analysis"}
    for module in (queue := list(importers)):
        # Importing a module also imports its package.
        for name in {*graph.get(module, ()), module.rpartition(".")[0]} - importers.keys():
            importers[name] = module
            queue.append(name)
    assert "islands.log_replay.runner" in importers
    assert {name: importers[name] for name in importers if get_layer(name) == "runtime"} == {}


@pytest.mark.parametrize(("library", "owner"), LIBRARY_OWNERS.items())
def test_library_has_one_owner(library, owner):
    importers = {module for module, name in list_imports() if name == library}
    assert importers
    assert {module for module in importers if not module.startswith(owner)} == set()


def test_single_rank_run_imports_no_analysis_library_and_no_mpi():
    script = (
        "import sys; from islands.cli import main;"
        "assert main(['--evaluations', '10', '--quiet']) == 0;"
        "print({'matplotlib', 'pandas', 'scipy', 'mpi4py'} & sys.modules.keys())"
    )
    result = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    assert result.stdout.splitlines()[-1] == "set()"
