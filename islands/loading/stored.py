"""Builds the experiment and the components of a stored phase."""

import hashlib

from islands.archive.metadata import Phase
from islands.archive.reader import Archive
from islands.config.experiment import PICKLE_SUFFIX, Experiment, StoredContext
from islands.loading.components import ExperimentComponents
from islands.loading.omitted import (
    AnonymousComponents,
    list_omitted_inputs,
    raise_omitted_inputs_error,
)
from islands.loading.ownership import find_foreign_files
from islands.loading.stand_ins import create_stand_ins
from islands.user_code.trust import is_code_on_disk


def compute_sha256(data: bytes) -> str:
    """Return the hexadecimal digest under which an archive stores an input file."""
    return hashlib.sha256(data).hexdigest()


def load_runnable_experiment(
    archive: Archive, phase: Phase, trust_code: bool = False
) -> Experiment:
    """Return the experiment of `phase`, for running. Raises InputError if inputs are omitted.

    Its code may run only with `trust_code`, or if it equals files of the user's own.
    """
    if list_omitted_inputs(archive):
        raise_omitted_inputs_error()
    return read_experiment(archive, phase, trust_code)


def read_experiment(archive: Archive, phase: Phase, trust_code: bool = False) -> Experiment:
    """Return the experiment of `phase`, with placeholders for any omitted inputs."""
    files = {name: archive.read_file(digest) for name, digest in phase.files.items()}
    for name in files:
        if name.endswith(PICKLE_SUFFIX):
            from islands.user_code.serializer import mark_foreign_pickle

            first_phase = next(
                other
                for other in archive.metadata.phases
                if other.files.get(name) == phase.files[name]
            )
            files[name] = mark_foreign_pickle(files[name], first_phase.package_versions["python"])
    experiment = Experiment(archive.metadata.name, phase.experiment, phase.directory, files)
    is_last_phase = phase == archive.metadata.phases[-1]
    experiment.stored = StoredContext(
        phase.component_versions, archive.metadata.artifacts if is_last_phase else {}
    )
    experiment.foreign_files = find_foreign_files(archive, phase)
    experiment.trusted = trust_code or is_code_on_disk(experiment)
    return experiment


def load_components(
    archive: Archive, phase_index: int = -1, trust_code: bool = False
) -> ExperimentComponents:
    """Return the components of a stored phase, for reading.

    Args:
        archive: The run.
        phase_index: An index into `archive.metadata.phases`.
        trust_code: Whether code that the archive holds or names may be imported. Without it, a
            plug-in that is not an installed entry point is replaced by a stand-in.

    Returns:
        The components. They cannot run if they have stand-ins, or if inputs are omitted.

    Raises:
        InputError: If the stored settings or inputs are invalid.
    """
    phase = archive.metadata.phases[phase_index]
    has_omitted_inputs = bool(list_omitted_inputs(archive))
    trust_code = trust_code and not has_omitted_inputs
    experiment = read_experiment(archive, phase, trust_code)
    if stand_ins := create_stand_ins(experiment, phase, trust_code):
        return stand_ins
    if has_omitted_inputs:
        return AnonymousComponents(experiment, archive)
    return ExperimentComponents(experiment)
