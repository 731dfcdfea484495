"""A study directory: its manifest, and the runs in CONDITION/REPLICATE that belong to it."""

import contextlib
import functools
import itertools
import secrets
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple, Self

import msgspec
from msgspec import Struct, field

from islands.archive.filesystem import write_atomically, write_durably
from islands.archive.live import ARCHIVE_FILENAME
from islands.archive.metadata import RunMetadata
from islands.archive.reader import Archive, is_run
from islands.config.files import read_file, read_if_exists
from islands.errors import InputError
from islands.loading.stored import compute_sha256
from islands.study.legacy import compute_legacy_fingerprint, recover_record
from islands.study.record import ConditionRecord

MANIFEST_FILE_NAME = "study.json"
SUPERSEDED_DIRECTORY_NAME = "superseded"
# With `live` or an archive in it, a study directory would be mistaken for a run.
RESERVED_NAMES = (MANIFEST_FILE_NAME, SUPERSEDED_DIRECTORY_NAME, ARCHIVE_FILENAME, "live")
# Seeds then have at most 15 decimal digits, which spreadsheets preserve.
SEED_HEX_DIGITS = 12

# "scoreless": the run finished, but every evaluation failed.
# "changed": the stored run has other settings, inputs or versions than its condition.
# "rejected": the problem does not accept the condition's swept file.
RunProgress = Literal["new", "begun", "done", "scoreless", "changed", "rejected"]


class RunKey(NamedTuple):
    """Identifies one run of a study."""

    condition: str
    replicate: int

    def __str__(self) -> str:
        return f"{self.condition}/{self.replicate}"


class SweptFile(Struct, omit_defaults=True):
    """The input file of one condition in a sweep over files."""

    # The conditions of a group differ only in their file, and are totalled together.
    group: str
    path: str
    # The error that loading the file raised, if any. Such a condition has no record.
    rejection: str = ""


class StudyManifest(Struct, omit_defaults=True):
    """The contents of study.json."""

    name: str
    seed: int
    replicates: int
    # Each condition's fingerprint when it was first run, in the order of the study file.
    conditions: dict[str, str]
    # What the runs of each condition compute. Release 0.2 wrote no records.
    records: dict[str, ConditionRecord] = field(default_factory=dict)
    # By condition. Empty unless the study is a sweep over files.
    swept_files: dict[str, SweptFile] = field(default_factory=dict)

    def iter_run_keys(self) -> Iterator[RunKey]:
        """Yield the keys replicate by replicate, so that an interrupted study is balanced."""
        for replicate in range(self.replicates):
            yield from (RunKey(condition, replicate) for condition in self.conditions)

    def derive_seed(self, key: RunKey) -> int:
        """Return the seed of a run. It depends on no other condition or replicate."""
        return int(compute_sha256(f"{self.seed}/{key}".encode())[:SEED_HEX_DIGITS], 16)

    def owns_run(self, key: RunKey, metadata: RunMetadata) -> bool:
        """Return whether every phase of a stored run computed what the study defines for `key`."""
        record = self.records.get(key.condition)
        return record is not None and record.matches_run(metadata, self.derive_seed(key))

    def is_rejected(self, condition: str) -> bool:
        """Return whether the swept file of `condition` could not be loaded."""
        return condition in self.swept_files and condition not in self.records


def get_default_study_directory(study_file: Path) -> Path:
    """Return runs/NAME, beside the study file."""
    return study_file.parent / "runs" / study_file.stem


def is_study(path: Path) -> bool:
    """Return whether `path` is a study directory."""
    return (path / MANIFEST_FILE_NAME).is_file()


def resolve_study_path(path: Path) -> Path:
    """Return the study directory if `path` is its manifest or its study file, or else `path`."""
    if path.name == MANIFEST_FILE_NAME:
        return path.parent
    if path.suffix == ".toml" and is_study(directory := get_default_study_directory(path)):
        return directory
    return path


class StudyDirectory:
    """Reads and rearranges the runs under `path`, as `manifest` defines them."""

    def __init__(self, path: Path, manifest: StudyManifest) -> None:
        self.path = path
        self.manifest = manifest

    @classmethod
    def read(cls, path: Path) -> Self:
        """Open a stored study. The records of one from release 0.2 are recovered from its runs."""
        manifest_path = path / MANIFEST_FILE_NAME
        try:
            manifest = msgspec.json.decode(read_file(manifest_path), type=StudyManifest)
        except ValueError as error:
            raise InputError(
                f"{manifest_path} is damaged ({error}). Run the study again to rewrite it."
            ) from None
        study = cls(path, manifest)
        for condition in manifest.conditions.keys() - {*manifest.records, *manifest.swept_files}:
            for archive in study.open_runs(condition):
                if compute_legacy_fingerprint(archive) == manifest.conditions[condition]:
                    manifest.records[condition] = recover_record(archive)
                    break
        return study

    def get_run_directory(self, key: RunKey) -> Path:
        """Return the directory of a run, which may not exist yet."""
        return self.path / str(key)

    def open_runs(self, condition: str) -> Iterator[Archive]:
        """Yield each readable run of `condition` that has the expected seed, and then close it."""
        for replicate in range(self.manifest.replicates):
            key = RunKey(condition, replicate)
            if is_run(run_directory := self.get_run_directory(key)):
                # `read_progress` reports a damaged run.
                with contextlib.suppress(InputError), Archive(run_directory) as archive:
                    if archive.metadata.seed == self.manifest.derive_seed(key):
                        yield archive

    def check_ownership(self) -> None:
        """Raise InputError if the directory holds something other than a study."""
        path = self.path
        if path.exists() and (is_run(path) or not path.is_dir()):
            raise InputError(f"{path} already exists, and is not a study. Choose another --out.")
        # Another task of a job array may be creating the manifest and then a condition, so they are
        # checked in the reverse order.
        existing_names = [name for name in self.manifest.conditions if (path / name).exists()]
        if existing_names and not is_study(path):
            raise InputError(
                f"{path / existing_names[0]} exists, and belongs to no study. Choose another --out."
            )

    def read_progress(self, key: RunKey) -> RunProgress:
        """Return the state of a run.

        Raises:
            InputError: The run is damaged, or a live job is running an earlier definition of it.
        """
        if self.manifest.is_rejected(key.condition):
            return "rejected"
        path = self.get_run_directory(key)
        if not path.exists() or (path.is_dir() and not any(path.iterdir())):
            return "new"
        try:
            archive = Archive(path)
        except InputError as error:
            raise InputError(f"{error}. Move {path} away to have it run again.") from None
        with archive:
            if self.manifest.owns_run(key, archive.metadata):
                status = archive.metadata.status
                if status.state != "finished" or archive.manifest:
                    return "begun"
                return "done" if status.best else "scoreless"
            if archive.get_status().state == "running":
                raise InputError(
                    f"the study has changed, but another job is still running {path} as it was. "
                    "End that job first, or choose another --out."
                )
            return "changed"

    def write_manifest(self) -> None:
        """Write study.json, unless it already has the same contents."""
        path = self.path / MANIFEST_FILE_NAME
        data = msgspec.json.format(msgspec.json.encode(self.manifest)) + b"\n"
        if read_if_exists(path) != data:
            with self._translate_write_errors():
                self.path.mkdir(parents=True, exist_ok=True)
                write_atomically(path, data, durable=True)

    def write_rejection(self, condition: str, reason: str) -> None:
        """Record that the swept file of `condition` failed its start-up checks."""
        path = self._get_rejection_path(condition)
        with self._translate_write_errors():
            path.parent.mkdir(exist_ok=True)
            write_atomically(path, reason.encode(errors="replace"), durable=True)

    def read_rejection(self, condition: str) -> str:
        """Return why the swept file of `condition` was rejected, or "" if it was not."""
        if self.manifest.is_rejected(condition):
            return self.manifest.swept_files[condition].rejection
        return (read_if_exists(self._get_rejection_path(condition)) or b"").decode(errors="replace")

    def _get_rejection_path(self, condition: str) -> Path:
        # The tasks of a job array cannot share the manifest for this. The fingerprint in the name
        # makes the rejection expire when the condition changes.
        return self.path / condition / f"rejected-{self.manifest.conditions[condition]}.txt"

    def supersede_run(self, key: RunKey) -> None:
        """Move a changed run to superseded/CONDITION-FINGERPRINT/REPLICATE-SEED."""
        run_directory = self.get_run_directory(key)
        with Archive(run_directory) as archive:
            record = ConditionRecord.from_phase(archive.metadata.phases[-1])
            name = f"{key.replicate}-{archive.metadata.seed}"
        fingerprint = record.compute_fingerprint()[:8]
        parent = self.path / SUPERSEDED_DIRECTORY_NAME / f"{key.condition}-{fingerprint}"
        candidates = itertools.chain(
            [parent / name], (parent / f"{name}-{number}" for number in itertools.count(2))
        )
        with self._translate_write_errors():
            parent.mkdir(parents=True, exist_ok=True)
            run_directory.rename(next(path for path in candidates if not path.exists()))

    def restore_run(self, key: RunKey) -> bool:
        """Move back a superseded run that matches its condition again. Return whether one did."""
        for parent in self._superseded_directories.get(key.condition, ()):
            candidate = parent / f"{key.replicate}-{self.manifest.derive_seed(key)}"
            if not is_run(candidate):
                continue
            with Archive(candidate) as archive:
                if not self.manifest.owns_run(key, archive.metadata):
                    continue
            with self._translate_write_errors():
                (self.path / key.condition).mkdir(exist_ok=True)
                candidate.rename(self.get_run_directory(key))
            return True
        return False

    @functools.cached_property
    def _superseded_directories(self) -> dict[str, list[Path]]:
        """The directories of superseded runs, by condition."""
        directories = defaultdict(list)
        for path in sorted((self.path / SUPERSEDED_DIRECTORY_NAME).glob("*-*")):
            directories[path.name.rpartition("-")[0]].append(path)
        return directories

    @contextlib.contextmanager
    def create_probe(self) -> Iterator[Path]:
        """Yield the absolute path of a new, temporary file in the study directory."""
        path = self.path.absolute() / f".probe-{secrets.token_hex(8)}"
        with self._translate_write_errors():
            self.path.mkdir(parents=True, exist_ok=True)
            write_durably(path, b"")
        try:
            yield path
        finally:
            path.unlink(missing_ok=True)

    @contextlib.contextmanager
    def _translate_write_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise InputError(f"cannot write to {self.path}: {error.strerror}") from None
