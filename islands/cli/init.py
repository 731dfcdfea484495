"""`islands init`: writes an experiment file in which every setting is explained."""

import textwrap
from argparse import ArgumentParser, Namespace
from pathlib import Path

import tomli_w

from islands.cli.options import add_set_option
from islands.config.experiment import (
    BUILTIN_DIRECTORY,
    Experiment,
    list_builtin_names,
    load_experiment,
)
from islands.config.settings import convert_to_dict, get_descriptions
from islands.config.toml_parser import parse_overrides
from islands.errors import InputError, build_unknown_name_error
from islands.loading.components import ExperimentComponents
from islands.problems import PROBLEMS

JOB_SCRIPT_DIRECTORY = Path(__file__).parents[1] / "jobs"
SCHEDULERS = ("slurm", "pbs")
COMMENT_WIDTH = 96


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "name",
        help="a built-in experiment or a problem plug-in (see `islands list`), or FILE.py:CLASS",
    )
    add_set_option(parser, "change a setting, such as search.scheme")
    for scheduler in SCHEDULERS:
        parser.add_argument(f"--{scheduler}", action="store_true", help="add a job script")


def execute_command(arguments: Namespace) -> None:
    template, heading = _load_template(arguments.name)
    experiment = template.apply_overrides(parse_overrides(arguments.set))
    name, text = experiment.name, _format_experiment(ExperimentComponents(experiment), heading)
    files = {f"{name}.toml": text.encode()}
    # The user's own inputs stay where they are.
    files |= {
        filename: data
        for filename, data in experiment.files.items()
        if experiment.resolve_path(filename).parent == BUILTIN_DIRECTORY
    }
    for scheduler in SCHEDULERS:
        if getattr(arguments, scheduler):
            script = (JOB_SCRIPT_DIRECTORY / f"{scheduler}.sh").read_text("utf-8")
            files[f"{name}.{scheduler}.sh"] = script.replace("french-flag", name).encode()
    _write_new_files(files)


def _load_template(name: str) -> tuple[Experiment, str]:
    """Return the experiment that `name` selects, and the comment for its first line."""
    if name in list_builtin_names():
        path = BUILTIN_DIRECTORY / f"{name}.toml"
        return load_experiment(path), path.read_text("utf-8").partition("\n")[0]
    plugin_names = [plugin for plugin in PROBLEMS.list_names() if not PROBLEMS.is_builtin(plugin)]
    if ":" not in name and name not in plugin_names:
        raise build_unknown_name_error("experiment", name, [*list_builtin_names(), *plugin_names])
    experiment_name = name.rpartition(":")[2].lower()
    experiment = Experiment(experiment_name, {"problem": {"name": name}}, str(Path.cwd()))
    return experiment, f"# An experiment on the problem {name}."


def _format_experiment(components: ExperimentComponents, heading: str) -> str:
    """Return TOML with a description of every setting, and the defaults commented out."""
    lines = [heading]
    for section, (selection, settings) in components.get_section_settings().items():
        lines += ["", f"[{section}]", *tomli_w.dumps(selection).splitlines()]
        values, user_keys = convert_to_dict(settings), components.experiment.get_section(section)
        for key, description in get_descriptions(type(settings)).items():
            lines += ["", *(f"# {line}" for line in textwrap.wrap(description, COMMENT_WIDTH))]
            assignment = tomli_w.dumps({key: values[key]}) if key in values else f"{key} ="
            lines += [line if key in user_keys else f"# {line}" for line in assignment.splitlines()]
    return "\n".join(lines) + "\n"


def _write_new_files(files: dict[str, bytes]) -> None:
    """Write all of the files or, if one would replace different contents, none."""
    try:
        for name, data in files.items():
            if Path(name).exists() and Path(name).read_bytes() != data:
                raise InputError(f"{name} already exists here. Move it away first.")
        for name, data in files.items():
            Path(name).write_bytes(data)
            print(name)
    except OSError as error:
        raise InputError(f"cannot write {error.filename}: {error.strerror}") from None
