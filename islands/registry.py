"""Resolves `problem.name`, `genome.kind` and `search.scheme` to classes, and validates those.

A value is the name of an entry point, "package.module:Class" or "file.py:Class".
"""

import configparser
import functools
import inspect
import pkgutil
from abc import ABC
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar

from islands.config.experiment import Experiment
from islands.config.settings import Settings
from islands.errors import InputError, build_unknown_name_error
from islands.user_code.loader import UserObject
from islands.user_code.references import parse_reference

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

BUILTIN_ENTRY_POINTS_PATH = Path(__file__).with_name("entry_points.txt")


class Component(ABC):
    """The common base of problems, genome kinds and schemes.

    Attributes:
        name: The settings value that selected the class. It is set after construction.
        version: Increment it when a change makes a stored run compute differently. A run of
            another version is not replayed, and resumes from its genomes alone.
        settings_type: The struct that validates the component's section of an experiment.
    """

    name: str = ""
    version: ClassVar[int] = 1
    settings_type: type[Any]
    # The class from which `settings_type` must derive.
    settings_base: ClassVar[type[Settings]] = Settings

    @classmethod
    def find_defects(cls) -> Iterator[str]:
        """Yield a description of each way in which the class violates its contract."""
        for method in sorted(cls.__abstractmethods__):
            yield f"it lacks the method {method}"
        settings_type = getattr(cls, "settings_type", None)
        if not (isinstance(settings_type, type) and issubclass(settings_type, cls.settings_base)):
            yield f"its settings_type must be a subclass of {cls.settings_base.__name__}"
        if not isinstance(cls.version, int | property):
            yield f"its version must be an integer, not {cls.version!r}"
        yield from _find_constructor_defects(cls)
        for subclass in cls.__mro__:
            # The type checker covers the classes of this package, at no cost to start-up.
            if not subclass.__module__.startswith("islands."):
                yield from _find_signature_defects(subclass)


ComponentT = TypeVar("ComponentT", bound=Component)


class Registry(Generic[ComponentT]):
    """The classes of one entry-point group.

    Args:
        group: The name of the group, such as "islands.schemes".
        noun: What error messages call a component of the group.
        base_class: The class from which all components of the group derive.
    """

    def __init__(self, group: str, noun: str, base_class: type[Component]) -> None:
        self.group = group
        self.noun = noun
        self.base_class = base_class

    def list_names(self) -> list[str]:
        """Return the built-in and installed names in alphabetical order. Imports no component."""
        installed_names = [entry_point.name for entry_point in self._scan_metadata()]
        return sorted({*self.list_builtin_names(), *installed_names})

    def list_builtin_names(self) -> list[str]:
        """Return the names of the components that are part of Islands."""
        return list(_read_builtin_entry_points()[self.group])

    def is_builtin(self, name: str) -> bool:
        """Return whether `name` selects a component that is part of Islands."""
        return name in self.list_builtin_names()

    def is_installed(self, name: str) -> bool:
        """Return whether `name` is an entry point. Loading one runs no code from an archive."""
        return self.is_builtin(name) or name in self.list_names()

    def load_class(self, name: object, experiment: Experiment | None = None) -> type[ComponentT]:
        """Import and validate the class that a settings value names.

        Args:
            name: The name of an entry point, "package.module:Class" or "file.py:Class".
            experiment: Resolves relative paths, receives a local plug-in's source as an input, and
                determines whether that source may run. Default: the current directory, trusted.

        Raises:
            InputError: The name is unknown or ambiguous, its code is not trusted or fails to
                import, or the class is malformed.
        """
        if not isinstance(name, str):
            raise InputError(f"the {self.noun} must be a name in quotes, not {name!r}")
        if self.is_builtin(name):
            loaded = pkgutil.resolve_name(_read_builtin_entry_points()[self.group][name])
        elif ":" in name or name.endswith(".py"):
            loaded = _UserClass(experiment or Experiment.from_sections({}), name).load()
        else:
            loaded = self._load_entry_point(name)
        if not (isinstance(loaded, type) and issubclass(loaded, self.base_class)):
            raise InputError(
                f"the {self.noun} {name!r} must be a subclass of {self.base_class.__name__}. "
                "The base classes are in islands.plugins."
            )
        if defects := list(loaded.find_defects()):
            raise InputError(f"the {self.noun} {name!r} is malformed: {'; '.join(defects)}")
        return loaded  # type: ignore[return-value]

    def get_package_versions(self, name: str) -> dict[str, str]:
        """Return the version of the installed distribution that provides a plug-in, by its name.

        The result is empty for a built-in component and for a file.
        """
        if self.is_builtin(name):
            return {}
        if reference := parse_reference(name):
            from importlib import metadata

            package = "" if reference.is_file else reference.location.partition(".")[0]
            owners = metadata.packages_distributions().get(package, ()) if package else ()
            return {owner: metadata.version(owner) for owner in owners}
        distribution = self._find_entry_point(name).dist
        return {distribution.name: distribution.version} if distribution else {}

    def _load_entry_point(self, name: str) -> object:
        entry_point = self._find_entry_point(name)
        try:
            return entry_point.load()
        except Exception as error:
            raise InputError(
                f"importing the {self.noun} {name!r} ({entry_point.value}) failed: "
                f"{type(error).__name__}: {error}"
            ) from error

    def _find_entry_point(self, name: str) -> "EntryPoint":
        matches = {entry.value: entry for entry in self._scan_metadata() if entry.name == name}
        if not matches:
            raise build_unknown_name_error(self.noun, name, self.list_names())
        if len(matches) > 1:
            raise InputError(
                f"several installed packages provide the {self.noun} {name!r}. "
                f"Name one of these instead: {', '.join(sorted(matches))}"
            )
        return matches.popitem()[1]

    def _scan_metadata(self) -> list["EntryPoint"]:
        # The scan reads a file of every installed distribution, so built-in names never cause one.
        from importlib import metadata

        return list(metadata.entry_points(group=self.group))


class _UserClass(UserObject):
    noun = "class"

    def accepts(self, value: object) -> bool:
        return isinstance(value, type)


@functools.cache
def _read_builtin_entry_points() -> dict[str, dict[str, str]]:
    """Read the package's own file, since a source checkout has no installed metadata."""
    parser = configparser.ConfigParser(delimiters="=", interpolation=None)
    parser.read_string(BUILTIN_ENTRY_POINTS_PATH.read_text(encoding="utf-8"))
    return {group: dict(parser[group]) for group in parser.sections()}


def _find_constructor_defects(component_class: type[Any]) -> Iterator[str]:
    """Describe a constructor that cannot take the required arguments of its built-in base class."""
    base: Any = next(
        base for base in component_class.__mro__ if base.__module__.startswith("islands.")
    )
    constructor = component_class.__init__
    if constructor is base.__init__ or not inspect.isfunction(constructor):
        return
    parameters = inspect.signature(base.__init__).parameters.values()
    names = [parameter.name for parameter in parameters if parameter.default is parameter.empty]
    try:
        # A kind with `reads_files` requires one more argument than its base class.
        inspect.signature(constructor).bind_partial(*names)
    except TypeError:
        yield f"its method __init__ must take the arguments ({', '.join(names)})"


def _find_signature_defects(subclass: type) -> Iterator[str]:
    """Describe each override that cannot take the positional arguments of the inherited method."""
    for name, method in vars(subclass).items():
        inherited = getattr(super(subclass, subclass), name, None)
        if name.startswith("_") or not all(map(inspect.isfunction, (method, inherited))):
            continue
        parameters = inspect.signature(inherited).parameters.values()  # type: ignore[arg-type]
        if any(parameter.kind != parameter.POSITIONAL_OR_KEYWORD for parameter in parameters):
            continue
        names = [parameter.name for parameter in parameters]
        try:
            inspect.signature(method).bind(*names)
        except TypeError:
            yield f"its method {name} must take the arguments ({', '.join(names)})"
