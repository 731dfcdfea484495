"""Creates plain HDF5 files for exports. Unlike an archive, they hold no genome bytes."""

from pathlib import Path

import h5py


def create_dataset_file(path: Path) -> h5py.File:
    """Return a new, open file. It takes no lock, since some cluster file systems have none."""
    return h5py.File(path, "w", locking=False)
