"""Decides whether the code of an experiment that comes from an archive may run.

Without --trust-code it may only if the user has the same source on disk. A name such as
"os:system" has no source in the archive, so only the user's own settings can confirm it.
"""

from dataclasses import replace

from islands.config.experiment import CODE_SUFFIXES, PICKLE_SUFFIX, Experiment
from islands.config.files import read_if_exists
from islands.errors import InputError
from islands.user_code.directory import list_missing_data
from islands.user_code.importer import is_library_file
from islands.user_code.references import Reference, find_references
from islands.user_code.sources import SourceTree, find_bundle

TRUST_OPTION = "--trust-code (in Python, trust_code=True)"


def is_code_on_disk(experiment: Experiment) -> bool:
    """Whether the archive holds all code that the settings name, and the disk has the same."""
    untrusted = replace(experiment, trusted=False)
    return (
        all(
            _is_on_disk(experiment, name)
            for name in experiment.files
            if name.endswith(CODE_SUFFIXES)
        )
        and all(
            _list_stored_files(untrusted, reference)
            for reference in find_references(experiment.sections)
        )
        and not list_missing_data(experiment)
    )


def confirm_resumed_code(experiment: Experiment, own_settings: object) -> None:
    """Set `experiment.trusted` for a resume without --trust-code.

    `own_settings` holds the values that the user has given now, in any nesting. If the experiment
    is trusted, the archived modules that were deleted and that no reference needs are dropped.
    """
    own_references = set(find_references(own_settings))
    own_pickles = {reference.location for reference in own_references if reference.is_pickle}
    unconfirmed = {
        name
        for name in experiment.files.keys() - own_pickles
        if name.endswith(CODE_SUFFIXES) and not _is_on_disk(experiment, name)
    }
    experiment.trusted = False
    for reference in find_references(experiment.sections):
        names = _list_stored_files(experiment, reference)
        if unconfirmed.intersection(names) or not (names or reference in own_references):
            return
    if list_missing_data(experiment) or any(
        experiment.resolve_path(name).exists() for name in unconfirmed
    ):
        return
    for name in unconfirmed:
        del experiment.files[name]
    experiment.trusted = True


def check_reference(experiment: Experiment, reference: Reference) -> None:
    """Raise InputError unless the code that `reference` names may run."""
    if experiment.trusted:
        return
    names = _list_stored_files(experiment, reference)
    if not names:
        raise InputError(
            f"the archive names {str(reference)!r}, which is not among its own source files. "
            f"Add {TRUST_OPTION} to import it and call it."
        )
    # Any archived module may be imported, since imports can be computed at run time.
    for name in [*names, *(name for name in experiment.files if name.endswith(".py"))]:
        if not _is_on_disk(experiment, name):
            raise InputError(_describe_untrusted_file(experiment, name))


def _describe_untrusted_file(experiment: Experiment, name: str) -> str:
    if name.endswith(PICKLE_SUFFIX):
        return (
            "this run was given a Python function, which only its archive holds. "
            f"Add {TRUST_OPTION} to run it."
        )
    return (
        f"{experiment.resolve_path(name)} is missing or has changed, or may be someone else's. "
        f"Add {TRUST_OPTION} to run the copy stored in the archive."
    )


def _is_on_disk(experiment: Experiment, name: str) -> bool:
    is_own = name not in experiment.foreign_files
    return is_own and read_if_exists(experiment.resolve_path(name)) == experiment.files[name]


def _list_stored_files(untrusted: Experiment, reference: Reference) -> list[str]:
    """Return the archived files that `reference` needs. Empty if it names code outside them."""
    if reference.is_pickle:
        return [reference.location] if reference.location in untrusted.files else []
    bundle = find_bundle(untrusted, reference)
    # Every user has the same copy of a library's file, so that copy confirms nothing.
    if not bundle or is_library_file(bundle.path.resolve()):
        return []
    names = SourceTree(untrusted).names
    return [names[path] for path in bundle.paths]
