"""The ant's world: a toroidal grid with food pellets on some sites."""

import re
from dataclasses import dataclass
from itertools import dropwhile

import numpy as np
from numpy.typing import NDArray

from islands._native.tree.ant import TRANSITIONS_PER_POSE, Action
from islands.data.grid import Alphabet, check_side_length, convert_rows
from islands.errors import InputError

MAX_SIDE = 512
SIZE_LINE = re.compile(r"\s*([0-9]{1,9})(?:\s*[x×,;]\s*|\s+)([0-9]{1,9})\s*", re.IGNORECASE)
# The row and column displacement of a move for each heading, clockwise from east.
HEADINGS = np.array([(0, 1), (1, 0), (0, -1), (-1, 0)])
EMPTY, FOOD, START = range(3)
TRAIL_ALPHABET = Alphabet(
    {".": EMPTY, " ": EMPTY, "#": FOOD, "S": START, "s": START},
    'Use "#" for food, "." for an empty site and "S" for the start.',
    'Fill the rows with ".", or give the size on a first line, as "32 32".',
)


@dataclass(frozen=True)
class Trail:
    """A grid of shape (rows, columns), and the site at which the ant starts, facing east."""

    food: NDArray[np.bool_]
    start: tuple[int, int]

    def build_transitions(self) -> tuple[NDArray[np.uint32], NDArray[np.uint32]]:
        """Return the transition table and the initial pose, as `AntEvaluator` takes them."""
        row_count, column_count = self.food.shape
        row, column, heading = np.indices((row_count, column_count, len(HEADINGS)), np.int32)
        ahead = (
            (row + HEADINGS[heading, 0]) % row_count,
            (column + HEADINGS[heading, 1]) % column_count,
        )
        pellet_numbers = self.food.cumsum().reshape(self.food.shape) * self.food
        offsets = TRANSITIONS_PER_POSE * np.arange(heading.size).reshape(heading.shape)
        poses = np.stack([offsets, pellet_numbers[ahead]], axis=-1).astype(np.uint32)
        transitions = np.zeros((*heading.shape, TRANSITIONS_PER_POSE, 2), np.uint32)
        transitions[..., Action.LEFT, :] = np.roll(poses, 1, axis=2)
        transitions[..., Action.RIGHT, :] = np.roll(poses, -1, axis=2)
        transitions[..., Action.MOVE, :] = poses[*ahead, heading]
        return transitions, poses[*self.start, 0]

    def locate_poses(self, offsets: NDArray[np.uint32]) -> NDArray[np.int64]:
        """Convert offsets in the transition table to sites, of shape (len(offsets), 2)."""
        site_indices = offsets.astype(np.int64) // (TRANSITIONS_PER_POSE * len(HEADINGS))
        return np.column_stack(np.unravel_index(site_indices, self.food.shape))


def parse_trail(text: str, name: str) -> Trail:
    """Parse a grid with one character for each site.

    Rows may be short or missing if the first line gives the numbers of columns and rows.

    Raises:
        InputError: The grid is malformed, or has no food. The message starts with `name`.
    """
    lines = list(enumerate(text.rstrip("\r\n").splitlines(), 1))
    lines = list(dropwhile(lambda line: not line[1], lines))
    if size := SIZE_LINE.fullmatch(lines[0][1] if lines else ""):
        lines = _pad_lines(lines[1:], int(size[1]), int(size[2]), name)
    elif "." in text and not any(" " in line.rstrip() for _, line in lines):
        # If dots mark the empty sites, trailing spaces and blank lines are insignificant.
        lines = [(number, line.rstrip()) for number, line in lines if line.strip()]
    sites = convert_rows(lines, TRAIL_ALPHABET, name, MAX_SIDE)
    if FOOD not in sites:
        raise InputError(f'{name} has no food. Mark it with "#".')
    starts = np.argwhere(sites == START).tolist()
    if len(starts) > 1:
        raise InputError(f'{name}, line {lines[starts[1][0]][0]}: this is a second start, "S"')
    start_row, start_column = starts[0] if starts else (0, 0)
    return Trail(sites == FOOD, (start_row, start_column))


def _pad_lines(
    lines: list[tuple[int, str]], column_count: int, row_count: int, name: str
) -> list[tuple[int, str]]:
    """Return exactly `row_count` numbered lines of `column_count` characters."""
    check_side_length(max(column_count, row_count), name, MAX_SIDE)
    for row_index, (line_number, line) in enumerate(lines):
        if len(line.rstrip()) > (column_count if row_index < row_count else 0):
            raise InputError(
                f"{name}, line {line_number}: this lies outside the {column_count} columns and "
                f"{row_count} rows that the first line gives"
            )
    lines = (lines + [(0, "")] * row_count)[:row_count]
    return [(line_number, line.rstrip().ljust(column_count)) for line_number, line in lines]
