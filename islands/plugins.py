"""The classes and functions for writing plug-ins. See docs/extending.md."""

from pathlib import Path

from islands.config.settings import Settings
from islands.genomes import GenomeKind
from islands.genomes.python_kind import PythonKind
from islands.individual import Individual
from islands.problems import Problem
from islands.problems.python_problem import PythonProblem
from islands.schemes import Scheme, SearchSettings
from islands.schemes.ask_tell import AskTellScheme, AskTellSettings
from islands.schemes.contexts import IslandContext, OoopseContext

__all__ = [
    "AskTellScheme",
    "AskTellSettings",
    "GenomeKind",
    "Individual",
    "IslandContext",
    "OoopseContext",
    "Problem",
    "PythonKind",
    "PythonProblem",
    "Scheme",
    "SearchSettings",
    "Settings",
    "get_include_directories",
]


def get_include_directories() -> list[str]:
    """Return the directories in which Cython finds the .pxd files, and C finds the headers."""
    package_directory = Path(__file__).parent
    return [str(package_directory.parent), str(package_directory / "_native")]
