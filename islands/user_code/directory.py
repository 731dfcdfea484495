"""The working directory in which user code opens the files of `problem.data` by their names."""

import shutil
import tempfile
import weakref
from dataclasses import replace
from pathlib import Path

from islands.config.experiment import Experiment
from islands.errors import IslandsError
from islands.user_code.importer import normalize_path

# The temporary experiment directory of each live experiment that needs one, by its id.
_temporary_directories: dict[int, Path] = {}


def get_working_directory(experiment: Experiment) -> Path | None:
    """Return the experiment's directory if it declares data by a relative name, or else None."""
    return experiment.resolve_path(".").resolve() if _list_relative_data(experiment) else None


def list_missing_data(experiment: Experiment) -> list[str]:
    """Return the relative names of the declared data files that this host lacks."""
    return [
        name
        for name in _list_relative_data(experiment)
        if not experiment.resolve_path(name).exists()
    ]


def localize_experiment(experiment: Experiment) -> Experiment:
    """Return the experiment, or an equivalent in a temporary directory if this host lacks data.

    That directory holds the stored inputs, and is deleted with `experiment`. The two share `files`.
    Data can be executable, so nothing is written for an untrusted experiment.
    """
    if id(experiment) not in _temporary_directories:
        if not (experiment.trusted and list_missing_data(experiment)):
            return experiment
        _temporary_directories[id(experiment)] = _write_inputs(experiment)
        weakref.finalize(experiment, _temporary_directories.pop, id(experiment))
    return replace(experiment, directory=str(_temporary_directories[id(experiment)]))


def _list_relative_data(experiment: Experiment) -> list[str]:
    declared = experiment.get_section("problem").get("data", ())
    names = declared if isinstance(declared, list | tuple) else [declared]
    return [name for name in names if isinstance(name, str) and _is_relative(name)]


def _is_relative(name: str) -> bool:
    return not name.startswith(("/", "~"))


def _write_inputs(experiment: Experiment) -> Path:
    """Recreate the inputs under a temporary root, and return the experiment's directory in it."""
    directory = experiment.resolve_path(".").resolve()
    try:
        root = Path(tempfile.mkdtemp(prefix="islands-inputs-")).resolve()
        weakref.finalize(experiment, shutil.rmtree, root, ignore_errors=True)
        local_directory = root / directory.relative_to("/")
        local_directory.mkdir(parents=True, exist_ok=True)
        for name in filter(_is_relative, experiment.files):
            # A normalised absolute path has no `..`, so it stays under the root.
            path = root / normalize_path(directory / name).relative_to("/")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(experiment.files[name])
            # A declared file may be a simulator's executable.
            path.chmod(0o700)
    except OSError as error:
        missing_path = experiment.resolve_path(list_missing_data(experiment)[0])
        raise IslandsError(
            f"this host lacks {missing_path}, and the stored "
            f"copy cannot be written to {tempfile.gettempdir()}: {error.strerror}"
        ) from None
    return local_directory
