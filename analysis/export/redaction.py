"""Removes directories and hostnames from metadata and messages that will be shared."""

import os
import re
from pathlib import PurePath
from typing import Any

from msgspec.structs import replace

from islands.archive.metadata import ExperimentSource, Phase, RunMetadata
from islands.config.filenames import find_strings, rename_files
from islands.tracebacks import find_error_line

# The directory part of an absolute path: between quotes, where it may contain spaces, or unquoted.
DIRECTORY_PATTERN = re.compile(
    r"""(?<=["'])~?/[^"'\n]*/(?=[^"'\n]*["'])|(?<![^\s(=])~?/(?:[^\s/]+/)+"""
)


def build_portable_names(phase: Phase) -> dict[str, str]:
    """Map each input's name to a relative path that does not reveal its original location.

    Files outside the experiment's directory keep their locations relative to each other, under
    directories named `inputs-N`.
    """
    base = PurePath(os.path.normpath(phase.directory))
    paths = {
        name: PurePath(os.path.normpath(base / re.sub("^~", "/~", name))) for name in phase.files
    }
    packages = {path.parent for path in paths.values() if path.name == "__init__.py"}
    # A path relative to / or /home would still contain the user's name.
    is_shallow = base.is_absolute() and len(base.parts) <= 2 and any(map(os.path.isabs, paths))
    new_roots = {} if is_shallow else {base: ""}
    for directory in sorted({path.parent for path in paths.values()}):
        if not any(_contains_path(root, directory) for root in new_roots):
            # A package is imported by the name of its directory, which must therefore be kept.
            package = directory.name if directory in packages else ""
            new_roots[directory] = str(PurePath(f"inputs-{len(new_roots)}", package))
    names = {}
    for name, path in paths.items():
        root = next(root for root in new_roots if _contains_path(root, path))
        # For an archive that supplied an initial genome, the stored input is that genome's text.
        names[name] = re.sub(r"\.h5$", ".h5.txt", str(new_roots[root] / path.relative_to(root)))
    return names


def _contains_path(directory: PurePath, path: PurePath) -> bool:
    if not path.is_relative_to(directory):
        return False
    return {"..", "/"}.isdisjoint(path.relative_to(directory).parts)


def redact_paths(text: str) -> str:
    """Reduce each absolute path in free text, such as a traceback, to its last component."""
    return DIRECTORY_PATTERN.sub("", text)


def redact_failure(metadata: RunMetadata, message: str) -> str:
    """Return the line of a run's failure `message` that names the error, without paths or hosts."""
    line = find_error_line(message)
    for directory in sorted({phase.directory for phase in metadata.phases}, key=len, reverse=True):
        if len(PurePath(directory).parts) > 1:
            line = line.replace(f"{directory}/", "").replace(directory, ".")
    for hostname, label in _build_host_labels(metadata).items():
        line = re.sub(rf"(?<![\w-]){re.escape(hostname)}(?![\w-])", label, line)
    return redact_paths(line)


def _build_host_labels(metadata: RunMetadata) -> dict[str, str]:
    hostnames = dict.fromkeys(name for phase in metadata.phases for name in phase.hostnames)
    return {hostname: f"host {number}" for number, hostname in enumerate(hostnames, 1)}


def redact_settings(settings: Any, new_names: dict[str, str]) -> Any:
    """Rename the files in nested settings, and reduce other absolute paths to their last part."""
    absolute_paths = (text for text in find_strings(settings) if re.match(r"~?/.+/", text))
    # `rename_files` looks up the file part of "file.py:function" before the whole string.
    return rename_files(
        settings, {path: PurePath(path).name for path in absolute_paths} | new_names
    )


def redact_phase(phase: Phase, new_names: dict[str, str] | None = None) -> Phase:
    """Return a phase without directories. `new_names` defaults to `build_portable_names(phase)`."""
    names = build_portable_names(phase) if new_names is None else new_names
    if source := phase.source:
        sections = redact_settings(source.sections, names)
        source = ExperimentSource(PurePath(source.path).name, sections)
    return replace(
        phase,
        experiment=redact_settings(phase.experiment, names),
        user_config=redact_settings(phase.user_config, names),
        files={names[name]: digest for name, digest in phase.files.items() if name in names},
        directory=".",
        source=source,
    )


def redact_metadata(metadata: RunMetadata) -> RunMetadata:
    """Return metadata for a report: without directories, and with numbers for hostnames."""
    labels = _build_host_labels(metadata)
    phases = [
        replace(redact_phase(phase), hostnames=[labels[name] for name in phase.hostnames])
        for phase in metadata.phases
    ]
    return replace(metadata, phases=phases)
