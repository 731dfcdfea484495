"""`islands list`: prints the built-in experiments and the installed plug-ins."""

from argparse import ArgumentParser, Namespace
from typing import Any

from islands.cli.terminal import format_table
from islands.config.experiment import BUILTIN_DIRECTORY, list_builtin_names
from islands.genomes import KINDS
from islands.problems import PROBLEMS
from islands.registry import Registry
from islands.schemes import SCHEMES

REGISTRY_BY_SETTING: dict[str, Registry[Any]] = {
    "problem.name": PROBLEMS,
    "genome.kind": KINDS,
    "search.scheme": SCHEMES,
}


def add_arguments(parser: ArgumentParser) -> None:
    pass


def execute_command(arguments: Namespace) -> None:
    print(format_table((name, _read_description(name)) for name in list_builtin_names()))
    plugin_rows = [
        (name, setting, _format_packages(registry.get_package_versions(name)))
        for setting, registry in REGISTRY_BY_SETTING.items()
        for name in registry.list_names()
        if not registry.is_builtin(name)
    ]
    if plugin_rows:
        print(f"\nInstalled plug-ins:\n{format_table(plugin_rows)}")


def _read_description(name: str) -> str:
    """Return the comment on the first line of a built-in experiment."""
    text = (BUILTIN_DIRECTORY / f"{name}.toml").read_text("utf-8")
    return text.partition("\n")[0].removeprefix("# ")


def _format_packages(versions: dict[str, str]) -> str:
    return ", ".join(f"{package} {version}" for package, version in versions.items())
