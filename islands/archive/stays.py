"""Matches each retained gene in the table `stays` with its arrival in the table `migrations`."""

import numpy as np
from numpy.typing import NDArray

from islands.archive.reader import Archive
from islands.archive.tables import RecordArray
from islands.model.messages import PayloadType

# A key identifies an epoch of an island: island << EPOCH_BITS | epoch.
EPOCH_BITS = 48
SENTINEL_KEY = np.iinfo(np.int64).max


class StayMatcher:
    """Finds the rows of `migrations` whose gene the receiving island retained.

    Several copies of a gene can arrive in one epoch, and only the first counts as retained.
    An epoch without evaluations defers its arrivals to the next one, so the epochs of an island
    that begin at the same evaluation count are treated as one.
    """

    def __init__(self, archive: Archive) -> None:
        stays = archive.read_table("stays")
        self._merged_keys, self._first_keys = _find_merged_epochs(archive, len(stays) > 0)
        keys = self._compute_first_keys(stays)
        order = np.argsort(keys)
        self._keys, self._ids = np.append(keys[order], SENTINEL_KEY), stays["id"][order]
        self._is_matched = np.zeros(len(stays), bool)

    def match_rows(self, migrations: RecordArray) -> NDArray[np.bool_]:
        """Return whether each row was retained. Pass every row once, in each island's order."""
        is_retained = np.zeros(len(migrations), bool)
        row_indices = np.flatnonzero(migrations["cargo"] == PayloadType.GENE)
        keys = self._compute_first_keys(migrations)[row_indices]
        indices = np.searchsorted(self._keys, keys)
        # An epoch retains few genes. Each pass compares the rows with the next one of their epoch.
        while (has_key := self._keys[indices] == keys).any():
            row_indices, indices, keys = row_indices[has_key], indices[has_key], keys[has_key]
            is_match = (self._ids[indices] == migrations["id"][row_indices]) & ~self._is_matched[
                indices
            ]
            matched, first_indices = np.unique(indices[is_match], return_index=True)
            self._is_matched[matched] = is_retained[row_indices[is_match][first_indices]] = True
            indices += 1
        return is_retained

    def _compute_first_keys(self, rows: RecordArray) -> RecordArray:
        keys = _compute_keys(rows)
        indices = np.searchsorted(self._merged_keys, keys)
        return np.where(self._merged_keys[indices] == keys, self._first_keys[indices], keys)


def _compute_keys(rows: RecordArray) -> RecordArray:
    return rows["island"].astype(np.int64) << EPOCH_BITS | rows["epoch"]


def _find_merged_epochs(archive: Archive, is_needed: bool) -> tuple[RecordArray, RecordArray]:
    """Return the keys of the epochs that follow an empty one, and of the first of each series."""
    merged = [np.array([SENTINEL_KEY])]
    last_rows = None
    for block in archive.iter_blocks("epochs") if is_needed else ():
        rows = block if last_rows is None else np.concatenate([last_rows, block])
        rows = rows[np.argsort(rows["island"], kind="stable")]
        is_same_island = np.diff(rows["island"]) == 0
        merged.append(_compute_keys(rows[1:])[is_same_island & (np.diff(rows["evaluations"]) == 0)])
        last_rows = rows[np.append(~is_same_island, True)]
    keys = np.sort(np.concatenate(merged))
    starts_series = np.diff(keys, prepend=-2) != 1
    return keys, np.maximum.accumulate(np.where(starts_series, keys - 1, 0))
