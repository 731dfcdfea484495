"""Reads a study file, and validates its conditions."""

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta

from islands._native.core.search_loop import ISLAND_LIMIT
from islands.config.experiment import BUILTIN_DIRECTORY, SECTIONS, Experiment
from islands.config.settings import Settings, parse_settings
from islands.config.toml_parser import read_toml
from islands.errors import InputError, build_unknown_name_error
from islands.loading.stored import compute_sha256
from islands.model.termination import MAX_EVALUATIONS
from islands.runtime.request import MAX_SEED
from islands.study.directory import StudyManifest, SweptFile
from islands.study.experiments import create_components, load_base_experiment
from islands.study.names import check_names
from islands.study.record import ConditionRecord
from islands.study.sweep import SweepAxis, SweepPoint, count_points, create_axis, expand_sweep

MAX_CONDITIONS = 10_000
MAX_RUNS = 1_000_000
DEFAULT_REPLICATES = 30


class ConditionSettings(Settings, frozen=True):
    """The keys of a condition that are not settings of its experiment."""

    experiment: str | None = None
    islands: Annotated[int, Meta(ge=1, le=ISLAND_LIMIT)] = 1
    evaluations: Annotated[int, Meta(ge=1, le=MAX_EVALUATIONS)] | None = None


class StudySettings(ConditionSettings, frozen=True):
    """The top-level keys of a study file. Conditions inherit those of `ConditionSettings`."""

    # The default is 1 in a sweep over files, and otherwise `DEFAULT_REPLICATES`.
    replicates: Annotated[int, Meta(ge=1, le=MAX_RUNS)] | None = None
    seed: Annotated[int, Meta(ge=0, le=MAX_SEED)] = 1


@dataclass
class Condition:
    """A validated configuration, which the study runs once for each replicate."""

    # It contains its input files, so that editing them does not affect a running study.
    experiment: Experiment
    island_count: int
    # Only a sweep over files may have no evaluation limit.
    budget: int | None
    # Whether the condition sets `evaluations` itself, so that its budget may differ from others.
    has_own_budget: bool
    runs_user_code: bool
    record: ConditionRecord


@dataclass
class StudyConfig:
    """A validated study file."""

    manifest: StudyManifest
    # The conditions of the manifest, except those of rejected files.
    conditions: dict[str, Condition]


def read_study_config(path: Path, overrides: Mapping[str, Any]) -> StudyConfig:
    """Read and validate the study file at `path`.

    Args:
        path: The TOML file.
        overrides: Values by dotted key. They replace the file's top-level keys, its settings for
            all conditions, and the keys of its sweep.

    Raises:
        InputError: The file or a condition is invalid. A swept file that the problem rejects is
            recorded in the manifest instead, unless its whole group is rejected.
    """
    table, directory = read_toml(path), path.absolute().parent
    if "problem" in table and not table.keys() & {"conditions", "experiment", "sweep"}:
        raise InputError(f"{path} is an experiment, not a study. Run it with: islands run {path}")
    condition_tables, sweep_table = table.pop("conditions", None), table.pop("sweep", {})
    shared_keys = _flatten_table(table, StudySettings, "the study")
    overrides = _flatten_table(overrides, StudySettings, "the options")
    own_keys, shared_settings = _split_keys(shared_keys | overrides)
    study_settings = parse_settings(StudySettings, own_keys, "study")
    axes = _read_axes(sweep_table, overrides, directory)
    is_file_sweep = any(axis.has_files for axis in axes)
    replicate_count = study_settings.replicates or (1 if is_file_sweep else DEFAULT_REPLICATES)
    explicit_conditions = _read_explicit_conditions(condition_tables)
    _check_study_size(count_points(len(explicit_conditions), axes), replicate_count)

    config = StudyConfig(StudyManifest(path.stem, study_settings.seed, replicate_count, {}), {})
    inherited = {key: getattr(study_settings, key) for key in ConditionSettings.__struct_fields__}
    _add_conditions(
        config, expand_sweep(explicit_conditions, axes), inherited | shared_settings, path
    )
    _check_budgets(config.conditions)
    return config


def _flatten_table(
    table: Mapping[str, Any], settings_type: type[Settings], location: str
) -> dict[str, Any]:
    """Return the fields of `settings_type` in `table`, and its sections' keys in dotted form."""
    flat: dict[str, Any] = {}
    for key, value in table.items():
        if key in settings_type.__struct_fields__ or "." in key:
            flat[key] = value
        elif key in SECTIONS and isinstance(value, dict):
            flat |= {f"{key}.{name}": setting for name, setting in value.items()}
        elif key in SECTIONS:
            raise InputError(f"{key} is a section. Set one of its keys, as in {key}.KEY = VALUE.")
        elif key[:1].isdigit() and isinstance(value, dict):
            raise InputError('a name with a dot needs quotes, as in [conditions."rate-0.5"]')
        else:
            tables = ["conditions", "sweep"] if settings_type is StudySettings else []
            choices = [*settings_type.__struct_fields__, *SECTIONS, *tables]
            raise build_unknown_name_error("key", key, choices, location)
    if "stop.evaluations" in flat:
        budget = flat.pop("stop.evaluations")
        if flat.setdefault("evaluations", budget) != budget:
            raise InputError(f"evaluations and stop.evaluations disagree in {location}. Keep one.")
    return flat


def _split_keys(flat: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the study's own keys, and the dotted settings of the experiment."""
    return (
        {key: value for key, value in flat.items() if "." not in key},
        {key: value for key, value in flat.items() if "." in key},
    )


def _read_axes(table: object, overrides: Mapping[str, Any], directory: Path) -> list[SweepAxis]:
    if not isinstance(table, dict):
        raise InputError("sweep must be a table: write [sweep], and then KEY = [VALUE, ...]")
    return [
        create_axis(key, value, directory)
        for key, value in _flatten_table(table, ConditionSettings, "[sweep]").items()
        if key not in overrides
    ]


def _read_explicit_conditions(tables: object) -> dict[str, dict[str, Any]]:
    """Return the flattened keys of each condition, in the form that `expand_sweep` takes."""
    if tables is None:
        return {"": {}}
    if not (isinstance(tables, dict) and set(map(type, tables.values())) == {dict}):
        raise InputError("each condition must be a table of its own, such as [conditions.default]")
    check_names(tables)
    return {
        name: _flatten_table(table, ConditionSettings, f"the condition {name!r}")
        for name, table in tables.items()
    }


def _check_study_size(condition_count: int, replicate_count: int) -> None:
    if condition_count > MAX_CONDITIONS or condition_count * replicate_count > MAX_RUNS:
        raise InputError(
            f"a study is limited to {MAX_CONDITIONS:,} conditions and {MAX_RUNS:,} runs, and this "
            f"one has {condition_count:,} and {condition_count * replicate_count:,}"
        )


def _add_conditions(
    config: StudyConfig, points: Sequence[SweepPoint], defaults: Mapping[str, Any], path: Path
) -> None:
    manifest = config.manifest
    valid_groups: set[str] = set()
    for point in points:
        # Start-up checks may start a process, so in a sweep over files they run here for only one
        # file of a group. The rank that runs another file checks it.
        runs_checks = not point.file or point.group not in valid_groups
        try:
            condition = _create_condition(point, defaults, path, runs_checks)
        except InputError as error:
            if not point.file:
                raise InputError(f"condition {point.name!r}: {error}") from None
            manifest.conditions[point.name] = ""
            manifest.swept_files[point.name] = SweptFile(point.group, point.file, str(error))
            continue
        valid_groups.add(point.group)
        config.conditions[point.name] = condition
        manifest.conditions[point.name] = condition.record.compute_fingerprint()
        manifest.records[point.name] = condition.record
        if point.file:
            manifest.swept_files[point.name] = SweptFile(point.group, point.file)
    # The cause is then more probably a setting than the files.
    for swept_file in manifest.swept_files.values():
        if swept_file.group not in valid_groups:
            raise InputError(
                f"condition {swept_file.group!r} fails with every swept file, first "
                f"{swept_file.path}: {swept_file.rejection}"
            )


def _create_condition(
    point: SweepPoint, defaults: Mapping[str, Any], study_file: Path, runs_checks: bool
) -> Condition:
    own_keys, settings = _split_keys({**defaults, **point.settings})
    own_settings = parse_settings(ConditionSettings, own_keys, "condition")
    if own_settings.evaluations:
        settings["stop.evaluations"] = own_settings.evaluations
    directory = study_file.absolute().parent
    if own_settings.experiment is None and "problem.name" in settings:
        experiment = Experiment(study_file.stem, {}, str(directory))
    else:
        experiment = load_base_experiment(own_settings.experiment, directory)
    components = create_components(experiment, settings, directory)
    if not (components.stop_settings.evaluations or point.file):
        raise InputError("it has no budget. Add evaluations = N at the top of the study.")
    if runs_checks:
        with contextlib.closing(components.problem):
            components.run_startup_checks()
    record = ConditionRecord.create(
        components.resolve_config(),
        components.experiment.sections,
        {name: compute_sha256(data) for name, data in components.experiment.files.items()},
        own_settings.islands,
        components.versions,
    )
    if Path(experiment.directory) == BUILTIN_DIRECTORY:
        record = record.mark_builtin_keys(experiment.name, settings)
    return Condition(
        experiment=components.experiment,
        island_count=own_settings.islands,
        budget=components.stop_settings.evaluations,
        has_own_budget="evaluations" in point.settings,
        runs_user_code=components.problem.runs_user_code,
        record=record,
    )


def _check_budgets(conditions: Mapping[str, Condition]) -> None:
    name_by_budget = {
        condition.budget: name
        for name, condition in conditions.items()
        if condition.budget and not condition.has_own_budget
    }
    if len(name_by_budget) > 1:
        budgets = ", ".join(f"{budget:,} for {name!r}" for budget, name in name_by_budget.items())
        raise InputError(
            f"the experiments have different budgets: {budgets}. "
            "Add evaluations = N at the top of the study."
        )
