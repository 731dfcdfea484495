"""Loads the objects that an experiment names, as in "fitness.py:score" or "sim.fitness:score"."""

import contextlib
import functools
import importlib
import sys
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any, ClassVar

from islands.config.experiment import Experiment
from islands.errors import InputError, IslandsError, build_unknown_name_error
from islands.user_code import trust
from islands.user_code.directory import get_working_directory, localize_experiment
from islands.user_code.importer import (
    IMPORTER,
    ImportConfig,
    get_source_path,
    is_library_file,
    normalize_path,
)
from islands.user_code.references import parse_reference
from islands.user_code.sources import (
    RESERVED_NAMES,
    SourceTree,
    create_private_name,
    find_bundle,
)

# Frames of these packages are removed from the start of a user's traceback.
INTERNAL_PACKAGES = ("islands", "contextlib", "importlib", "_frozen_importlib")


class UserObject:
    """A Python object that a setting names as "file.py:name" or "package.module:name".

    The constructor adds the object's local source files to the experiment's inputs, and runs none
    of them. `load` imports the module.

    Args:
        experiment: The experiment that the setting belongs to.
        reference: The setting's value.

    Raises:
        InputError: `reference` is malformed, or its file cannot be read.
    """

    # What error messages call such an object.
    noun: ClassVar[str] = "object"
    # Whether this process is importing a user's module.
    is_loading: ClassVar[bool] = False

    def __init__(self, experiment: Experiment, reference: str) -> None:
        if not (parsed := parse_reference(reference)):
            raise InputError(
                f"{reference!r} does not name a Python {self.noun}. "
                f"Write it as 'file.py:{self.noun}' or 'package.module:{self.noun}'."
            )
        self.experiment = experiment
        self.reference = parsed
        self.name = parsed.attribute.rpartition(".")[2]
        self.is_pickled = parsed.is_pickle
        # What messages call this object.
        self.display_name = f"the {self.noun} {self.name!r}" if self.is_pickled else reference
        bundle = None if self.is_pickled else find_bundle(experiment, parsed)
        # The input file with the module's source. None for a pickle or an installed module.
        self.source_file = bundle.file if bundle else None
        if self.is_pickled and experiment.trusted:
            experiment.read_file(parsed.location)

    def load(self) -> Any:
        """Import the module on the first call, and return the object.

        Raises:
            InputError: The code is not trusted, its import fails, or the object has the wrong type.
        """
        return self._value

    def accepts(self, value: object) -> bool:
        """Whether `value` is of the expected type. Subclasses narrow it."""
        return True

    def get_directory(self) -> Path:
        """Return the working directory that the user's code expects."""
        data_directory = get_working_directory(localize_experiment(self.experiment))
        return IMPORTER.working_directory or data_directory or Path.cwd()

    def format_error(self, error: BaseException) -> str:
        """Format an exception of the user's code, with its traceback."""
        text = _format_user_traceback(error)
        directory = self.experiment.resolve_path(".").resolve()
        if isinstance(error, FileNotFoundError):
            if get_working_directory(self.experiment):
                text += f"\nSince problem.data is set, relative paths start at {directory}."
            elif directory != Path.cwd():
                text += f"\nTo open a file by its name in {directory}, list it in problem.data."
        return text

    @functools.cached_property
    def _value(self) -> Any:
        trust.check_reference(self.experiment, self.reference)
        experiment = localize_experiment(self.experiment)
        if self.is_pickled:
            return self._load_pickle(experiment)
        value: Any = self._load_module(experiment)
        location = self.reference.location
        for depth, name in enumerate(self.reference.attribute.split(".")):
            # Otherwise an archive could reach any function through a file that the user has.
            if depth and (isinstance(value, ModuleType) or name.startswith("__")):
                raise InputError(
                    f"{self.display_name}: name {self.name!r} by the module that defines it"
                )
            with self._report_load_errors():
                parent, value = value, getattr(value, name, None)
            if value is None:
                members = getattr(parent, "__dict__", {}).items()
                names = [key for key, member in members if self.accepts(member) and key[:2] != "__"]
                if not names:
                    raise InputError(f"{location} defines no {self.noun} {name!r}")
                raise build_unknown_name_error(self.noun, name, names, location)
        if not self.accepts(value):
            raise InputError(
                f"{self.display_name} is of type {type(value).__name__}, not a {self.noun}"
            )
        return value

    def _load_pickle(self, experiment: Experiment) -> Any:
        from islands.user_code import serializer

        file = self.reference.location
        if (original := serializer.get_original(file)) is not None:
            return original
        serializer.check_python_version(experiment.files[file], self.display_name)
        tree, name = SourceTree(experiment), create_private_name(file)
        _install_sources(tree, ImportConfig(bindings={name: tree.get_path(file)}), {})
        return getattr(self._import_module(name), serializer.ROOT_ATTRIBUTE)

    def _load_module(self, experiment: Experiment) -> ModuleType:
        bundle = find_bundle(experiment, self.reference)
        tree = SourceTree(experiment)
        if bundle:
            config = ImportConfig(
                bindings={bundle.top_level_name: bundle.top_level_path},
                first_directories=[bundle.first_directory],
                last_directories=bundle.last_directories,
            )
            _install_sources(tree, config, bundle.module_paths)
        else:
            _install_sources(tree, ImportConfig(), {})
        previous_names = set(sys.modules)
        name = bundle.module_name if bundle else self.reference.location
        module = self._import_module(name)
        if experiment.trusted:
            _archive_imported_modules(tree, sys.modules.keys() - previous_names)
        return module

    def _import_module(self, name: str) -> ModuleType:
        previous_entries = sys.path.copy()
        with self._report_load_errors(), contextlib.chdir(self.get_directory()):
            directory = Path.cwd()
            try:
                return importlib.import_module(name)
            finally:
                IMPORTER.adopt_path_entries(previous_entries)
                if Path.cwd() != directory:
                    IMPORTER.working_directory = Path.cwd()

    @contextlib.contextmanager
    def _report_load_errors(self) -> Iterator[None]:
        was_loading, UserObject.is_loading = UserObject.is_loading, True
        try:
            yield
        except (Exception, SystemExit) as error:
            raise InputError(
                f"loading {self.display_name} failed:\n{self.format_error(error)}"
            ) from None
        finally:
            UserObject.is_loading = was_loading


class UserFunction(UserObject):
    """A named callable. Calling it reports an exception as an IslandsError, with its traceback."""

    noun = "function"

    def accepts(self, value: object) -> bool:
        return callable(value)

    @functools.cached_property
    def function(self) -> Callable[..., Any]:
        """The loaded function, or a wrapper if it needs another working directory."""
        function = self.load()
        if (directory := self.get_directory()) != Path.cwd():
            return functools.partial(_call_in_directory, directory, function)
        return function

    def __call__(self, *arguments: Any) -> Any:
        function = self.function
        try:
            return function(*arguments)
        except (Exception, SystemExit) as error:
            raise self.build_error(error) from None

    def build_error(self, error: BaseException) -> IslandsError:
        """Return the error that reports an exception of the function."""
        return IslandsError(f"{self.display_name} failed:\n{self.format_error(error)}")


def _call_in_directory(directory: Path, function: Callable[..., Any], *arguments: Any) -> Any:
    with contextlib.chdir(directory):
        return function(*arguments)


def _format_user_traceback(error: BaseException) -> str:
    """Format the traceback from its first frame outside Islands and the import system."""
    frames = error.__traceback__
    while frames:
        if frames.tb_frame.f_globals.get("__name__", "").partition(".")[0] not in INTERNAL_PACKAGES:
            break
        frames = frames.tb_next
    return "".join(traceback.format_exception(type(error), error, frames)).rstrip()


def _install_sources(tree: SourceTree, config: ImportConfig, module_paths: dict[str, Path]) -> None:
    """Serve the experiment's code files, except pickles that the trust check has not covered."""
    for path in tree.names:
        if path.suffix == ".py" or tree.experiment.trusted or path in config.bindings.values():
            config.sources[path] = tree.read(path)
    config.last_directories = config.last_directories or [tree.directory]
    paths = {name: path for name, path in module_paths.items() if name not in RESERVED_NAMES}
    IMPORTER.install(config, paths | config.bindings)


def _archive_imported_modules(tree: SourceTree, new_module_names: set[str]) -> None:
    """Add the local source that only a load reveals, as through sys.path or `import_module`."""
    imported_paths = {
        name: path
        for name in sorted(new_module_names)
        if (path := get_source_path(sys.modules[name])) and _is_local(path) and tree.has_file(path)
    }
    roots = list(filter(_is_local, map(normalize_path, sys.path)))
    source_paths = [path for path in tree.names if path.suffix == ".py"]
    paths = tree.collect_imports([*source_paths, *imported_paths.values()], roots)
    IMPORTER.add_sources({path: tree.read(path) for path in paths}, imported_paths)


def _is_local(path: Path) -> bool:
    return not is_library_file(path)
