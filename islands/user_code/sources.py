"""Finds the local source files behind a reference, and makes them inputs of the experiment.

Nothing here runs the user's code.
"""

import ast
import functools
import os
import re
import sys
from collections.abc import Iterable, Iterator
from importlib.machinery import PathFinder
from pathlib import Path
from typing import NamedTuple

from islands.config.experiment import CODE_SUFFIXES, Experiment
from islands.user_code.importer import (
    IMPORTER,
    PACKAGE_FILE,
    is_library_file,
    normalize_path,
)
from islands.user_code.references import Reference

# Makes a module name that is never __main__ and never that of a library.
PRIVATE_PREFIX = "islands_user_"
RESERVED_NAMES = sys.stdlib_module_names | {"islands", "__main__"}


class Import(NamedTuple):
    # The number of leading dots.
    level: int
    parts: tuple[str, ...]


class SourceTree:
    """The experiment's code files by absolute path. Reading a file adds it to the inputs."""

    def __init__(self, experiment: Experiment) -> None:
        self.experiment = experiment
        self.directory = experiment.resolve_path(".").resolve()
        self.names = {
            self.get_path(name): name for name in experiment.files if name.endswith(CODE_SUFFIXES)
        }

    def get_path(self, name: str) -> Path:
        """Return the absolute path of the input file `name`."""
        return normalize_path(self.directory / Path(name).expanduser())

    def has_file(self, path: Path) -> bool:
        """Whether `path` is an input file or, for a trusted experiment, a file on disk."""
        # An untrusted archive must not cause files on disk to be opened.
        return path in self.names or (self.experiment.trusted and os.path.isfile(path))  # noqa: PTH113

    def read(self, path: Path) -> bytes:
        """Return the file's contents, and add it to the experiment's inputs."""
        name = self.names.setdefault(path, os.path.relpath(path, self.directory))
        return self.experiment.read_file(name)

    def find_module(self, directory: Path, parts: Iterable[str]) -> Path | None:
        """Return the source file of the module `parts` in `directory`, if there is one."""
        stem = directory.joinpath(*parts)
        candidates = [stem / PACKAGE_FILE] + [Path(f"{stem}.py")] * (stem != directory)
        return next(filter(self.has_file, candidates), None)

    def collect_imports(self, paths: Iterable[Path], roots: list[Path]) -> dict[Path, Path | None]:
        """Read `paths`, and every module that they may import from the directories `roots`.

        Returns each file with the root of the absolute import that reached it, if one did.
        """
        found: dict[Path, Path | None] = dict.fromkeys(paths)
        queue = list(found)
        for path in queue:
            for statement in parse_imports(self.read(path)):
                for module_path, root in self._resolve_import(statement, path, roots):
                    if module_path not in found:
                        queue.append(module_path)
                    found[module_path] = found.get(module_path) or root
        return found

    def _resolve_import(
        self, statement: Import, importing_path: Path, roots: list[Path]
    ) -> Iterator[tuple[Path, Path | None]]:
        """Yield the module's file and those of the packages above it."""
        level, parts = statement
        if level:
            roots = list(importing_path.parents[level - 1 : level])
        elif parts[0] == "islands":
            return
        elif parts[0] in RESERVED_NAMES:
            # Only the first root precedes the standard library in sys.path.
            roots = roots[:1]
        for root in roots:
            depths = range(0 if level else 1, len(parts) + 1)
            paths = list(filter(None, (self.find_module(root, parts[:depth]) for depth in depths)))
            if paths:
                yield from ((path, None if level else root) for path in paths)
                return


class SourceBundle:
    """A local module, with the local modules that its import statements reach."""

    def __init__(self, tree: SourceTree, path: Path, root: Path | None) -> None:
        """`root` is the directory that holds the top-level package. None for a plain script."""
        self.path = path
        self.file = tree.names.get(path) or os.path.relpath(path, tree.directory)
        parts = path.relative_to(root or path.parent).parts
        self.top_level_path = (root or path.parent) / parts[0]
        self.first_directory = root or path.parent
        # The module's siblings stay importable by their plain names, below the libraries.
        directories = tree.directory, path.parent, _find_package_root(tree, path)
        self.last_directories = list(dict.fromkeys(directories))
        packages = (tree.find_module(directory, ()) for directory in path.parents[: len(parts) - 1])
        roots = tree.collect_imports(
            [path, *filter(None, packages)], [self.first_directory, *self.last_directories]
        )
        self.paths = list(roots)
        self.module_paths = {}
        for module_path, module_root in roots.items():
            if module_root:
                top_level = module_path.relative_to(module_root).parts[0]
                self.module_paths[top_level.removesuffix(".py")] = module_root / top_level
        name = parts[0].removesuffix(".py")
        # A directory that is neither a regular package nor imported by name must hide no library.
        is_named = path == self.top_level_path or name in self.module_paths
        is_named = is_named or bool(tree.find_module(self.top_level_path, ()))
        if not (root and is_named and name.isidentifier() and name not in RESERVED_NAMES):
            name = create_private_name(os.path.relpath(self.top_level_path, tree.directory))
        self.top_level_name = name
        submodules = [*parts[1:-1], path.stem] if len(parts) > 1 else []
        self.module_name = ".".join([name, *submodules]).removesuffix(".__init__")


def find_bundle(experiment: Experiment, reference: Reference) -> SourceBundle | None:
    """Read the local source behind `reference`. Return None if it names an installed module.

    For an untrusted experiment, None also stands for any source that its archive does not hold.
    """
    tree = SourceTree(experiment)
    if reference.is_file:
        if reference.location not in experiment.files and not experiment.trusted:
            return None
        experiment.read_file(reference.location)
        path = tree.get_path(reference.location)
        tree.names[path] = reference.location
        return SourceBundle(tree, path, _find_import_root(tree, path))
    parts = reference.location.split(".")
    for root in _list_module_roots(tree, parts):
        if module_path := tree.find_module(root, parts):
            return SourceBundle(tree, module_path, root)
    return None


def create_private_name(file: str) -> str:
    """Return the module name of a file or directory that is not imported by its own name."""
    return PRIVATE_PREFIX + re.sub(r"\W", "_", file.removesuffix(".py"))


@functools.lru_cache(maxsize=4096)
def parse_imports(source: bytes) -> tuple[Import, ...]:
    """Return what the source may import, at any nesting. `from a import b` gives `a.b`."""
    imports = []
    try:
        nodes = ast.walk(ast.parse(source))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        # Importing the module reports the error.
        return ()
    for node in nodes:
        if isinstance(node, ast.Import):
            imports += [Import(0, tuple(alias.name.split("."))) for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            package = node.module.split(".") if node.module else []
            imports += [Import(node.level, (*package, alias.name)) for alias in node.names]
    return tuple(imports)


def _find_package_root(tree: SourceTree, path: Path) -> Path:
    """Return the nearest directory above `path` that has no __init__.py."""
    return next(
        (directory for directory in path.parents if not tree.find_module(directory, ())),
        path.parent,
    )


def _find_import_root(tree: SourceTree, path: Path) -> Path | None:
    """Return the directory above a file's top-level package, if its imports need the package."""
    depth = 0
    for level, parts in parse_imports(tree.read(path)):
        if not level and not tree.find_module(path.parent, parts[:1]):
            level = _find_ancestor_depth(tree, path, parts)
        depth = max(depth, level)
    if not depth:
        return None
    top_level_package = path.parents[min(depth, len(path.parents)) - 1]
    return _find_package_root(tree, top_level_package)


def _find_ancestor_depth(tree: SourceTree, path: Path, parts: tuple[str, ...]) -> int:
    """Return how many levels above `path` the package of an absolute import is, or 0."""
    for depth, directory in enumerate(path.parents, 1):
        if directory.name == parts[0] and parts[0] not in RESERVED_NAMES:
            lengths = range(1, len(parts) + 1)
            if any(tree.find_module(directory, parts[1:length]) for length in lengths):
                return depth
    return 0


def _list_module_roots(tree: SourceTree, parts: list[str]) -> Iterator[Path]:
    """Yield the directories in which a module name may be local source, in order of precedence."""
    if parts[0] == "islands":
        return
    yield tree.directory
    for path in list(tree.names):
        stem = path.parent if path.name == PACKAGE_FILE else path.with_suffix("")
        if list(stem.parts[-len(parts) :]) == parts:
            root = stem.parents[len(parts) - 1]
            if root / PACKAGE_FILE not in tree.names:
                yield root
    if tree.experiment.trusted:
        locations = _locate_top_level_module(parts[0])
        yield from (path.parent for path in locations if not is_library_file(path))
        if not locations and parts[0] not in RESERVED_NAMES:
            yield Path.cwd()


def _locate_top_level_module(name: str) -> list[Path]:
    """Return where an import finds `name`, as through PYTHONPATH or an editable install."""
    for finder in sys.meta_path:
        if finder is not IMPORTER:
            search_path = IMPORTER.get_original_path() if finder is PathFinder else None
            if spec := finder.find_spec(name, search_path):
                files = [spec.origin] if spec.origin and spec.has_location else []
                return list(map(normalize_path, spec.submodule_search_locations or files))
    return []
