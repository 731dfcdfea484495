"""Read-only substitutes for the components of a stored run whose plug-ins are not loaded.

A plug-in that is given as "file.py:Class" or "package.module:Class" is code that the archive
chooses, so reading loads it only with --trust-code. One that is an entry point may be missing.
"""

import contextlib
from collections.abc import Mapping
from typing import Any, NoReturn

import msgspec

from islands._native.core.kind import Kind as NativeKind
from islands.archive.metadata import ConfigSections, Phase
from islands.config.experiment import Experiment
from islands.config.settings import Settings, convert_to_dict
from islands.errors import InputError
from islands.genomes import GenomeKind, create_kind
from islands.loading.components import COMPONENT_SETTINGS, ExperimentComponents, PluginDescription
from islands.problems import Problem, create_problem
from islands.schemes import Scheme, SearchSettings
from islands.user_code.references import parse_reference
from islands.user_code.trust import TRUST_OPTION


def create_stand_ins(
    experiment: Experiment, phase: Phase, trust_code: bool
) -> ExperimentComponents | None:
    """Return read-only components for `phase`, or None if all of its plug-ins can be loaded.

    Args:
        experiment: The stored experiment of `phase`.
        phase: A phase of a stored run.
        trust_code: Whether the code that the archive holds or names may be imported.
    """
    reasons = {}
    for component, (section, key, registry) in COMPONENT_SETTINGS.items():
        name = phase.experiment[section][key]
        if parse_reference(name):
            if not trust_code:
                reasons[component] = f"the {registry.noun} {name!r} needs {TRUST_OPTION}"
        elif phase.plugins and not registry.is_installed(name):
            reasons[component] = f"the {registry.noun} {name!r} is not installed"
    return _StandInComponents(experiment, phase, reasons) if reasons else None


class _StandInComponents(ExperimentComponents):
    """Keeps the real problem and kind where it can. `reasons` says why the others are missing."""

    def __init__(self, experiment: Experiment, phase: Phase, reasons: Mapping[str, str]) -> None:
        self._phase = phase
        self._reason = next(iter(reasons.values()))
        try:
            description = msgspec.convert(phase.plugins, PluginDescription)
        except msgspec.ValidationError as error:
            raise InputError(f"{self._reason}, and its description is invalid: {error}") from None
        problem = None
        if reasons.keys() == {"scheme"}:
            # An anonymous archive may lack the problem's inputs.
            with contextlib.suppress(InputError):
                problem = create_problem(experiment)
        if problem is None:
            kind = (
                _StandInKind(phase, description, reasons["kind"])
                if "kind" in reasons
                else create_kind(experiment.get_section("genome"), experiment)
            )
            problem = _StandInProblem(experiment, kind, description, self._reason)
        super().__init__(experiment, problem, _StandInScheme(problem, self._reason))

    @property
    def runs_user_code(self) -> bool:
        return True

    @property
    def versions(self) -> dict[str, int]:
        return self._phase.component_versions

    def resolve_config(self) -> ConfigSections:
        return {section: dict(values) for section, values in self._phase.experiment.items()}

    def run_startup_checks(self) -> NoReturn:
        raise InputError(self._reason)


class _GenomeText(bytes):
    """The stored text of a genome, in the role of that genome."""


class _OpaqueNativeKind(NativeKind):
    """Has no genes, and does not interpret genomes."""

    def compare_genomes(self, first: bytes, second: bytes) -> float:
        return float(first != second)


class _StandInKind(GenomeKind[Any]):
    """Reproduces the text that an archive stores, and prints other genomes in hexadecimal."""

    def __init__(self, phase: Phase, description: PluginDescription, reason: str) -> None:
        section = dict(phase.experiment["genome"])
        self.name = section.pop("kind")
        self.settings = _create_unvalidated_settings(section)
        self.native = _OpaqueNativeKind()
        vars(self).update(operators=description.operators, version=phase.component_versions["kind"])
        self._reason = reason

    def format_genome(self, genome: bytes) -> str:
        if isinstance(genome, _GenomeText):
            return genome.decode()
        return f"# Not decoded, since {self._reason}.\n{genome.hex()}\n"

    def parse_genome(self, text: str) -> bytes:
        return _GenomeText(text.encode())

    def export_genome(self, genome: bytes, target: GenomeKind[Any]) -> bytes:
        # Stored settings are JSON, which has neither tuples nor unset keys.
        stored_json, target_json = (
            msgspec.json.encode(convert_to_dict(kind.settings), order="sorted")
            for kind in (self, target)
        )
        if stored_json != target_json:
            raise InputError(self._reason)
        return genome

    def create_phenotype(self, genome: bytes) -> NoReturn:
        raise InputError(self._reason)


class _StandInProblem(Problem[Any]):
    """Converts and labels scores, and cannot evaluate."""

    runs_user_code = True

    def __init__(
        self,
        experiment: Experiment,
        kind: GenomeKind[Any],
        description: PluginDescription,
        reason: str,
    ) -> None:
        section = experiment.get_section("problem")
        self.name = section.pop("name")
        self.settings = _create_unvalidated_settings(section)
        self.experiment = experiment
        self.kind = kind
        attributes = msgspec.structs.asdict(description)
        del attributes["operators"]
        vars(self).update(attributes)
        self._reason = reason

    def create_evaluator(self) -> NoReturn:
        raise InputError(self._reason)


class _StandInScheme(Scheme[SearchSettings]):
    """Has the settings that all schemes share, and cannot search."""

    def __init__(self, problem: Problem[Any], reason: str) -> None:
        section = problem.experiment.get_section("search")
        self.name = section["scheme"]
        shared_keys = section.keys() & SearchSettings.__struct_fields__
        self.settings = SearchSettings(**{key: section[key] for key in shared_keys})
        self.problem = problem
        self.user_variation = None
        self._reason = reason

    def create_search_loop(self, *arguments: Any) -> NoReturn:
        raise InputError(self._reason)


def _create_unvalidated_settings(section: Mapping[str, Any]) -> Any:
    """Return a `Settings` object that converts back to `section`, whatever its keys are."""
    keys_by_field = {f"field_{index}": key for index, key in enumerate(section)}
    settings_type = msgspec.defstruct(
        "StoredSettings", list(keys_by_field), bases=(Settings,), rename=keys_by_field
    )
    return settings_type(*section.values())
