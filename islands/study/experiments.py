"""Applies a condition's settings to the experiment that it names."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from os.path import relpath
from pathlib import Path
from typing import Any

from islands.config.experiment import (
    BUILTIN_DIRECTORY,
    Experiment,
    list_builtin_names,
    load_experiment,
)
from islands.config.filenames import find_file_names, rename_files
from islands.errors import InputError, build_unknown_name_error
from islands.loading.components import ExperimentComponents
from islands.schemes import SCHEMES


def load_base_experiment(name: str | None, study_file_directory: Path) -> Experiment:
    """Load a built-in experiment, or a TOML file whose path is relative to the study file."""
    if name is None:
        raise InputError('it has no experiment. Add experiment = "FILE.toml", or a built-in name.')
    path = study_file_directory / Path(name).expanduser()
    if path.is_file() or path.suffix or "/" in name:
        return load_experiment(path)
    if name not in list_builtin_names():
        raise build_unknown_name_error("experiment", name, list_builtin_names())
    return load_experiment(BUILTIN_DIRECTORY / f"{name}.toml")


def create_components(
    experiment: Experiment, settings: Mapping[str, Any], study_file_directory: Path
) -> ExperimentComponents:
    """Return the components of `experiment` with `settings` applied.

    A path in `settings` is relative to the study file, whereas an experiment resolves every path
    from its own directory. Such paths are therefore rewritten.
    """
    if Path(experiment.directory) == study_file_directory:
        return ExperimentComponents(_apply_settings(experiment, settings))
    # Only loading the components shows which of the strings are paths.
    probe = _StudyRelativeExperiment(
        **vars(experiment.apply_overrides({})),
        study_file_directory=study_file_directory,
        study_names=find_file_names(settings),
    )
    loaded = ExperimentComponents(_apply_settings(probe, settings))
    used_names = filter(None, map(probe.find_study_name, loaded.experiment.files))
    paths = {name: str(probe.resolve_path(name)) for name in used_names}
    if Path(experiment.directory) != BUILTIN_DIRECTORY:
        start = Path(experiment.directory).resolve()
        paths = {name: relpath(Path(path).resolve(), start) for name, path in paths.items()}
    return ExperimentComponents(_apply_settings(experiment, rename_files(settings, paths)))


@dataclass
class _StudyRelativeExperiment(Experiment):
    """Resolves `study_names`, and the files under them, from the study file's directory."""

    study_file_directory: Path = Path()
    study_names: set[str] = field(default_factory=set)

    def find_study_name(self, name: str) -> str | None:
        """Return the member of `study_names` that is the file `name`, or a directory above it."""
        if name in self.study_names:
            return name
        parents = Path(name).parents
        for candidate in sorted(filter(None, self.study_names)):
            if Path(candidate) in parents and (self.study_file_directory / candidate).is_dir():
                return candidate
        return None

    def resolve_path(self, name: str) -> Path:
        if self.find_study_name(name):
            return self.study_file_directory / Path(name).expanduser()
        return super().resolve_path(name)


def _apply_settings(experiment: Experiment, settings: Mapping[str, Any]) -> Experiment:
    """Return a copy with `settings`, without the keys that only a replaced scheme accepts."""
    result = experiment.apply_overrides(settings)
    if "search.scheme" in settings:
        original_scheme = experiment.get_section("search").get("scheme", "default")
        # A copy loads the replaced scheme, so that its source is not recorded as an input.
        old_keys = _get_scheme_keys(original_scheme, experiment.apply_overrides({}))
        for key in old_keys - _get_scheme_keys(settings["search.scheme"], result):
            if f"search.{key}" not in settings:
                result.sections["search"].pop(key, None)
    return result


def _get_scheme_keys(name: object, experiment: Experiment) -> set[str]:
    return set(SCHEMES.load_class(name, experiment).settings_type.__struct_fields__)
