"""Splits rows into training, validation and test sets.

Rows with equal inputs form a group, and a group is never divided. Which groups are held out
depends on their inputs alone, so the outputs of test rows cannot influence the other sets.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import xxhash
from numpy.typing import NDArray

from islands.data.table import Column, Floats, Mask, RowIndices, normalize_name

Keys = NDArray[np.uint64]

# Columns with such names tell replicates apart, and so must not separate them.
REPLICATE_NAME_PATTERN = re.compile(
    r"(?:rep|replicate|replica|repeat|repetition|trial|run|seed|sample|measurement|id|index|no|nr)"
    r"[ _.]?(?:id|no|nr|number|#)?\.?"
)
# With fewer groups, none can be held out by default.
MIN_GROUPS = 5


class Split(NamedTuple):
    """Row indices. Each set is in pseudorandom order, so its first rows are a sample of it."""

    training: RowIndices
    validation: RowIndices
    test: RowIndices


class RowGroups:
    """Groups `rows` of a table by the values of the columns `inputs`.

    The groups are ordered by a hash of those values and `seed`. So neither the order of the rows
    nor that of the columns affects a split, and few groups change sets when rows are added.
    """

    def __init__(self, inputs: Sequence[Column], rows: RowIndices, seed: int = 0) -> None:
        self.rows = rows
        key_columns = [
            column
            for column in inputs
            if not REPLICATE_NAME_PATTERN.fullmatch(normalize_name(column.name))
        ]
        self._group_rows(key_columns, seed)
        if self.group_count < MIN_GROUPS and len(key_columns) < len(inputs):
            self._group_rows(inputs, seed)
        self._categories = [
            column.encode_labels(rows) for column in inputs if column.is_categorical
        ]

    def _group_rows(self, columns: Sequence[Column], seed: int) -> None:
        ordered = sorted(columns, key=lambda column: (normalize_name(column.name), column.name))
        keys = np.full(len(self.rows), seed, np.uint64)
        for column in ordered:
            keys ^= _hash_cells(column, self.rows)
            _mix_keys(keys)
        order = np.argsort(keys, kind="stable")
        keys = keys[order]
        is_first = np.r_[True, keys[1:] != keys[:-1]][: len(keys)]
        groups = np.cumsum(is_first) - 1
        self.group_count = int(np.count_nonzero(is_first))
        # For each of `rows`, the index of its group.
        self._groups = np.empty_like(groups)
        self._groups[order] = groups
        if self.group_count < len(keys):
            # Replicates are spread over the order, so that a sample covers many groups.
            keys += (np.arange(len(keys)) - np.flatnonzero(is_first)[groups]).astype(np.uint64)
            _mix_keys(keys)
            order = order[np.argsort(keys, kind="stable")]
        self._order = order

    def split_rows(
        self,
        test_fraction: float,
        categories: Sequence[RowIndices] = (),
        is_fitted: Mask | None = None,
    ) -> Split:
        """Hold out `test_fraction` of the groups. The validation set is empty.

        Training keeps a group for each value of a categorical input. `categories` are more such
        columns, with a non-negative integer for each of `rows`. `is_fitted` marks those of `rows`
        that an earlier search has used, whose groups are never held out.
        """
        is_available = np.ones(self.group_count, bool)
        if is_fitted is not None:
            is_available[self._groups[is_fitted]] = False
            test_fraction *= self.group_count / max(int(is_available.sum()), 1)
        is_test = self._choose_groups(is_available, test_fraction, [*self._categories, *categories])
        self._is_test = is_test
        return self._build_split(np.zeros(self.group_count, bool))

    def add_validation(self, fraction: float, classes: Floats | None = None) -> Split:
        """After `split_rows`, move `fraction` of all groups from training to validation.

        `classes` has 0 or 1 for each of `rows`, to stratify by. Those of test rows are not read.
        """
        strata = [~self._is_test]
        if classes is not None:
            is_positive = np.zeros(self.group_count, bool)
            is_positive[self._groups[classes == 1]] = True
            strata = [strata[0] & is_positive, strata[0] & ~is_positive]
        fraction *= self.group_count / np.count_nonzero(~self._is_test)
        chosen = [self._choose_groups(stratum, fraction, self._categories) for stratum in strata]
        return self._build_split(np.logical_or.reduce(chosen))

    def _choose_groups(
        self, is_available: Mask, fraction: float, categories: Sequence[RowIndices]
    ) -> Mask:
        """Choose the first available groups, except for the last one of each category."""
        count = round(fraction * np.count_nonzero(is_available))
        is_eligible, selected = is_available.copy(), is_available[self._groups]
        for codes in (np.zeros(len(self.rows), np.intp), *categories):
            last_groups = np.full(codes.max(initial=0) + 1, -1)
            np.maximum.at(last_groups, codes[selected], self._groups[selected])
            is_eligible[last_groups[last_groups >= 0]] = False
        return is_eligible & (np.cumsum(is_eligible) <= count)

    def _build_split(self, is_validation: Mask) -> Split:
        rows, groups = self.rows[self._order], self._groups[self._order]
        is_training = ~(self._is_test | is_validation)
        return Split(*(rows[mask[groups]] for mask in (is_training, is_validation, self._is_test)))


def find_novel_rows(inputs: Floats, training_inputs: Floats) -> Mask:
    """Return which rows of the matrix `inputs` are not rows of `training_inputs`."""
    keys = np.zeros(len(inputs) + len(training_inputs), np.uint64)
    for values in np.vstack([inputs, training_inputs]).T:
        keys ^= _hash_numbers(values)
        _mix_keys(keys)
    return ~np.isin(keys[: len(inputs)], keys[len(inputs) :])


def _hash_cells(column: Column, rows: RowIndices) -> Keys:
    keys = _hash_numbers(column.get_quantities()[rows])
    if column.is_categorical and column.codes is not None:
        hashes = [xxhash.xxh3_64_intdigest(text.encode()) for text in column.texts]
        keys ^= np.array([*hashes, 0], np.uint64)[column.codes[rows]]
    return keys


def _hash_numbers(values: Floats) -> Keys:
    """Round to 12 digits, so that 0.1 + 0.2 equals 0.3. Adding zero turns -0.0 into 0.0."""
    values = np.where(np.isnan(values), np.inf, values + 0.0)
    return (values.view(np.uint64) + np.uint64(1 << 11)) >> np.uint64(12)


def _mix_keys(keys: Keys) -> None:
    """Apply SplitMix64's step in place."""
    keys += 0x9E3779B97F4A7C15
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        keys ^= keys >> shift
        keys *= factor
