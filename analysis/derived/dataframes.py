"""Converts the archive's tables to data frames, with names in place of numeric codes."""

import itertools
from collections.abc import Iterator, Sequence
from typing import TypeVar

import numpy as np
import pandas as pd

from islands._native.core.search_loop import ISLAND_LIMIT
from islands.analysis.derived import pending
from islands.analysis.run import Run
from islands.archive.stays import StayMatcher
from islands.archive.tables import GENOME_TABLE, TABLE_DTYPES, RecordArray
from islands.errors import build_unknown_name_error
from islands.model.messages import PayloadType

Ids = TypeVar("Ids", int, RecordArray)

BOOLEAN_COLUMNS = ("solved", "bulletin")


def get_birthplace(ids: Ids) -> Ids:
    """Return the number of the island that created each individual or gene."""
    return ids % ISLAND_LIMIT


def read_blocks(run: Run, name: str) -> Iterator[RecordArray]:
    """Return a table's blocks, with the rows and corrections that the stored table lacks."""
    blocks = run.archive.iter_blocks(name)
    if name == "history":
        return _mask_same_island_distances(blocks)
    if name == "operators":
        return itertools.chain(blocks, [pending.read_pending_operators(run)])
    if name == "champions":
        return itertools.chain(blocks, [pending.read_pending_champion(run)])
    return blocks


def _mask_same_island_distances(history: Iterator[RecordArray]) -> Iterator[RecordArray]:
    """Set `diversity` to NaN where the two consecutive reports that it compares share an island."""
    previous_island = None
    for block in map(np.copy, history):
        if (rows := np.flatnonzero(np.isfinite(block["diversity"]))).size:
            islands = block["island"][rows]
            if previous_island is None:
                previous_island = block["island"][max(rows[0] - 1, 0)]
            block["diversity"][rows[np.diff(islands, prepend=previous_island) == 0]] = np.nan
            previous_island = islands[-1]
        yield block


def read_frames(run: Run, name: str) -> Iterator[pd.DataFrame]:
    """Yield a table as one or more data frames of bounded size.

    Raises:
        InputError: The archive has no table called `name`.
    """
    dtypes = run.archive.table_dtypes
    if name not in (table_names := dtypes.keys() - {GENOME_TABLE}):
        raise build_unknown_name_error("table", name, table_names)
    stay_matcher = StayMatcher(run.archive) if name == "migrations" else None
    blocks = filter(len, read_blocks(run, name))
    for block in itertools.chain([next(blocks, np.empty(0, dtypes[name]))], blocks):
        # The columns of a scheme's own table have no predefined meaning.
        frame = _decode_block(run, name, block) if name in TABLE_DTYPES else pd.DataFrame(block)
        if stay_matcher:
            frame["stayed"] = stay_matcher.match_rows(block)
        yield frame


def _decode_block(run: Run, name: str, block: RecordArray) -> pd.DataFrame:
    frame = pd.DataFrame(block).drop(columns="digest", errors="ignore")
    if name == "migrations":
        payload_names = [payload_type.name.lower() for payload_type in PayloadType]
        frame["cargo"] = _decode_categories(block["cargo"], payload_names)
    elif name == "genes":
        frame.insert(2, "birthplace", get_birthplace(block["id"]))
    elif name == "operators":
        frame["operator"] = _decode_categories(block["operator"], run.components.kind.operators)
    elif name == "improvements":
        frame["operators"] = decode_operator_masks(
            block["operators"], run.components.kind.operators
        )
    elif name == "traits":
        for column in ("trait", "value"):
            frame[column] = np.strings.decode(block[column])
    return frame.astype({column: bool for column in BOOLEAN_COLUMNS if column in frame})


def _decode_categories(codes: RecordArray, names: Sequence[str]) -> pd.Categorical:
    return pd.Categorical.from_codes(codes.astype(np.int8), list(names))


def decode_operator_masks(masks: RecordArray, operator_names: Sequence[str]) -> pd.Categorical:
    """Convert bit masks to space-separated names. Bit n stands for `operator_names[n]`."""
    codes, distinct_masks = pd.factorize(masks)
    categories = [
        " ".join(name for bit, name in enumerate(operator_names) if mask >> bit & 1)
        for mask in distinct_masks
    ]
    return pd.Categorical.from_codes(codes, categories)
