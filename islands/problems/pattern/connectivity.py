"""Connects the parts of a target, since an organism grows only from site to adjacent site."""

from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from islands.genomes.cells.layout import HIDDEN_COLOUR


class ConnectedTarget(NamedTuple):
    # The target's colours, with hidden cells on the shortest paths between its parts.
    colours: NDArray[np.uint8]
    # The steps that growth needs to reach every cell from the first.
    depth: int


def connect_target(
    sites: NDArray[np.uint8], start: tuple[int, int], toroidal: bool
) -> ConnectedTarget:
    """Join every cell of the target to `start`, through as few empty sites as a search finds."""
    row_count, column_count = sites.shape
    first = start[0] * column_count + start[1]

    def iter_neighbours(site: int) -> Iterator[int]:
        row, column = divmod(site, column_count)
        for y, x in ((row - 1, column), (row, column + 1), (row + 1, column), (row, column - 1)):
            if toroidal or (0 <= y < row_count and 0 <= x < column_count):
                yield y % row_count * column_count + x % column_count

    # A breadth-first search in which living sites cost nothing, and so go to the queue's front.
    colours, parents, queue = sites.ravel().tolist(), {first: first}, deque([first])
    remaining_count = np.count_nonzero(sites)
    while remaining_count:
        site = queue.popleft()
        if colours[site]:
            remaining_count -= 1
            ancestor = parents[site]
            while not colours[ancestor]:
                colours[ancestor], ancestor = HIDDEN_COLOUR, parents[ancestor]
        for neighbour in iter_neighbours(site):
            if neighbour not in parents:
                parents[neighbour] = site
                (queue.appendleft if colours[neighbour] else queue.append)(neighbour)
    reached, layer, depth = {first}, {first}, -1
    while layer:
        layer = {
            item for site in layer for item in iter_neighbours(site) if colours[item]
        } - reached
        reached |= layer
        depth += 1
    return ConnectedTarget(np.array(colours, np.uint8).reshape(sites.shape), depth)
