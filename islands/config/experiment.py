"""An experiment as the user specified it: the sections of a TOML file, and the files they name."""

import copy
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from islands.config.arguments import convert_mapping
from islands.config.files import decode_utf8, read_file
from islands.config.toml_parser import read_toml
from islands.config.values import convert_value
from islands.errors import InputError, build_unknown_name_error

BUILTIN_DIRECTORY = Path(__file__).parents[1] / "builtin"
SECTIONS = ("problem", "genome", "search", "stop", "archive")
# The suffix of a function that `user_code.serializer` has pickled. The stem is its fingerprint.
PICKLE_SUFFIX = ".pickle"
CODE_SUFFIXES = (".py", PICKLE_SUFFIX)


@dataclass
class StoredContext:
    """What an archive records about an experiment that is opened for reading."""

    # The versions of the engine, genome kind, problem and scheme that ran it.
    versions: dict[str, int]
    # The result of `Problem.build_artifacts`. Empty unless a job ended on the last checkpoint.
    artifacts: dict[str, Any]


@dataclass
class Experiment:
    """Unvalidated settings, and the contents of the input files that they name.

    Attributes:
        name: The stem of the TOML file, which names the default run directory.
        sections: The settings, by section and then by key.
        directory: The directory against which relative paths are resolved.
        files: The contents of each input file read so far, by its name in the settings. Other
            ranks and the archive take their inputs from here, so all of them see the same bytes.
        trusted: Whether Python code among `files` may be executed. Code from an archive is
            untrusted by default.
        stored: What the archive records, or None for an experiment that is about to be run.
        foreign_files: The code files of a stored run that may belong to another user, even if
            the same source is on disk.
        parsed_files: The parsed form of input files, by file name and then by a key for the parser
            and its options. It saves other processes the parsing, and is never archived.
    """

    name: str
    sections: dict[str, dict[str, Any]]
    directory: str
    files: dict[str, bytes] = field(default_factory=dict)
    trusted: bool = True
    stored: StoredContext | None = None
    foreign_files: frozenset[str] = frozenset()
    parsed_files: dict[str, dict[str, bytes]] = field(default_factory=dict)

    @classmethod
    def from_sections(cls, sections: Mapping[str, Any]) -> "Experiment":
        """Create an experiment from nested dicts. Paths are relative to the working directory."""
        sections = convert_mapping(sections, "experiment")
        check_sections(sections)
        return cls("experiment", {}, str(Path.cwd())).apply_overrides(flatten_sections(sections))

    def get_section(self, section: str) -> dict[str, Any]:
        """Return a shallow copy of a section's settings, which is empty if there are none."""
        return dict(self.sections.get(section, {}))

    def resolve_path(self, name: str) -> Path:
        """Return the path of a file that the settings name."""
        # Unlike Path.expanduser, this leaves a name such as "~draft.csv" unchanged.
        expanded = Path(os.path.expanduser(name))  # noqa: PTH111
        path = self.directory / expanded
        # A file that is not among the built-in ones comes from an override, so it is the user's.
        if Path(self.directory) == BUILTIN_DIRECTORY and not path.is_file():
            return expanded.absolute()
        return path

    def read_file(self, name: str) -> bytes:
        """Return the contents of an input file, and add them to `files`. Raises InputError."""
        if name not in self.files:
            self.files[name] = read_file(self.resolve_path(name))
        return self.files[name]

    def read_text(self, name: str) -> str:
        """Return an input file as `read_file` does, decoded as UTF-8."""
        return decode_utf8(self.read_file(name), name)

    def apply_overrides(self, settings: Mapping[str, Any]) -> "Experiment":
        """Return a deep copy with settings such as {"stop.evaluations": 1000} applied.

        Raises:
            InputError: If a name has no valid section, or a value has no equivalent in TOML.
        """
        result = copy.deepcopy(self)
        for name, value in settings.items():
            section, _, key = name.partition(".")
            if not key:
                raise InputError(
                    f"the setting {name!r} needs its section before a dot: {', '.join(SECTIONS)}"
                )
            result.sections.setdefault(section, {})[key] = convert_value(value, name)
        check_sections(result.sections)
        return result


def list_builtin_names() -> list[str]:
    """Return the names of the built-in experiments, sorted."""
    return sorted(path.stem for path in BUILTIN_DIRECTORY.glob("*.toml"))


def locate_experiment(name: str | Path) -> Path:
    """Return the TOML file for a path or a built-in name. An existing file takes precedence."""
    path = Path(name)
    if str(name) in list_builtin_names() and not path.is_file():
        return BUILTIN_DIRECTORY / f"{name}.toml"
    if path.exists() or path.suffix or len(path.parts) > 1:
        return path
    raise build_unknown_name_error("experiment", str(name), list_builtin_names())


def load_experiment(name: str | Path) -> Experiment:
    """Read the experiment with a path or a built-in name. Raises InputError."""
    path = locate_experiment(name)
    sections = read_toml(path)
    check_sections(sections)
    return Experiment(path.stem, sections, str(path.absolute().parent))


def flatten_sections(sections: Mapping[str, Any]) -> dict[str, Any]:
    """Convert {"stop": {"evaluations": 1000}} to {"stop.evaluations": 1000}."""
    return {
        f"{section}.{key}": value
        for section, values in sections.items()
        for key, value in convert_mapping(values, section).items()
    }


def check_sections(sections: Mapping[str, Any]) -> None:
    """Raise InputError unless every top-level key is one of `SECTIONS` and holds a mapping."""
    for section, values in sections.items():
        if not isinstance(values, Mapping):
            raise InputError(f"{section!r} must be inside a section, such as [problem] or [stop]")
        if section not in SECTIONS:
            raise build_unknown_name_error("section", section, SECTIONS)
