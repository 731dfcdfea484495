"""Exports a run for sharing: as the files that rerun its experiment, or as one archive file."""

import os
import re
import shlex
from collections.abc import Mapping
from pathlib import Path

import tomli_w

from islands.analysis.export.output import check_output_path, replace_output, write_bytes
from islands.analysis.export.redaction import build_portable_names
from islands.analysis.run import Run
from islands.archive import segment
from islands.archive.metadata import RunMetadata
from islands.config.filenames import rename_files
from islands.config.files import read_if_exists
from islands.errors import InputError
from islands.loading.omitted import list_omitted_inputs
from islands.loading.ownership import find_foreign_files
from islands.loading.stored import read_experiment


def save_experiment(run: Run, directory: Path) -> None:
    """Write the last phase's TOML file and inputs to `directory`.

    Raises:
        InputError: A file exists with other content, or untrusted code would be written to its
            original path. Nothing is written in either case.
    """
    phases = run.metadata.phases
    names, omitted = build_portable_names(phases[-1]), list_omitted_inputs(run.archive)
    if not run.trust_code:
        _check_code_locations(run, [directory / name for name in names.values()])
    inputs = read_experiment(run.archive, phases[-1]).files
    files = {directory / names[name]: data for name, data in inputs.items() if name not in omitted}
    toml_name = re.sub(r"[^\w .=+-]", "_", run.metadata.name).lstrip(".-") + ".toml"
    header = f"# {format_run_command(run.metadata, toml_name)}\n"
    if len(phases) > 1:
        header += f"# These are the settings of the last of the run's {len(phases)} phases.\n"
    if omitted:
        header += f"# Omitted from the anonymous archive: {', '.join(map(repr, omitted))}.\n"
    settings = tomli_w.dumps(rename_files(phases[-1].experiment, names))
    files[directory / toml_name] = f"{header}\n{settings}".encode()
    for path, data in files.items():
        if path.exists() and read_if_exists(path) != data:
            raise InputError(f"{path} exists with different content. Choose another --out.")
    new_files = {path: data for path, data in files.items() if not path.exists()}
    for path in new_files:
        check_output_path(path)
    for path, data in new_files.items():
        write_bytes(path, data)


def _check_code_locations(run: Run, targets: list[Path]) -> None:
    """Raise InputError if stored code would be written where it counts as the user's own."""
    original_paths = {
        os.path.realpath(Path(phase.directory, os.path.expanduser(name)))  # noqa: PTH111
        for phase in run.metadata.phases
        for name in find_foreign_files(run.archive, phase)
        if Path(phase.directory).is_absolute()
    }
    for target in targets:
        if os.path.realpath(target) in original_paths and not target.exists():
            raise InputError(
                f"{target} is the original path of code in the archive, which would then be "
                "trusted as your own. Add --trust-code, or choose another --out."
            )


def format_run_command(metadata: RunMetadata, experiment_path: str) -> str:
    """Return the shell command that runs an experiment with this run's seed and island count."""
    options = f"--seed {metadata.seed} --islands {metadata.phases[-1].island_count}"
    options += " --reproducible" * metadata.reproducible
    return f"islands run {shlex.quote(experiment_path)} {options}"


def save_archive(
    run: Run, path: Path, metadata: RunMetadata, files: Mapping[str, bytes] | None = None
) -> None:
    """Write a run in any state as one archive file.

    Args:
        run: The run whose tables and checkpoints are copied.
        path: The output file.
        metadata: The metadata to store.
        files: Contents by SHA-256 digest, which replace the stored inputs if given.
    """

    def should_copy(blob_name: str) -> bool:
        return files is None or not blob_name.startswith("files/")

    blobs = {f"files/{digest}": data for digest, data in (files or {}).items()}
    with replace_output(path) as temporary_path:
        segment.merge_segments(temporary_path, run.archive.segments, metadata, should_copy, blobs)
