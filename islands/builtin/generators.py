"""Generators of example pairs. Each takes a NumPy generator and the side of a square grid."""

import numpy as np
from numpy.typing import NDArray

Grid = NDArray[np.int64]
STEPS = ((-1, 0), (0, 1), (1, 0), (0, -1))
OPEN, WALL, END, PATH, FILL = 0, 1, 2, 3, 4


def make_fill_pair(rng: np.random.Generator, size: int) -> tuple[Grid, Grid]:
    """Draw rectangles and scattered walls. The output fills the regions that they enclose."""
    grid = WALL * (rng.random((size, size)) < rng.uniform(0, 0.35))
    for _ in range(1 + size // 5):
        (top, bottom), (left, right) = np.sort(rng.integers(size, size=(2, 2)))
        grid[[top, bottom], left : right + 1] = grid[top : bottom + 1, [left, right]] = WALL
    # Gaps open some regions to the outside, often by a long way round.
    grid[rng.random((size, size)) < 0.08] = OPEN
    outside = _find_parents(np.pad(grid, 1) == OPEN, (0, 0))
    output = np.where(grid == OPEN, FILL, grid)
    for row, column in outside:
        if 0 < row <= size and 0 < column <= size:
            output[row - 1, column - 1] = OPEN
    return grid, output


def make_maze_pair(rng: np.random.Generator, size: int) -> tuple[Grid, Grid]:
    """Carve a perfect maze, and mark two random rooms. The output marks the path between them."""
    size = max(size - 1 + size % 2, 5)
    grid = np.full((size, size), WALL)
    rooms = [(row, column) for row in range(1, size, 2) for column in range(1, size, 2)]
    stack = [rooms[rng.integers(len(rooms))]]
    grid[stack[0]] = OPEN
    while stack:
        row, column = stack[-1]
        choices = [
            (down, right)
            for down, right in STEPS
            if 0 < row + 2 * down < size
            and 0 < column + 2 * right < size
            and grid[row + 2 * down, column + 2 * right] == WALL
        ]
        if choices:
            down, right = choices[rng.integers(len(choices))]
            stack.append((row + 2 * down, column + 2 * right))
            grid[row + down, column + right] = grid[stack[-1]] = OPEN
        else:
            stack.pop()
    start, end = (rooms[index] for index in rng.choice(len(rooms), 2, replace=False))
    parents = _find_parents(grid == OPEN, start)
    grid[start] = grid[end] = END
    output, site = grid.copy(), parents[end]
    while site != start:
        output[site], site = PATH, parents[site]
    return grid, output


def _find_parents(
    is_open: NDArray[np.bool_], start: tuple[int, int]
) -> dict[tuple[int, int], tuple[int, int]]:
    """Search breadth first, and map each site that is reached to the one before it."""
    remaining = set(map(tuple, np.argwhere(is_open).tolist())) - {start}
    parents, queue = {start: start}, [start]
    for row, column in queue:
        for down, right in STEPS:
            if (site := (row + down, column + right)) in remaining:
                remaining.remove(site)
                parents[site] = row, column
                queue.append(site)
    return parents
