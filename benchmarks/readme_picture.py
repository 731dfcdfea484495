"""Draws docs/palm.gif: the champion of the built-in `palm` grows, is cut twice, and heals."""

import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

import islands

OUTPUT_PATH = Path(__file__).parents[1] / "docs/palm.gif"
BACKGROUND = (24, 26, 32)
PIXELS_PER_SITE = 6
MAX_FRAME_COUNT = 400
FRAME_MILLISECONDS, PAUSE_MILLISECONDS = 60, 700


def main() -> None:
    with tempfile.TemporaryDirectory() as directory:
        options = {"problem": {"shrink": 0}, "seed": 101, "out": Path(directory, "run")}
        with islands.run("palm", **options) as run:
            organism, target = run.phenotype, run.components.problem.target
    rows, columns = np.indices(organism.shape)
    frames, durations = [], []
    for wound in (rows < 0, rows + columns < 42, 2 * rows - columns > 18):
        organism.erase(wound)
        frames.append(organism.cells)
        durations.append(PAUSE_MILLISECONDS)
        while not np.array_equal(frames[-1], target.sites):
            if len(frames) == MAX_FRAME_COUNT:
                raise SystemExit("the organism did not heal")
            organism.step()
            frames.append(organism.cells)
            durations.append(FRAME_MILLISECONDS)
        durations[-1] = PAUSE_MILLISECONDS
    palette = np.array([BACKGROUND, *target.palette], np.uint8)
    first, *others = (
        Image.fromarray(palette[frame.repeat(PIXELS_PER_SITE, 0).repeat(PIXELS_PER_SITE, 1)])
        for frame in frames
    )
    first.save(OUTPUT_PATH, save_all=True, append_images=others, duration=durations, loop=0)


if __name__ == "__main__":
    main()
