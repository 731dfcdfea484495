"""Packs example pairs into batches, and derives the prior and the library from their inputs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from islands._native.cells.examples import ExampleBatch, ExampleSet
from islands._native.cells.grid import CellGrid
from islands._native.cells.library import FeatureSet, ModuleLibrary
from islands.genomes.cells import MAX_SITES, CellsKind
from islands.genomes.cells.layout import HIDDEN_COLOUR, MAX_COLOURS
from islands.problems.grids.modules import LibraryBuilder
from islands.problems.grids.task_files import Pair

Colours = NDArray[np.int16]

# A task of up to this many sites is one batch. A larger one has batches of about the second size.
MAX_SINGLE_BATCH_SITES, BATCH_SITES = 5000, 2048
# The batches for which the library's values are kept, at up to 12 kB a site.
FEATURE_BATCH_COUNT = 3
# Description lengths of a literal colour, in bits, by how many examples contain it.
BACKGROUND_COST, EDGE_COST, UBIQUITOUS_COST, COMMON_COST, RARE_COST = 0.5, 2, 2.1, 3.9, 8


@dataclass
class Canvas:
    """Examples side by side. Arrays are indexed [row, column, case], and hold kernel colours."""

    inputs: Colours
    targets: Colours
    example_indices: NDArray[np.int32]
    step_count: int
    # How many last steps are judged, or 0 if a fixed point is required.
    hold: int = 0


def convert_to_kernel_colours(grid: NDArray[np.uint8]) -> Colours:
    """The kernel keeps 0 for empty sites, so the colour 0 becomes 10."""
    return np.where(grid, grid, MAX_COLOURS).astype(np.int16)


def get_training_step_count(shape: tuple[int, ...]) -> int:
    """Return the steps within which a training example must reach a fixed point."""
    return max(4 * (shape[0] + shape[1]), 32)


def pack_pairs(pairs: Sequence[Pair]) -> list[Canvas]:
    """Return canvases with the smallest pairs first."""
    order = sorted(range(len(pairs)), key=lambda index: pairs[index].input.size)
    is_small = sum(pair.input.size for pair in pairs) <= MAX_SINGLE_BATCH_SITES
    groups: list[list[int]] = [[]]
    for index in order:
        size = sum(pairs[member].input.size for member in (*groups[-1], index))
        if not is_small and size > BATCH_SITES and len(groups[-1]) >= 2:
            groups.append([])
        groups[-1].append(index)
    canvases = []
    for group in groups:
        canvas = _pack_canvas({index: pairs[index] for index in group})
        if canvas.inputs.size <= MAX_SITES:
            canvases.append(canvas)
        else:
            canvases += [_pack_canvas({index: pairs[index]}) for index in group]
    return canvases


def _pack_canvas(pairs: dict[int, Pair]) -> Canvas:
    """Place the pairs on shelves, an empty row or column apart, at the width that wastes least."""
    shapes = {index: pair.input.shape for index, pair in pairs.items()}
    order = sorted(shapes, key=lambda index: shapes[index], reverse=True)
    widths = np.cumsum([shapes[index][1] + 1 for index in order]) - 1
    min_width = max(width for _, width in shapes.values())
    layouts = []
    for max_width in np.unique(widths.clip(min_width)).tolist()[: 1 if len(pairs) > 64 else None]:
        corners, row, column, row_count = {}, 0, 0, 0
        for index in order:
            height, width = shapes[index]
            if column + width > max_width:
                row, column = row_count + 1, 0
            corners[index], column = (row, column), column + width + 1
            row_count = max(row_count, row + height)
        layouts.append((row_count * max_width, row_count, max_width, corners))
    if all(height == 1 for height, _ in shapes.values()):
        starts = [0, *(widths[:-1] + 1).tolist()]
        layouts = [(0, 1, int(widths[-1]), {i: (0, x) for i, x in zip(order, starts, strict=True)})]
    _, row_count, column_count, corners = min(layouts, key=lambda layout: layout[0])
    inputs, targets = np.zeros((2, row_count, column_count, 1), np.int16)
    indices = np.zeros(inputs.shape, np.int32)
    for index, (row, column) in corners.items():
        window = np.s_[row : row + shapes[index][0], column : column + shapes[index][1], 0]
        inputs[window], targets[window] = map(convert_to_kernel_colours, pairs[index])
        indices[window] = index
    return Canvas(inputs, targets, indices, max(map(get_training_step_count, shapes.values())))


def create_packed_grid(kind: CellsKind, canvas: Canvas) -> CellGrid:
    """Return a grid on which the canvas's examples cannot affect each other."""
    grid = kind.create_grid(*canvas.inputs.shape[:2])
    grid.synchronous = grid.blocks_messages = True
    grid.get_habitable_array()[:] = np.where(canvas.inputs, -1, 0)
    return grid


def build_example_set(
    canvases: Sequence[Canvas], create_grid: Callable[[Canvas], CellGrid], has_modules: bool
) -> ExampleSet:
    """Return the batches of the canvases, with a library that is enumerated on the first."""
    literal_costs, input_colours = _compute_literal_costs(canvases)
    literals = [colour for colour, cost in literal_costs.items() if cost < RARE_COST]
    costs = [EDGE_COST, *(literal_costs.get(c, RARE_COST) for c in range(1, HIDDEN_COLOUR + 1))]
    is_one_row = all(len(canvas.inputs) == 1 for canvas in canvases)
    library, batches = ModuleLibrary(literals, costs, is_one_row), []
    for index, canvas in enumerate(canvases):
        features = None
        if has_modules and index < FEATURE_BATCH_COUNT:
            grid = create_grid(canvas)
            features = FeatureSet(
                library, grid, grid.create_plane(canvas.inputs), canvas.step_count
            )
        if features and not index:
            usable = {colour: costs[colour] for colour in literals if colour in input_colours}
            LibraryBuilder(features, usable, is_one_row).build_library(
                library, canvas.inputs.size * canvas.step_count
            )
        arrays = canvas.inputs, canvas.targets, canvas.example_indices
        batches.append(
            ExampleBatch(create_grid(canvas), *arrays, canvas.step_count, canvas.hold, features)
        )
    return ExampleSet(batches, library)


def _compute_literal_costs(canvases: Sequence[Canvas]) -> tuple[dict[int, float], set[int]]:
    """Return each colour's cost, with the background first, and the colours of the inputs.

    A colour that few examples contain is unlikely to matter by name, and likelier to be copied.
    """
    example_count = 1 + max(int(canvas.example_indices.max()) for canvas in canvases)
    input_counts, target_counts = np.zeros((2, example_count, MAX_COLOURS + 1), np.int64)
    for canvas in canvases:
        np.add.at(input_counts, (canvas.example_indices, canvas.inputs), 1)
        np.add.at(target_counts, (canvas.example_indices, canvas.targets), 1)
    input_counts[:, 0] = target_counts[:, 0] = 0
    # The background is the colour whose counts have the greatest geometric mean.
    products = [np.prod(10 * column + 1, dtype=object) for column in input_counts[:64].T]
    background = products.index(max(products))
    presence = np.count_nonzero(input_counts + target_counts, axis=0).tolist()
    costs = {background: BACKGROUND_COST}
    for colour, count in enumerate(presence):
        if count > 1 or count == example_count:
            is_common = 3 * count >= 2 * example_count
            cost = COMMON_COST if is_common else RARE_COST
            costs.setdefault(colour, UBIQUITOUS_COST if count == example_count else cost)
    return costs, set(np.flatnonzero(input_counts.any(axis=0)).tolist())


def list_ring_sizes(cell_count: int) -> list[int]:
    """Return the sizes of the rings that a genome must pass before one of `cell_count` cells."""
    sizes = [size for size in (9, 19, 39, 79) if 2 * size < cell_count]
    return sizes or [cell_count]
