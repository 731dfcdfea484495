"""An import hook that serves the user's modules from an experiment's input files.

Every process therefore runs the source that the archive holds, whatever is on its disk. That
includes the child processes of multiprocessing, concurrent.futures and joblib.
"""

import functools
import importlib.util
import linecache
import os
import sys
import sysconfig
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib.machinery import ExtensionFileLoader, ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

PACKAGE_FILE = "__init__.py"
LIBRARY_DIRECTORY_NAMES = {"site-packages", "dist-packages"}


@dataclass
class ImportConfig:
    """What the importer serves. All paths are absolute and normalised."""

    sources: dict[Path, bytes] = field(default_factory=dict)
    # Top-level module names that are bound to a file or a package directory, whatever sys.path is.
    bindings: dict[str, Path] = field(default_factory=dict)
    # The directories to put at the start and at the end of sys.path.
    first_directories: list[Path] = field(default_factory=list)
    last_directories: list[Path] = field(default_factory=list)


# Serialising a function examines the file of each imported module, and there may be thousands.
_intern_path = functools.cache(Path)


@functools.cache
def is_library_file(path: Path) -> bool:
    """Whether `path` belongs to the standard library, an installed package or Islands."""
    if LIBRARY_DIRECTORY_NAMES.intersection(path.parts):
        return True
    directories = Path(sysconfig.get_path("stdlib")), Path(__file__).parents[1]
    return any(
        path.is_relative_to(directory) or path.is_relative_to(directory.resolve())
        for directory in directories
    )


def get_source_path(module: object) -> Path | None:
    """Return the path of a module's .py file, without triggering a lazy module's import."""
    file = object.__getattribute__(module, "__dict__").get("__file__") if _is_module(module) else ""
    return normalize_path(file) if isinstance(file, str) and file.endswith(".py") else None


def normalize_path(path: str | Path) -> Path:
    """Return the absolute path without `..`, and without resolving symbolic links."""
    return _intern_path(os.path.abspath(path))  # noqa: PTH100


def _is_module(value: object) -> bool:
    return issubclass(type(value), ModuleType)


class Importer:
    """A meta path finder. It stays installed after a load, for the imports inside functions."""

    def __init__(self) -> None:
        self._reset_state()

    def _reset_state(self) -> None:
        self._config = ImportConfig()
        # The source files by the last component of their module name.
        self._paths_by_name: dict[str, list[Path]] = {}
        self._directory_names: set[str] = set()
        self._owned_names: set[str] = set()
        self._displaced_modules: dict[str, ModuleType] = {}
        self._path_entries: list[_PathEntry] = []
        # The working directory that the served code changed to while it was imported.
        self.working_directory: Path | None = None

    def install(self, config: ImportConfig, module_paths: Mapping[str, Path]) -> None:
        """Serve `config` too, or in place of an earlier one that conflicts with it.

        `module_paths` has the file or directory of each top-level module that the code imports.
        Other versions of those modules are removed from sys.modules until `uninstall`.
        """
        if not self._config.sources.items() <= config.sources.items():
            self.uninstall()
        if config.sources != self._config.sources:
            _shut_down_joblib_processes()
        for name, path in module_paths.items():
            if self._is_stale(name, path, is_bound=name in config.bindings):
                self._config.bindings.pop(name, None)
                modules = _remove_modules({name})
                if name not in self._owned_names:
                    self._displaced_modules |= modules
                self._owned_names.add(name)
        self._add_config(config)
        for directory in config.first_directories:
            self._add_path_entry(directory, 0)
        for directory in config.last_directories:
            self._add_path_entry(directory, len(sys.path))

    def add_sources(self, sources: Mapping[Path, bytes], module_names: Iterable[str]) -> None:
        """Serve `sources` too, and take ownership of modules that were imported from them."""
        self._owned_names.update(name.partition(".")[0] for name in module_names)
        self._add_config(ImportConfig(dict(sources)))

    def adopt_path_entries(self, previous_entries: Sequence[str]) -> None:
        """Have `uninstall` also remove the local directories that user code added to sys.path."""
        for index, entry in enumerate(sys.path):
            if entry not in previous_entries and not is_library_file(normalize_path(entry)):
                sys.path[index] = _PathEntry(normalize_path(entry))

    def uninstall(self) -> None:
        """Restore sys.modules and sys.path. The next experiment may reuse the module names."""
        if self in sys.meta_path:
            sys.meta_path.remove(self)
            _shut_down_joblib_processes()
        _remove_modules(self._owned_names)
        sys.modules.update(self._displaced_modules)
        sys.path[:] = self.get_original_path()
        self._reset_state()

    def get_original_path(self) -> list[str]:
        """Return sys.path without the entries that `install` added."""
        return [entry for entry in sys.path if not isinstance(entry, _PathEntry)]

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: object = None
    ) -> ModuleSpec | None:
        """Search as the path finder would, if the served files were on disk."""
        if bound_path := self._config.bindings.get(name):
            package_file = bound_path / PACKAGE_FILE
            if source_path := next(filter(self._is_served, [bound_path, package_file]), None):
                return self._create_spec(name, source_path)
            return self._create_namespace_spec(name, [bound_path])
        tail = name.rpartition(".")[2]
        if tail not in self._paths_by_name and tail not in self._directory_names:
            return None
        portions = []
        for directory in map(normalize_path, sys.path if path is None else path):
            for source_path in directory / tail / PACKAGE_FILE, directory / f"{tail}.py":
                if self._is_served(source_path):
                    return self._create_spec(name, source_path)
            disk_spec = PathFinder.find_spec(tail, [str(directory)])
            if disk_spec and disk_spec.origin:
                return None
            if disk_spec or self._is_served_directory(directory / tail):
                portions.append(directory / tail)
        if any(map(self._is_served_directory, portions)):
            return self._create_namespace_spec(name, portions)
        if path is None:
            # Its directory came from PYTHONPATH or an editable install, which this host lacks.
            for source_path in self._paths_by_name.get(tail, ()):
                directory = source_path.parents[source_path.name == PACKAGE_FILE]
                if not self._is_served(directory / PACKAGE_FILE):
                    return self._create_spec(name, source_path)
        return None

    def _add_config(self, config: ImportConfig) -> None:
        for path in sorted(config.sources.keys() - self._config.sources.keys()):
            name = path.parent.name if path.name == PACKAGE_FILE else path.stem
            self._paths_by_name.setdefault(name, []).append(path)
            self._directory_names.update(path.parent.parts)
        self._config.sources |= config.sources
        self._config.bindings |= config.bindings
        if self not in sys.meta_path:
            sys.meta_path.insert(sys.meta_path.index(PathFinder), self)

    def _add_path_entry(self, directory: Path, index: int) -> None:
        entry = _PathEntry(directory)
        if entry not in (sys.path[:1] if index == 0 else self._path_entries):
            sys.path.insert(index, entry)
            self._path_entries.append(entry)

    def _is_stale(self, name: str, path: Path, is_bound: bool) -> bool:
        """Whether sys.modules has another version of the top-level module at `path`."""
        if (module := sys.modules.get(name)) is None:
            return False
        loaded_path = get_source_path(module)
        if name in self._owned_names:
            return loaded_path not in (None, path, path / PACKAGE_FILE)
        return is_bound or bool(loaded_path and not is_library_file(loaded_path))

    def _is_served(self, path: Path) -> bool:
        return path in self._config.sources

    def _is_served_directory(self, directory: Path) -> bool:
        return any(path.is_relative_to(directory) for path in self._config.sources)

    def _create_spec(self, name: str, path: Path) -> ModuleSpec | None:
        self._owned_names.add(name.partition(".")[0])
        loader_type = _SourceLoader if path.suffix == ".py" else _PickleLoader
        loader = loader_type(name, path, self._config.sources[path])
        return importlib.util.spec_from_file_location(name, path, loader=loader)

    def _create_namespace_spec(self, name: str, directories: list[Path]) -> ModuleSpec:
        self._owned_names.add(name.partition(".")[0])
        locations = list(map(str, directories))
        # importlib.resources accepts only the path finder's own namespace packages.
        spec = PathFinder.find_spec(name, [str(directory.parent) for directory in directories])
        if not spec or spec.origin or list(spec.submodule_search_locations or ()) != locations:
            spec = ModuleSpec(name, None, is_package=True)
            spec.submodule_search_locations = locations
        return spec


class _SourceLoader(SourceFileLoader):
    def __init__(self, name: str, path: Path, data: bytes) -> None:
        super().__init__(name, str(path))
        self.data = data

    def get_code(self, fullname: str) -> CodeType:
        code = compile(self.data, self.path, "exec", dont_inherit=True)
        # Tracebacks must quote the source that ran.
        lines = importlib.util.decode_source(self.data).splitlines(keepends=True)
        linecache.cache[self.path] = (len(self.data), None, lines, self.path)
        return code


class _PickleLoader(_SourceLoader):
    def exec_module(self, module: ModuleType) -> None:
        from islands.user_code.serializer import deserialize_into

        deserialize_into(module, self.data)


class _PathEntry(str):
    """An entry of sys.path that installs the importer in the process that unpickles it.

    The spawn and forkserver start methods, and joblib's loky, pickle sys.path for each child.
    """

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore_path_entry, (str(self), IMPORTER._config)


def _restore_path_entry(directory: str, config: ImportConfig) -> _PathEntry:
    IMPORTER._add_config(config)
    return _PathEntry(directory)


def _remove_modules(top_level_names: set[str]) -> dict[str, ModuleType]:
    """Remove these packages from sys.modules, except extension modules, which cannot reload."""
    return {
        name: sys.modules.pop(name)
        for name, module in list(sys.modules.items())
        if name.partition(".")[0] in top_level_names
        and not isinstance(getattr(module, "__loader__", None), ExtensionFileLoader)
    }


def _shut_down_joblib_processes() -> None:
    """joblib reuses its processes, and they keep the modules that they have imported."""
    if loky := sys.modules.get("joblib.externals.loky"):
        import multiprocessing

        if multiprocessing.active_children():
            loky.get_reusable_executor(reuse=True).shutdown()


IMPORTER = Importer()
