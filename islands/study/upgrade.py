"""Reconciles a study's file with the runs that another release stored for it."""

import contextlib
from collections.abc import Iterable

from islands.archive.reader import is_run
from islands.errors import InputError
from islands.study.directory import StudyDirectory, StudyManifest, is_study
from islands.study.legacy import recover_record
from islands.study.record import ConditionRecord


class StudyUpgrade:
    """Finds the outdated conditions: unchanged, but run with other versions or defaults.

    Unless `recompute` is set, their stored records replace the current ones in the manifest,
    so that their runs still belong to the study. Nothing is written.
    """

    def __init__(self, directory: StudyDirectory, recompute: bool) -> None:
        self._directory = directory
        manifest = directory.manifest
        self._current_records = dict(manifest.records)
        self._outdated_records: dict[str, ConditionRecord] = {}
        stored_manifest = None
        if is_study(directory.path):
            with contextlib.suppress(InputError):
                stored_manifest = StudyDirectory.read(directory.path).manifest
        for name, current in self._current_records.items():
            if not (stored := self._find_stored_record(name, stored_manifest)):
                continue
            if not stored.has_same_computation(current):
                if recompute:
                    continue
                self._outdated_records[name] = manifest.records[name] = stored
            if stored_manifest and stored is stored_manifest.records.get(name):
                manifest.conditions[name] = stored_manifest.conditions[name]
        # Whether study.json lists other runs than the file does.
        self.is_manifest_stale = not (
            stored_manifest and _have_same_runs(stored_manifest, manifest)
        )

    def _find_stored_record(
        self, name: str, manifest: StudyManifest | None
    ) -> ConditionRecord | None:
        """Return the record of the stored runs that have the condition's current definition."""
        current, path = self._current_records[name], self._directory.path / name
        if not (path.is_dir() and any(map(is_run, path.iterdir()))):
            return None
        record = manifest.records.get(name) if manifest else None
        has_same_seed = manifest and manifest.seed == self._directory.manifest.seed
        if record and has_same_seed and record.has_same_definition(current):
            return record
        recovered = map(recover_record, self._directory.open_runs(name))
        return next(filter(current.has_same_definition, recovered), None)

    def check_pending(self, pending: Iterable[str]) -> None:
        """Raise InputError if new runs of the conditions `pending` would mix with outdated ones."""
        for pending_name in sorted(pending):
            for name in self._outdated_records:
                if name == pending_name or self._has_shared_change(name, pending_name):
                    raise InputError(
                        f"{self._describe_changes(name)}. New runs of {pending_name!r} would not "
                        "be comparable with them, so nothing was run. "
                        f"{self._suggest_remedy(name)}, or add --recompute to move them to "
                        "superseded/ and run them again."
                    )

    def list_notes(self) -> list[str]:
        """Return a message about each outdated condition."""
        return [
            f"{self._describe_changes(name)}. They are kept. --recompute would run them again."
            for name in self._outdated_records
        ]

    def _list_changes(self, name: str) -> list[str]:
        return self._outdated_records[name].list_changes(self._current_records[name])

    def _has_shared_change(self, name: str, pending_name: str) -> bool:
        """Return whether `pending_name` takes a version or default that changed for `name`."""
        pending = self._current_records[pending_name]
        values = self._current_records[name].get_properties()
        pending_values = pending.get_properties()
        return any(
            key in pending_values and pending_values[key] == values.get(key)
            for key in set(self._list_changes(name)).difference(pending.authored_keys)
        )

    def _describe_changes(self, name: str) -> str:
        old = self._outdated_records[name].get_properties()
        new = self._current_records[name].get_properties()
        changes = "; ".join(
            f"{key} was {old.get(key, 'unset')}, and is now {new.get(key, 'unset')}"
            for key in self._list_changes(name)
        )
        return f"another release computed the runs of {name!r} in {self._directory.path}: {changes}"

    def _suggest_remedy(self, name: str) -> str:
        if self._outdated_records[name].settings.keys() >= set(self._list_changes(name)):
            return "Set the old values in the study's file"
        return "Finish the study with that release"


def _have_same_runs(first: StudyManifest, second: StudyManifest) -> bool:
    # The order of the conditions counts, since the first is the default baseline.
    return list(first.conditions.items()) == list(second.conditions.items()) and all(
        getattr(first, name) == getattr(second, name)
        for name in ("name", "seed", "replicates", "swept_files")
    )
