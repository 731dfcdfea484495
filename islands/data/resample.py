"""Scales grids, and finds the original pixels of an enlarged image."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from islands.picture import Sites

Indices = NDArray[np.intp]

# Limits for blocks whose size is fractional, or that are offset from the image's corner.
MIN_FITTED_BLOCK_PIXELS = 4
MIN_FITTED_EDGE_COUNT = 4


def scale_sites(sites: Sites, size: int | tuple[int, ...] | None) -> Sites:
    """Scale to a longer side or to (rows, columns). A site takes the value that covers it most."""
    if size is None:
        return sites
    if isinstance(size, int):
        size = tuple(max(round(side * size / max(sites.shape)), 1) for side in sites.shape)
    coverages = [
        _rebin_rows(_rebin_rows(sites == value, size[0]).T, size[1]).T
        for value in range(int(sites.max()) + 1)
    ]
    return np.argmax(coverages, axis=0).astype(np.uint8)


def _rebin_rows(amounts: NDArray[np.integer | np.bool_], row_count: int) -> NDArray[np.int64]:
    """Distribute rows over `row_count` new ones, in integers so that all machines agree."""
    padded = np.pad(amounts.astype(np.int64), ((0, 1), (0, 0)))
    whole, part = np.divmod(np.arange(row_count + 1) * len(amounts), row_count)
    before = (padded.cumsum(axis=0) - padded)[whole] * row_count + padded[whole] * part[:, None]
    return np.diff(before, axis=0)


def sample_indices(shape: tuple[int, ...], max_side: int) -> tuple[Indices, ...]:
    """Return an index of evenly spaced rows and columns, at most `max_side` of each."""
    longer_side = max(*shape, max_side)
    counts = [max(round(side * max_side / longer_side), 1) for side in shape]
    return np.ix_(
        *(
            (2 * np.arange(count) + 1) * side // (2 * count)
            for side, count in zip(shape, counts, strict=True)
        )
    )


def find_blocks(values: NDArray[Any], max_side: int) -> tuple[Indices, ...] | None:
    """Return an index of one pixel per block, if `values` is a lattice of uniform square blocks.

    Returns None if the lattice has more than `max_side` blocks a side, and for stripes and plain
    divisions, which say too little about a resolution.
    """
    # An edge is the index of a row or column that differs from the one before it.
    edges = [
        np.flatnonzero((array[1:] != array[:-1]).any(axis=1)) + 1 for array in (values, values.T)
    ]
    if not all(2 <= len(axis_edges) < max_side for axis_edges in edges):
        return None
    block_size = math.gcd(*values.shape, *np.concatenate(edges).tolist())
    if block_size > 1 and max(values.shape) <= max_side * block_size:
        return np.ix_(*(np.arange(0, side, block_size) for side in values.shape))
    if min(map(len, edges)) < MIN_FITTED_EDGE_COUNT:
        return None
    extent = max(int(np.ptp(axis_edges)) for axis_edges in edges)
    for block_count in range(1, min(extent // MIN_FITTED_BLOCK_PIXELS, max_side) + 1):
        rows, columns = (
            _fit_lattice(axis_edges, side, extent / block_count)
            for axis_edges, side in zip(edges, values.shape, strict=True)
        )
        if rows is not None and columns is not None and max(len(rows), len(columns)) <= max_side:
            return np.ix_(rows, columns)
    return None


def _fit_lattice(edges: Indices, side: int, block_size: float) -> Indices | None:
    """Return a pixel index for each block along one axis, or None if the edges do not fit."""
    run_lengths = np.diff(edges)
    block_counts = np.round(run_lengths / block_size).astype(np.intp)
    # Rounding moves an edge by under a pixel, and a fine lattice would fit a few edges by chance.
    if (
        not block_counts.all()
        or (abs(run_lengths - block_counts * block_size) >= 1.25).any()
        or block_counts.sum() > 2 * len(run_lengths)
    ):
        return None
    first, last = (max(round(length / block_size), 1) for length in (edges[0], side - edges[-1]))
    return np.repeat([0, *edges], [first, *block_counts, last])
