"""Reads the genomes that a run starts from: text files, or the best genomes of other runs."""

from dataclasses import replace
from typing import Any

from islands.config.experiment import Experiment
from islands.errors import InputError
from islands.genomes import GenomeKind, create_kind


def read_genome(kind: GenomeKind[Any], experiment: Experiment, name: str) -> bytes:
    """Return the genome in a text file, or the best genome of a run.

    Args:
        kind: The kind that parses the genome.
        experiment: Resolves `name`, and receives the genome's text as an input file.
        name: A text file, a run directory or an archive file.

    Raises:
        InputError: If there is no such genome, or `kind` cannot parse it.
    """
    path = experiment.resolve_path(name)
    if name not in experiment.files and (path.is_dir() or path.suffix == ".h5"):
        experiment.files[name] = _read_best_text(kind, experiment, name).encode()
    text = experiment.read_text(name)
    try:
        return kind.parse_genome(text)
    except InputError as error:
        raise InputError(f"{name}: {error}") from None


def _read_best_text(kind: GenomeKind[Any], experiment: Experiment, name: str) -> str:
    """Return a run's best genome as text, which does not depend on that run's genome settings."""
    # These import h5py, which only a process that opens an archive needs.
    from islands.archive.checkpoints import is_outdated, read_best_genome
    from islands.archive.reader import Archive

    with Archive(experiment.resolve_path(name)) as archive:
        if not (best := archive.get_status(wait=False).best):
            raise InputError(f"{name} has no best genome yet")
        section = archive.metadata.phases[-1].experiment["genome"]
        if section["kind"] != kind.name or not is_outdated(archive, archive.last_checkpoint, kind):
            return best.text
        # The copy keeps any files that the other run's settings name out of `experiment`.
        stored_kind = create_kind(section, replace(experiment, files=dict(experiment.files)))
        return stored_kind.format_genome(read_best_genome(archive, stored_kind, best))
