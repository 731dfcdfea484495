"""Expands a study's `[sweep]` table into one condition for each combination of values."""

import glob
import hashlib
import itertools
import json
import math
import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path, PurePath
from typing import Any, NamedTuple

from islands.errors import InputError
from islands.study.names import MAX_NAME_LENGTH, is_valid_name, normalize_name

HASH_LENGTH = 8
WILDCARD = re.compile(r"[*?[]")


class SweepAxis(NamedTuple):
    """One key of `[sweep]`, with its values and the label of each in a condition's name."""

    key: str
    values: list[Any]
    labels: list[str]
    # Files are instances of a problem, so their results are totalled and not compared.
    has_files: bool


class SweepPoint(NamedTuple):
    """One condition of the expanded study."""

    name: str
    # The keys of the explicit condition, and a value from each axis.
    settings: dict[str, Any]
    # The name without the swept files, shared by the conditions that are totalled together.
    group: str
    # The swept files, separated by commas. Empty if no axis has files.
    file: str


def create_axis(key: str, value: object, directory: Path) -> SweepAxis:
    """Return the axis for `key = value`. A glob or a file name is relative to `directory`.

    Raises:
        InputError: `value` is neither a list of distinct values nor a glob that matches a file.
    """
    if isinstance(value, str):
        paths = sorted(glob.glob(os.path.expanduser(value), root_dir=directory, recursive=True))  # noqa: PTH111, PTH207
        if not paths:
            raise InputError(
                f"[sweep] {key} = {value!r} matches no file in {directory}. Give a glob such as "
                '"tasks/*.json", or a list of values.'
            )
        return SweepAxis(key, paths, [_build_file_label(path, value) for path in paths], True)
    if not (isinstance(value, list) and value):
        raise InputError(
            f"[sweep] {key} must be a list of at least one value, or a glob, not {value!r:.80}"
        )
    text, count = Counter(json.dumps(item, sort_keys=True) for item in value).most_common(1)[0]
    if count > 1:
        raise InputError(f"[sweep] {key} lists {text:.80} more than once")
    is_file_list = (
        key != "experiment"
        and all(isinstance(item, str) for item in value)
        # Unlike Path.is_file, this accepts text that is too long for a path.
        and any(os.path.isfile(directory / item) for item in value)  # noqa: PTH113
    )
    if is_file_list:
        return SweepAxis(key, value, [PurePath(path).stem for path in value], True)
    name = key.rpartition(".")[2]
    return SweepAxis(key, value, [f"{name}={_format_value(item)}" for item in value], False)


def count_points(condition_count: int, axes: Sequence[SweepAxis]) -> int:
    """Return the number of points that `expand_sweep` would return."""
    return condition_count * math.prod(len(axis.values) for axis in axes)


def expand_sweep(
    conditions: Mapping[str, Mapping[str, Any]], axes: Sequence[SweepAxis]
) -> list[SweepPoint]:
    """Return the product of the explicit conditions and the axes.

    A point's name decides its directory and its seeds. It depends only on the point's own values,
    unless it collides with another name, so adding a value or a file keeps the finished runs.

    Args:
        conditions: The flattened keys of each explicit condition. The name "" stands for a study
            that has none.
        axes: The keys of `[sweep]`.

    Raises:
        InputError: A condition sets a key that is swept.
    """
    points = list(_iter_points(conditions, axes))
    name_counts = Counter(normalize_name(point.name) for point in points)
    return [
        point
        if is_valid_name(point.name) and name_counts[normalize_name(point.name)] == 1
        else point._replace(name=_build_hashed_name(point, axes))
        for point in points
    ]


def _iter_points(
    conditions: Mapping[str, Mapping[str, Any]], axes: Sequence[SweepAxis]
) -> Iterator[SweepPoint]:
    # Files vary fastest, so that the conditions of a group are adjacent.
    axes = sorted(axes, key=lambda axis: axis.has_files)
    for name, settings in conditions.items():
        for axis in axes:
            if axis.key in settings:
                raise InputError(f"both [sweep] and the condition {name!r} set {axis.key}")
        for indices in itertools.product(*(range(len(axis.values)) for axis in axes)):
            choices = list(zip(axes, indices, strict=True))
            labels = [name] if name else []
            labels += [axis.labels[index] for axis, index in choices]
            files = [axis.values[index] for axis, index in choices if axis.has_files]
            yield SweepPoint(
                name=",".join(labels) or "default",
                settings={**settings, **{axis.key: axis.values[index] for axis, index in choices}},
                group=",".join(labels[: len(labels) - len(files)]) or "default",
                file=", ".join(files),
            )


def _build_file_label(path: str, pattern: str) -> str:
    """Return `path` without the leading directories and the suffix that `pattern` fixes."""
    *directories, file_pattern = PurePath(os.path.expanduser(pattern)).parts or [""]  # noqa: PTH111
    prefix = list(itertools.takewhile(lambda part: not WILDCARD.search(part), directories))
    label = "-".join(PurePath(path).parts[len(prefix) :])
    return label.removesuffix(PurePath(file_pattern).suffix)


def _format_value(value: object) -> str:
    if isinstance(value, list):
        return "+".join(map(_format_value, value))
    return value if isinstance(value, str) else json.dumps(value)


def _build_hashed_name(point: SweepPoint, axes: Sequence[SweepAxis]) -> str:
    """Return a valid, unique replacement for a name that is invalid or ambiguous."""
    identity = json.dumps([point.name, {axis.key: point.settings[axis.key] for axis in axes}])
    digest = hashlib.sha256(identity.encode()).hexdigest()[:HASH_LENGTH]
    prefix = re.sub(r"^[\W_]+", "", re.sub(r"[^\w.,=+-]+", "_", point.name))
    return f"{prefix[: MAX_NAME_LENGTH - HASH_LENGTH - 1]}-{digest}".removeprefix("-")
