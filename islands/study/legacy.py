"""Reads the studies of release 0.2, whose study.json has fingerprints and no records."""

from pathlib import PurePath
from typing import Any

import msgspec

from islands.archive.reader import Archive
from islands.config.experiment import flatten_sections
from islands.config.filenames import rename_files
from islands.loading.stored import compute_sha256
from islands.study.record import ConditionRecord

# The one version number of everything that release 0.2 computed.
LEGACY_VERSION = 2


def _build_flag_settings(name: str, start: int) -> dict[str, Any]:
    return {
        "problem.name": "pattern",
        "problem.target": f"{name}.txt",
        "problem.toroidal": True,
        "problem.start": [start, start],
        "problem.steps": 30,
        "problem.any_step": True,
        "stop.evaluations": 10_000_000,
    }


# The built-in experiments of release 0.2. Its runs do not say which settings came from one.
LEGACY_BUILTIN_SETTINGS: dict[str, dict[str, Any]] = {
    "ant": {
        "problem.name": "ant",
        "problem.trail": "santa-fe.txt",
        "problem.moves": 600,
        "search.population": 4000,
        "stop.evaluations": 10_000_000,
    },
    "border": _build_flag_settings("border", 2),
    "critters": {
        "problem.name": "critters",
        "problem.rows": 64,
        "problem.columns": 64,
        "problem.density": 0.15,
        "genome.instructions": ["TRL", "TRR", "MVF"],
        "search.population": 20,
        "stop.evaluations": 20_000,
    },
    "density": {"problem.name": "density", "stop.evaluations": 50_000},
    "french-flag": {
        "problem.name": "pattern",
        "problem.target": "french-flag.txt",
        "problem.steps": 32,
        "problem.hold": 16,
        "stop.evaluations": 20_000_000,
    },
    "majority": {
        "problem.name": "majority",
        "genome.variation": "gp",
        "stop.evaluations": 1_001_000,
    },
    "mosaic": _build_flag_settings("mosaic", 2),
    "multiplexer": {"problem.name": "multiplexer", "stop.evaluations": 10_000_000},
    "nordic": _build_flag_settings("nordic", 3),
    "onemax": {
        "problem.name": "onemax",
        "genome.length": 1000,
        "genome.crossover": "uniform",
        "search.scheme": "generational",
        "search.population": 200,
        "stop.evaluations": 50_000_000,
    },
    "order": {"problem.name": "order", "genome.variation": "gp", "stop.evaluations": 1_001_000},
    "parity": {
        "problem.name": "parity",
        "problem.order": 5,
        "genome.subroutines": [2, 3],
        "search.population": 4000,
        "stop.evaluations": 10_000_000,
    },
    "quadratic": {"problem.name": "quadratic", "stop.evaluations": 500_000},
    "self-repair": {
        "problem.name": "pattern",
        "problem.target": "french-flag.txt",
        "problem.steps": 36,
        "problem.hold": 4,
        "problem.wounds": 64,
        "problem.wound_step": 16,
        "problem.wound_size": [3, 4],
        "stop.evaluations": 10_000_000,
    },
    "sequence": {
        "problem.name": "sequence",
        "problem.task": "sum",
        "genome.evolve": ["iterations", "stores"],
        "search.population": 1000,
        "search.selection": "lexicase",
        "stop.evaluations": 1_000_000,
    },
    "swiss": _build_flag_settings("swiss", 2),
    "tricolor": _build_flag_settings("tricolor", 2),
    "wall-defects": {"problem.name": "wall-defects", "stop.evaluations": 50_000},
    "wave": {
        "problem.name": "wave",
        "genome.encoding": "gray",
        "genome.crossover": "one-point",
        "search.scheme": "generational",
        "stop.evaluations": 10_000_000,
    },
}


def compute_legacy_fingerprint(archive: Archive) -> str:
    """Return the fingerprint that release 0.2 gave to the first phase of `archive`."""
    # Migrations may add settings, so this reads the metadata as it was stored.
    phase = archive.read_raw_metadata()["spans"][0]
    sections = {name: table for name, table in phase["experiment"].items() if name != "archive"}
    # A resume by a later release rewrites the number as a dict of versions.
    version = phase["semantics"] if isinstance(phase["semantics"], int) else LEGACY_VERSION
    files = phase["files"]
    identity = rename_files(sections, files), sorted(set(files.values())), phase["islands"], version
    return compute_sha256(msgspec.json.encode(identity, order="sorted"))[:16]


def recover_record(archive: Archive) -> ConditionRecord:
    """Return the record of the condition that a run began with, if study.json lacks it."""
    phase, name = archive.metadata.phases[0], archive.metadata.name
    record = ConditionRecord.from_phase(phase)
    if PurePath(phase.directory).parts[-2:] != ("islands", "builtin"):
        return record
    builtin_settings = LEGACY_BUILTIN_SETTINGS.get(name, {})
    settings = flatten_sections(phase.user_config)
    return record.mark_builtin_keys(
        name, (key for key in settings if settings[key] != builtin_settings.get(key))
    )
