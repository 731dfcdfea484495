"""The columns of the archive's tables. docs/archive.md describes each one.

Table and column names are part of the archive format, and cannot be renamed.
"""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

# Rows of one table, as a one-dimensional structured array.
RecordArray = NDArray[Any]
RowsByTable = dict[str, RecordArray]

# Every row ends with the run time at which it was logged, and the checkpoint that committed it.
TRAILING_COLUMNS = {"seconds": "<f8", "checkpoint": "<u4"}
SCHEME_NAME_PATTERN = re.compile(r"[A-Za-z][A-Za-z0-9_]*")


def _build_dtype(**columns: DTypeLike) -> np.dtype[Any]:
    return np.dtype([*columns.items(), *TRAILING_COLUMNS.items()])


# Logged by each island. A replay must reproduce these rows.
ISLAND_TABLES = {
    "epochs": _build_dtype(
        island="<i4",
        epoch="<i8",
        evaluations="<i8",
        bulletin="u1",
        best="<f8",
        mean="<f8",
        diversity="<f4",
        digest="<u8",
    ),
    "migrations": _build_dtype(
        island="<i4", epoch="<i8", source="<i4", report="<i8", cargo="u1", id="<i8"
    ),
    "stays": _build_dtype(island="<i4", epoch="<i8", id="<i8"),
    "improvements": _build_dtype(
        island="<i4",
        epoch="<i8",
        id="<i8",
        ancestor="<i8",
        evaluations="<i8",
        score="<f8",
        operators="<u4",
        solved="u1",
    ),
    "operators": _build_dtype(island="<i4", epoch="<i8", operator="u1", tries="<i8", wins="<i8"),
    "timeouts": _build_dtype(island="<i4", epoch="<i8", id="<i8"),
}

# Logged by the Ooopse. A replay must reproduce these rows.
OOOPSE_TABLES = {
    "history": _build_dtype(
        island="<i4",
        report="<i8",
        evaluations="<i8",
        best="<f8",
        mean="<f8",
        diversity="<f4",
        parents="<i4",
        newcomers="<i8",
        digest="<u8",
    ),
    "champions": _build_dtype(
        island="<i4",
        id="<i8",
        evaluations="<i8",
        island_evaluations="<i8",
        score="<f8",
        solved="u1",
        size="<i8",
    ),
    "genes": _build_dtype(evaluations="<i8", id="<i8", fitness="<f8", hosts="<i4"),
    "traits": _build_dtype(evaluations="<i8", trait="S32", value="S32", share="<f4"),
}

# Logged by the runtime at each checkpoint.
RUNTIME_TABLES = {
    "checkpoints": _build_dtype(span="<i4", evaluations="<i8", digest="<u8"),
    "marks": _build_dtype(island="<i4", epoch="<i8", evaluations="<i8", lost="u1"),
    "ranks": _build_dtype(rank="<i4", breeding="<f8", waiting="<f8", total="<f8", work="<i8"),
}

# A byte array of the genomes of the table `champions`, concatenated in row order.
GENOME_TABLE = "champion_genomes"

# The built-in tables, which every archive has.
TABLE_DTYPES = {**ISLAND_TABLES, **OOOPSE_TABLES, **RUNTIME_TABLES, GENOME_TABLE: np.dtype("u1")}

# The evaluation log. It is never stored: a replay regenerates it on request.
BIRTHS_DTYPE = _build_dtype(
    island="<i4",
    epoch="<i8",
    id="<i8",
    parent="<i8",
    evaluations="<i8",
    score="<f8",
    operators="<u4",
)


def create_scheme_table_dtype(name: str, columns: Mapping[str, DTypeLike]) -> np.dtype[Any]:
    """Return the row type of a table that a scheme adds to the archive.

    Args:
        name: The table's name: a letter followed by letters, digits or underscores.
        columns: The type of each column, in order. Each must be a Boolean, integer or float type
            of up to 64 bits. Text is not allowed, since an anonymous export copies tables whole.

    Returns:
        A little-endian structured type with `columns`, followed by `seconds` and `checkpoint`.

    Raises:
        ValueError: If a name is malformed or reserved, or a column has another type.
    """
    _check_scheme_name("table", name, reserved_names=[*TABLE_DTYPES, "births"])
    dtypes = {}
    for column, column_type in columns.items():
        _check_scheme_name("column", column, reserved_names=[*TRAILING_COLUMNS])
        try:
            dtype = np.dtype(column_type)
        except TypeError:
            dtype = np.dtype(object)
        if dtype.kind not in "biuf" or dtype.itemsize > 8:
            raise ValueError(
                f"the column {column!r} of the table {name!r} has the type {column_type!r}; "
                "expected a Boolean, integer or float type of up to 64 bits"
            )
        dtypes[column] = dtype.newbyteorder("<")
    return _build_dtype(**dtypes)


def _check_scheme_name(noun: str, name: object, reserved_names: list[str]) -> None:
    if not isinstance(name, str) or not SCHEME_NAME_PATTERN.fullmatch(name):
        raise ValueError(
            f"the {noun} name {name!r} must be a letter followed by letters, digits or underscores"
        )
    if name in reserved_names:
        raise ValueError(f"the {noun} name {name!r} is reserved for a built-in {noun}")
