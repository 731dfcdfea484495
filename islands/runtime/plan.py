"""Turns a `RunRequest` into a `RunPlan`, rejecting invalid input before anything is written."""

import secrets
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from islands._native.core.search_loop import ISLAND_LIMIT
from islands.archive.metadata import ConfigSections, ExperimentSource, Phase
from islands.archive.reader import Archive, is_run
from islands.config.comparison import SEARCH_SECTIONS, list_changed_settings
from islands.config.experiment import (
    BUILTIN_DIRECTORY,
    PICKLE_SUFFIX,
    SECTIONS,
    Experiment,
    flatten_sections,
    load_experiment,
    locate_experiment,
)
from islands.config.files import read_if_exists
from islands.errors import InputError
from islands.loading.components import ExperimentComponents
from islands.loading.stand_ins import create_stand_ins
from islands.loading.stored import load_runnable_experiment
from islands.runtime.request import MAX_SEED, RunRequest
from islands.user_code.overrides import apply_python_overrides, create_python_experiment
from islands.user_code.trust import confirm_resumed_code


@dataclass(kw_only=True)
class RunPlan:
    """A validated request, with every choice made."""

    run_directory: Path
    components: ExperimentComponents
    # The sections as the user's file and options gave them, without defaults.
    user_config: ConfigSections
    source: ExperimentSource | None
    seed: int
    island_count: int
    reproducible: bool
    # For a resume: the open archive, and the components of its last phase.
    archive: Archive | None = None
    previous_components: ExperimentComponents | None = None
    # Whether the islands restart from the stored genomes, which are then scored again.
    is_rescored: bool = False
    is_rescore_requested: bool = False
    # Names the components whose version differs from the stored one, which forces a rescore.
    version_changes: str = ""


def create_run_plan(request: RunRequest, rank_count: int) -> RunPlan:
    """Return the plan for `request` in a job of `rank_count` ranks, or raise InputError."""
    seed, island_count, run_directory = request.seed, request.island_count, request.run_directory
    if seed is not None and not 0 <= seed <= MAX_SEED:
        raise InputError(f"the seed must be from 0 to {MAX_SEED}, not {seed}")
    if island_count is not None and not 1 <= island_count <= ISLAND_LIMIT:
        raise InputError(f"the islands must number from 1 to {ISLAND_LIMIT}, not {island_count}")
    if request.resume_if_exists and not run_directory:
        raise InputError("--continue needs --out, which names the run to resume")
    if run_directory and (
        request.experiment is None or (request.resume_if_exists and is_run(run_directory))
    ):
        return _plan_resume(request, run_directory)
    return _plan_new_run(request, rank_count)


def _plan_new_run(request: RunRequest, rank_count: int) -> RunPlan:
    experiment, source = _load_requested_experiment(request)
    components = ExperimentComponents(experiment)
    path = request.run_directory
    if path and (path.exists() or path.is_symlink()):
        if is_run(path):
            raise InputError(
                f"{path} already holds a run. Choose another --out, or add --continue."
            )
        if not (request.resume_if_exists and path.is_dir() and not any(path.iterdir())):
            raise InputError(f"{path} already exists. Choose another --out.")
    return RunPlan(
        run_directory=path or _choose_run_directory(experiment.name),
        components=components,
        user_config=experiment.sections,
        source=source,
        seed=secrets.randbelow(2**31) if request.seed is None else request.seed,
        island_count=request.island_count or rank_count,
        reproducible=request.reproducible,
    )


def _load_requested_experiment(request: RunRequest) -> tuple[Experiment, ExperimentSource | None]:
    """Return the experiment with its overrides, and its source if it is a file of the user's."""
    assert request.experiment is not None
    source = None
    if isinstance(request.experiment, Experiment):
        experiment = request.experiment
    elif isinstance(request.experiment, Mapping):
        experiment = create_python_experiment(request.experiment)
    else:
        path = locate_experiment(request.experiment).absolute()
        experiment = load_experiment(request.experiment)
        if path.parent != BUILTIN_DIRECTORY:
            source = ExperimentSource(str(path), experiment.sections)
    return apply_python_overrides(experiment, request.settings), source


def _choose_run_directory(experiment_name: str) -> Path:
    stem = f"runs/{experiment_name}-{time.strftime('%Y%m%d-%H%M%S')}"
    # The random suffix separates the tasks of a job array that start in the same second.
    while (path := Path(f"{stem}-{secrets.token_hex(2)}")).exists():
        pass
    return path


def _plan_resume(request: RunRequest, run_directory: Path) -> RunPlan:
    if run_directory.is_file():
        raise InputError(
            f"to resume {run_directory}, put it in a directory as archive.h5, and name that "
            "directory"
        )
    archive = Archive(run_directory)
    metadata, phase = archive.metadata, archive.metadata.phases[-1]
    if request.seed not in (None, metadata.seed):
        raise InputError(
            f"{run_directory} was started with the seed {metadata.seed}, not {request.seed}"
        )
    if request.reproducible and not metadata.reproducible:
        raise InputError(f"{run_directory} was not started with --reproducible")
    if request.assume_unchanged:
        experiment, source = _load_requested_experiment(request)
        user_config = experiment.sections
        components = previous = ExperimentComponents(experiment)
    else:
        stored = load_runnable_experiment(archive, phase, request.trust_code)
        # Stand-ins replace the plug-ins whose stored source is not trusted.
        previous = create_stand_ins(stored, phase, stored.trusted) or ExperimentComponents(stored)
        experiment, user_config, source = _load_resumed_experiment(request, previous, phase)
        components = ExperimentComponents(experiment)
        _check_compatibility(request, previous, components)
    version_changes = components.describe_version_changes(phase.component_versions)
    return RunPlan(
        run_directory=run_directory,
        components=components,
        user_config=user_config,
        source=source,
        seed=metadata.seed,
        island_count=request.island_count or metadata.status.islands,
        reproducible=metadata.reproducible,
        archive=archive,
        previous_components=previous,
        is_rescored=request.rescore or bool(version_changes),
        is_rescore_requested=request.rescore,
        version_changes=version_changes,
    )


def _load_resumed_experiment(
    request: RunRequest, previous: ExperimentComponents, phase: Phase
) -> tuple[Experiment, ConfigSections, ExperimentSource | None]:
    """Return the experiment to resume with, its sections without defaults, and its source."""
    stored = previous.experiment
    if request.experiment is None:
        experiment, source = _reload_experiment(request, previous, phase)
    else:
        experiment, source = _load_requested_experiment(request)
        for name in previous.scheme.settings.founders:
            experiment.files[name] = stored.files[name]
        # Modules that are discovered only on import must be compared as well.
        for name in stored.files:
            path = experiment.resolve_path(name)
            if name.endswith(".py") and (data := read_if_exists(path)) is not None:
                experiment.files.setdefault(name, data)
    user_config = experiment.sections
    if not (
        request.rescore or list_changed_settings(phase.user_config, user_config, SEARCH_SECTIONS)
    ):
        # Defaults may differ between releases, and a run keeps those that it started with.
        resolved_config = previous.resolve_config()
        experiment.sections = user_config | {
            section: resolved_config[section] for section in SEARCH_SECTIONS
        }
        for name in previous.problem.derived_settings:
            section, _, key = name.partition(".")
            experiment.sections[section].pop(key, None)
    if not request.trust_code:
        own_source = None if source and source.path in stored.foreign_files else source
        confirm_resumed_code(experiment, _list_own_settings(request, user_config, own_source))
    return experiment, user_config, source


def _reload_experiment(
    request: RunRequest, previous: ExperimentComponents, phase: Phase
) -> tuple[Experiment, ExperimentSource | None]:
    """Return the stored experiment, with the edits made to its files since `phase` started."""
    stored, source = previous.experiment, phase.source
    # Applying no overrides makes a deep copy.
    experiment = replace(stored, sections=phase.user_config, stored=None).apply_overrides({})
    if not request.as_stored:
        if source and Path(source.path).is_file():
            current_sections = load_experiment(source.path).sections
            for name in list_changed_settings(source.sections, current_sections, SECTIONS):
                section, _, key = name.partition(".")
                experiment.sections.setdefault(section, {}).pop(key, None)
                if key in current_sections.get(section, {}):
                    experiment.sections[section][key] = current_sections[section][key]
            source = ExperimentSource(source.path, current_sections)
        for name in stored.files.keys() - set(previous.scheme.settings.founders):
            path = stored.resolve_path(name)
            if path.parent != BUILTIN_DIRECTORY and (data := read_if_exists(path)) is not None:
                experiment.files[name] = data
        # The problem lists these directories again if none of their files is left.
        for prefix in previous.problem.input_directories:
            if stored.resolve_path(prefix).is_dir():
                for name in _list_files(stored, prefix):
                    del experiment.files[name]
    return apply_python_overrides(experiment, request.settings), source


def _list_files(experiment: Experiment, prefix: str) -> set[str]:
    return {name for name in experiment.files if name.startswith(prefix)}


def _list_own_settings(
    request: RunRequest, user_config: ConfigSections, source: ExperimentSource | None
) -> list[Any]:
    """Return the settings of a resume that come from the user, and not from the archive."""
    if request.experiment is not None:
        return [user_config]
    values = [flatten_sections(user_config)[key] for key in request.settings]
    if source and not request.as_stored and Path(source.path).is_file():
        values.append(source.sections)
    return values


def _check_compatibility(
    request: RunRequest, previous: ExperimentComponents, current: ExperimentComponents
) -> None:
    """Raise InputError if the stored genomes or scores are invalid under `current`."""
    experiment, stored_files = current.experiment, previous.experiment.files
    changed_settings = list_changed_settings(
        previous.resolve_config(), current.resolve_config(), SEARCH_SECTIONS
    )
    changes = [name for name in changed_settings if name not in previous.problem.derived_settings]
    changes += [
        str(experiment.resolve_path(name))
        for name, data in experiment.files.items()
        if stored_files.get(name, data) != data and not name.endswith(PICKLE_SUFFIX)
    ]
    changes += [
        str(experiment.resolve_path(prefix))
        for prefix in previous.problem.input_directories
        if _list_files(experiment, prefix) != _list_files(previous.experiment, prefix)
    ]
    if changes and not request.rescore:
        raise InputError(
            f"{', '.join(changes)} changed since {request.run_directory} last ran, so its scores "
            "are no longer valid. Add --rescore to continue from its genomes, or resume it with "
            "--as-stored."
        )
    if current.kind.name != previous.kind.name:
        raise InputError(
            f"{request.run_directory} holds {previous.kind.name} genomes, not {current.kind.name}"
        )
