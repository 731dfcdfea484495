"""Identifies the runs of a condition across releases.

A later release may add settings, change defaults and built-in experiments, or raise a component's
version. None of that changes a condition's definition, which is only what the user has written.
"""

import hashlib
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import msgspec
from msgspec import Struct

from islands.archive.metadata import ConfigSections, Phase, RunMetadata
from islands.config.experiment import flatten_sections
from islands.config.filenames import find_file_names, rename_files

# The setting that names each versioned component.
COMPONENT_KEYS = {"kind": "genome.kind", "problem": "problem.name", "scheme": "search.scheme"}


class ConditionRecord(Struct, kw_only=True):
    """Everything that decides a run's result, except its seed. It is stored in study.json."""

    # Every setting, by keys such as "search.population". Files appear as their SHA-256 digests.
    settings: dict[str, Any]
    # The keys that are not defaults.
    given_keys: list[str]
    # Those of them that the user wrote. The others come from the built-in experiment.
    authored_keys: list[str]
    built_in: str = ""
    # The digests of the inputs that no setting names, such as imported modules.
    dependencies: list[str]
    islands: int
    versions: dict[str, int]

    @classmethod
    def create(
        cls,
        resolved_config: ConfigSections,
        user_config: ConfigSections,
        files: Mapping[str, str],
        island_count: int,
        versions: Mapping[str, int],
    ) -> "ConditionRecord":
        """Return the record of an experiment.

        Args:
            resolved_config: Its sections, with every default filled in.
            user_config: Its sections as they were given.
            files: The SHA-256 digest of each input file, by name.
            island_count: The number of islands.
            versions: The version of each component.
        """
        settings = _flatten_result_settings(resolved_config)
        given_keys = sorted(_flatten_result_settings(user_config))
        return cls(
            settings=rename_files(settings, files),
            given_keys=given_keys,
            authored_keys=given_keys,
            dependencies=sorted(files[name] for name in files.keys() - find_file_names(settings)),
            islands=island_count,
            versions=dict(versions),
        )

    @classmethod
    def from_phase(cls, phase: Phase) -> "ConditionRecord":
        """Return the record of what a stored phase computed."""
        return cls.create(
            phase.experiment,
            phase.user_config,
            phase.files,
            phase.island_count,
            phase.component_versions,
        )

    def mark_builtin_keys(self, name: str, authored_keys: Iterable[str]) -> "ConditionRecord":
        """Return a copy in which every given key outside `authored_keys` is the built-in's."""
        keys = sorted(set(authored_keys).intersection(self.given_keys))
        return msgspec.structs.replace(self, built_in=name, authored_keys=keys)

    def compute_fingerprint(self) -> str:
        """Return a short hash of the whole record."""
        return hashlib.sha256(msgspec.json.encode(self, order="sorted")).hexdigest()[:16]

    def has_same_definition(self, other: "ConditionRecord") -> bool:
        """Return whether the user asked for the same in both, whichever releases ran them."""
        differing_keys = set(self._list_differing_keys(other))
        if self.built_in == other.built_in:
            differing_keys &= {*self.authored_keys, *other.authored_keys}
        return self._has_same_islands_and_dependencies(other) and not differing_keys

    def has_same_computation(self, other: "ConditionRecord") -> bool:
        """Return whether runs of the two records are replicates of each other."""
        return self._has_same_islands_and_dependencies(other) and not self.list_changes(other)

    def matches_run(self, metadata: RunMetadata, seed: int) -> bool:
        """Return whether every phase of a run computed this, reproducibly and from `seed`."""
        return (
            metadata.reproducible
            and metadata.seed == seed
            and all(self.has_same_computation(self.from_phase(phase)) for phase in metadata.phases)
        )

    def list_changes(self, other: "ConditionRecord") -> list[str]:
        """Return the names of the properties that differ: see `get_properties`."""
        versions, other_versions = self._get_named_versions(), other._get_named_versions()
        components = [
            name
            for name, version in versions.items()
            if other_versions.get(name, version) != version
        ]
        return [*components, *self._list_differing_keys(other)]

    def get_properties(self) -> dict[str, Any]:
        """Return the versions and the settings, by the names that messages give them."""
        return self._get_named_versions() | self.settings

    def describe_version(self, component: str) -> str:
        """Return a name such as "the version of the kind 'cells'"."""
        key = COMPONENT_KEYS.get(component)
        return f"the version of the {component}" + (f" {self.settings.get(key)!r}" if key else "")

    def _get_named_versions(self) -> dict[str, int]:
        return {self.describe_version(name): version for name, version in self.versions.items()}

    def _list_differing_keys(self, other: "ConditionRecord") -> list[str]:
        # A default that only one record has belongs to a setting that a release added. Such a
        # default computes as before, unless that release also raised a version.
        keys = (self.settings.keys() & other.settings.keys()).union(
            self.given_keys, other.given_keys
        )
        return sorted(key for key in keys if self.settings.get(key) != other.settings.get(key))

    def _has_same_islands_and_dependencies(self, other: "ConditionRecord") -> bool:
        # Releases differ in how many of the unnamed inputs they detect.
        first, second = Counter(self.dependencies), Counter(other.dependencies)
        return self.islands == other.islands and (first <= second or second <= first)


def _flatten_result_settings(sections: ConfigSections) -> dict[str, Any]:
    """Return the settings by dotted key, without `[archive]`, which does not affect a result."""
    return flatten_sections({name: table for name, table in sections.items() if name != "archive"})
