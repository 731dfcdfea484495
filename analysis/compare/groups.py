"""Finds the runs under some paths, and groups those that are replicates of each other."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from islands.analysis.compare.outcomes import Group, MissingRun, read_outcome
from islands.archive.live import ARCHIVE_FILENAME
from islands.archive.reader import Archive, is_run
from islands.config.comparison import list_changed_settings
from islands.config.experiment import SECTIONS
from islands.errors import InputError
from islands.loading.stored import load_components
from islands.study.directory import RunKey, StudyDirectory, is_study, resolve_study_path
from islands.study.record import ConditionRecord


class RunGroups:
    """The groups of replicates in some studies, directories of runs and single runs.

    Attributes:
        groups: The groups that have at least one run. Names are unique.
        all_groups: `groups`, and the conditions of a study that have no run.
        notes: Sentences about the directories and runs that were excluded.

    Raises:
        InputError: A path is neither a run nor a study and contains none, or there are no runs.
    """

    def __init__(self, paths: Sequence[Path]) -> None:
        # Keyed by the directory that contains a group, and the group's name in it.
        self._groups: dict[tuple[Path | None, str], list[Group]] = defaultdict(list)
        self._studies: dict[Path, StudyDirectory] = {}
        self._visited_paths: set[Path] = set()
        self._run_identities: set[tuple[object, ...]] = set()
        self._skipped_directories: list[str] = []
        # The number of excluded runs, by reason and group name.
        self._exclusions: dict[str, Counter[str]] = defaultdict(Counter)
        for path in paths:
            self._add_path(path)
        self.all_groups = [group for groups in self._groups.values() for group in groups]
        self.groups = [group for group in self.all_groups if group.outcomes]
        self._make_names_unique()
        self._detect_held_out_cases()
        self.notes: list[str] = []
        if self._skipped_directories:
            directories = ", ".join(self._skipped_directories)
            self.notes.append(f"Skipped, because they contain no run: {directories}.")
        for reason, counts in self._exclusions.items():
            self.notes.append(f"Excluded, because {reason}: {format_run_counts(counts)}.")
        if not self.groups:
            message = f"there are no runs to compare in {paths[0]}."
            raise InputError(" ".join([message, *self.notes]))

    def _add_path(self, path: Path) -> None:
        path = resolve_study_path(path)
        parent, name = path.resolve().parent, path.resolve().name
        if is_study(path):
            self._add_conditions(path, self._read_study(path).manifest.conditions)
        elif is_run(path) or not path.is_dir():
            self._add_run(path)
        elif is_study(parent) and name in self._read_study(parent).manifest.conditions:
            self._add_conditions(parent, [name])
        elif runs := sorted(filter(_is_visible_run, path.iterdir())):
            for run in runs:
                self._add_run(run, path)
            self._record_skipped_directories(path, runs)
        elif subdirectories := sorted(filter(_contains_runs, path.iterdir())):
            for subdirectory in subdirectories:
                self._add_path(subdirectory)
            self._record_skipped_directories(path, subdirectories)
        else:
            raise InputError(f"{path} is neither a run nor a study, and contains no runs")

    def _record_skipped_directories(self, directory: Path, used_paths: Iterable[Path]) -> None:
        for path in sorted(set(directory.iterdir()).difference(used_paths)):
            if path.is_dir() and not path.name.startswith("."):
                self._skipped_directories.append(str(path))

    def _read_study(self, path: Path) -> StudyDirectory:
        if (key := path.resolve()) not in self._studies:
            self._studies[key] = StudyDirectory.read(path)
        return self._studies[key]

    def _add_conditions(self, study_path: Path, conditions: Iterable[str]) -> None:
        study = self._read_study(study_path)
        manifest = study.manifest
        for condition in conditions:
            record = manifest.records.get(condition)
            group = self._get_group(study_path.resolve(), condition, record)
            for replicate in range(manifest.replicates):
                key = RunKey(condition, replicate)
                run_directory = study.get_run_directory(key)
                if not self._visit_path(run_directory):
                    continue
                reason = "they are missing or have not started"
                if is_run(run_directory):
                    with Archive(run_directory) as archive:
                        if manifest.owns_run(key, archive.metadata):
                            self._add_outcome(archive, group, is_in_study=True)
                            continue
                    reason = "their settings, inputs or versions differ from the study's"
                self._exclusions[reason][condition] += 1
                group.missing.append(MissingRun(run_directory, manifest.derive_seed(key)))

    def _add_run(self, path: Path, group_directory: Path | None = None) -> None:
        run_directory = path.resolve().parent if path.name == ARCHIVE_FILENAME else path.resolve()
        if not self._visit_path(run_directory):
            return
        if is_in_study := is_study(run_directory.parent.parent):
            group_directory = run_directory.parent
        with Archive(path) as archive:
            origin, name = None, archive.metadata.name
            if group_directory:
                origin, name = group_directory.resolve().parent, group_directory.resolve().name
            record = ConditionRecord.from_phase(archive.metadata.phases[-1])
            self._add_outcome(archive, self._get_group(origin, name, record), is_in_study)

    def _get_group(self, origin: Path | None, name: str, record: ConditionRecord | None) -> Group:
        """Return the group with this origin, name and computation, creating it if necessary."""
        groups = self._groups[origin, name]
        for group in groups:
            if group.record is record or (
                group.record and record and group.record.has_same_computation(record)
            ):
                return group
        groups.append(Group(name, origin.name if origin else "", record))
        return groups[-1]

    def _visit_path(self, path: Path) -> bool:
        """Mark `path` as visited, and return whether this is the first visit."""
        is_first_visit = path.resolve() not in self._visited_paths
        self._visited_paths.add(path.resolve())
        return is_first_visit

    def _add_outcome(self, archive: Archive, group: Group, is_in_study: bool) -> None:
        identity = group, archive.metadata.seed, archive.metadata.status.digest
        if identity in self._run_identities:
            self._exclusions["they are copies of other runs"][group.name] += 1
            return
        self._run_identities.add(identity)
        if not group.outcomes:
            group.maximize = load_components(archive).problem.maximize
        group.outcomes.append(read_outcome(archive, is_in_study))

    def _detect_held_out_cases(self) -> None:
        """Set `has_held_out` if a group's settings say so, or a run of its problem has a score."""
        scored_problems = [
            group.problem_settings
            for group in self.groups
            if any(run.best and run.best.held_out is not None for run in group.outcomes)
        ]
        for group in self.groups:
            settings = group.problem_settings
            is_configured = bool(settings["problem"].get("held_out"))
            group.has_held_out = is_configured or settings in scored_problems

    def _make_names_unique(self) -> None:
        """Extend duplicate names: with the origin, then with differing settings, then a number."""
        for duplicates in _find_duplicate_names(self.all_groups):
            if len({group.origin_name for group in duplicates}) > 1:
                for group in duplicates:
                    group.name = f"{group.origin_name}/{group.name}".removeprefix("/")
        for duplicates in _find_duplicate_names(self.groups):
            for group, suffix in zip(duplicates, _describe_differences(duplicates), strict=True):
                group.name = f"{group.name} {suffix}".strip()
        for duplicates in _find_duplicate_names(self.all_groups):
            for number, group in enumerate(duplicates, 1):
                group.name += f" ({number})"


def format_run_counts(count_by_group_name: dict[str, int]) -> str:
    """Format the non-zero counts, such as "6 of fragile, 1 of steady"."""
    return ", ".join(f"{count:,} of {name}" for name, count in count_by_group_name.items() if count)


def _is_visible_run(path: Path) -> bool:
    """Return whether `path` is a run. A hidden directory is a run that is still being created."""
    return not path.name.startswith(".") and is_run(path)


def _contains_runs(path: Path) -> bool:
    return path.is_dir() and (is_study(path) or any(map(_is_visible_run, path.iterdir())))


def _find_duplicate_names(groups: Iterable[Group]) -> list[list[Group]]:
    groups_by_name = defaultdict(list)
    for group in groups:
        groups_by_name[group.name].append(group)
    return [duplicates for duplicates in groups_by_name.values() if len(duplicates) > 1]


def _describe_differences(groups: Sequence[Group]) -> list[str]:
    """Return each group's explicit values of the settings that differ, as "key=value ..."."""
    phases = [group.phase for group in groups]
    differing_settings = dict.fromkeys(
        setting
        for phase in phases
        for setting in list_changed_settings(phases[0].experiment, phase.experiment, SECTIONS)
    )
    descriptions = []
    for phase in phases:
        assignments = []
        for setting in differing_settings:
            section, _, key = setting.partition(".")
            if key in phase.user_config.get(section, {}):
                assignments.append(f"{key}={phase.user_config[section][key]}")
        if any(other.island_count != phase.island_count for other in phases):
            assignments.append(f"islands={phase.island_count}")
        descriptions.append(" ".join(assignments))
    return descriptions
