"""Reads example pairs in ARC's JSON format, and checks those that a generator returns."""

import json
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from islands.errors import InputError

MAX_SIDE = 1024
Grid = NDArray[np.uint8]


class Pair(NamedTuple):
    """An input grid and its expected output, with colours from 0 to 9."""

    input: Grid
    output: Grid


class GridTask(NamedTuple):
    training_pairs: list[Pair]
    # The test pairs that have an output.
    test_pairs: list[Pair]


def parse_task(data: bytes, name: str) -> GridTask:
    """Parse a task file. Raises InputError, naming the pair and the row."""
    sections = _parse_sections(data, name)
    if not sections["train"]:
        raise InputError(f'{name} has no "train" pairs')
    training_pairs, test_pairs = (
        [
            convert_pair(pair.get("input"), pair.get("output"), f"{name}: {key} pair {number}")
            for number, pair in enumerate(sections[key], 1)
            if key == "train" or pair.get("output") is not None
        ]
        for key in ("train", "test")
    )
    return GridTask(training_pairs, test_pairs)


def parse_test_inputs(data: bytes, name: str) -> list[Grid]:
    """Return the inputs of a task file's test pairs, whose outputs are not read."""
    pairs = _parse_sections(data, name)["test"]
    if not pairs:
        raise InputError(f'{name} has no "test" inputs')
    return [
        convert_grid(pair.get("input"), f"{name}: test pair {number}: the input")
        for number, pair in enumerate(pairs, 1)
    ]


def convert_pair(input_rows: Any, output_rows: Any, location: str) -> Pair:
    """Check two grids, which must have the same size. `location` begins any error message."""
    pair = Pair(
        convert_grid(input_rows, f"{location}: the input"),
        convert_grid(output_rows, f"{location}: the output"),
    )
    if pair.input.shape != pair.output.shape:
        sizes = [" × ".join(map(str, grid.shape)) for grid in pair]
        raise InputError(
            f"{location}: the output is {sizes[1]} and the input {sizes[0]}, but a cell program "
            "keeps the size of its grid"
        )
    return pair


def convert_grid(rows: Any, location: str) -> Grid:
    """Check a list of rows, or an array. A flat list is one row."""
    rows = rows.tolist() if isinstance(rows, np.ndarray) else rows
    if not isinstance(rows, list | tuple) or not rows:
        raise InputError(f"{location} is missing, or is not a list of rows")
    rows = [row.tolist() if isinstance(row, np.ndarray) else row for row in rows]
    if not isinstance(rows[0], list | tuple):
        rows = [rows]
    for number, row in enumerate(rows, 1):
        if not isinstance(row, list | tuple) or not row:
            raise InputError(f"{location}: row {number} is not a list of colours")
        if len(row) != len(rows[0]):
            raise InputError(
                f"{location} is ragged: row {number} has {len(row)} values, and row 1 "
                f"{len(rows[0])}"
            )
        if max(len(rows), len(row)) > MAX_SIDE:
            raise InputError(f"{location} has more than {MAX_SIDE:,} rows or columns")
        for value in row:
            if not isinstance(value, int | float | np.number | np.bool_) or value not in range(10):
                raise InputError(
                    f"{location}: row {number} has {value!r:.40}, which is not a colour from 0 to 9"
                )
    return np.array(rows, np.uint8)


def _parse_sections(data: bytes, name: str) -> dict[str, list[dict[str, Any]]]:
    try:
        task = json.loads(data, object_pairs_hook=lambda items: _build_object(items, name))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{name} is not valid JSON: {error}") from None
    if not isinstance(task, dict):
        raise InputError(f'{name} must be an object with "train" and "test" pairs')
    sections = {key: task.get(key) or [] for key in ("train", "test")}
    for key, pairs in sections.items():
        if not (isinstance(pairs, list) and all(isinstance(pair, dict) for pair in pairs)):
            raise InputError(f'{name}: "{key}" must be a list of {{"input": ..., "output": ...}}')
    return sections


def _build_object(items: list[tuple[str, Any]], name: str) -> dict[str, Any]:
    result = {key.strip().lower(): value for key, value in items}
    if len(result) < len(items):
        raise InputError(f"{name} repeats a key among {', '.join(key for key, _ in items)}")
    return result
