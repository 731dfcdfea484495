"""How release 0.2.0 read and split the tables of `cases` and `examples`.

Its runs keep their columns and training rows when they are opened or resumed. A new split would
hold out rows that their genomes were trained on.
"""

from typing import Annotated, Literal

import numpy as np
import xxhash
from msgspec import Meta

from islands.config.experiment import Experiment
from islands.data.cache import load_cached_table
from islands.data.dataset import ColumnNames, ColumnRoles, list_names
from islands.data.table import Column, Floats, Mask, Table

TableVersion = Annotated[
    Literal[1] | None,
    Meta(description="1 in a run of release 0.2.0, which keeps that release's reader and split."),
]


def load_table(experiment: Experiment, name: str, decimal: str | None) -> Table:
    """Return the input file `name` as that release read it. See `data.cache.load_table`."""
    return load_cached_table(
        experiment, name, ["tables_v1", decimal], lambda data: _read_table(data, name, decimal)
    )


def _read_table(data: bytes, name: str, decimal: str | None) -> Table:
    from islands.archive.migrations.fit_v1 import reader

    table = reader.read_table(data, name, decimal)
    columns = [
        Column(
            column.name,
            column.numbers,
            column.codes.astype(np.int32),
            column.texts,
            column.is_numeric,
        )
        for column in table.columns
    ]
    return Table(name, columns, table.notes)


def choose_columns(table: Table, inputs: ColumnNames, outputs: ColumnNames) -> ColumnRoles:
    """Resolve the names. By default the last column is the output, and all others are inputs."""
    input_columns, output_columns = (
        {column.name: column for column in map(table.get_column, list_names(names))}
        for names in (inputs, outputs)
    )
    output_columns = output_columns or {table.columns[-1].name: table.columns[-1]}
    others = {column.name: column for column in table.columns if column.name not in output_columns}
    return ColumnRoles(
        [*(input_columns or others).values()], [*output_columns.values()], table.notes
    )


def split_examples(inputs: Floats, fraction: float) -> Mask:
    """Return which rows of the matrix `inputs` are held out."""
    hashes = np.array([xxhash.xxh3_64_intdigest(row.tobytes()) for row in inputs], np.uint64)
    distinct = np.unique(hashes)
    return hashes < distinct[min(round(fraction * len(distinct)), len(distinct) - 1)]
