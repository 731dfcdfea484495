"""Generated C and JavaScript against the kernel."""

import json
import subprocess
from pathlib import Path

import numpy as np
import playwright
import pytest
from cells_oracle import draw_genome

from islands.genomes.cells import CellsKind, ProgramEnvironment
from islands.genomes.cells.codegen import generate_program

NODE = Path(playwright.__file__).parent / "driver" / "node"
KIND = CellsKind({"messages": 3, "colours": 9})


def build_program(genome, environment, language):
    """Return the command that runs the generated program."""
    path = Path("program.c" if language == "c" else "program.mjs")
    path.write_text(generate_program(genome, environment, language))
    if language == "js":
        return [NODE, path]
    options = ["-std=c99", "-pedantic", "-Wall", "-Werror", "-Wno-tautological-compare"]
    subprocess.run(["cc", *options, path, "-o", "program"], check=True)
    return ["./program"]


def run_program(command, grid):
    return json.loads(subprocess.check_output(command, input=json.dumps(grid.tolist()), text=True))


@pytest.mark.parametrize("language", ["c", "js"])
@pytest.mark.parametrize("order", ["together", "fixed", "random"])
def test_generated_program_matches_kernel(language, order):
    rng = np.random.default_rng([len(order), len(language)])
    changed_count = 0
    for index in range(16 if order == "together" else 6):
        genome, toroidal = draw_genome(rng, order=order), index % 2 == 1
        shape = tuple(rng.choice([1, 2, 7, 12], 2).tolist())
        cells = rng.integers(1, 4, shape) * (rng.random(shape) < rng.choice([0.2, 1]))
        cells[0, 0] = 1
        organism = KIND.create_organism(genome.to_bytes(), shape, cells=cells, toroidal=toroidal)
        organism.step(15)
        command = build_program(genome, ProgramEnvironment(15, toroidal=toroidal), language)
        assert run_program(command, cells) == organism.cells.tolist()
        changed_count += not np.array_equal(organism.cells, cells)
    assert changed_count >= 2


@pytest.mark.parametrize("language", ["c", "js"])
def test_empty_grid_grows_from_first_site_for_given_steps(language):
    genome = KIND.unpack(KIND.parse_genome("gene\ndo divide east"))
    command = build_program(genome, ProgramEnvironment(2, first_site=(0, 1)), language)
    assert run_program(command, np.zeros((2, 6), int)) == [[0, 1, 1, 1, 0, 0], [0] * 6]
    assert run_program([*command, "0"], np.zeros((1, 3), int)) == [[0, 1, 0]]
    assert run_program([*command, "0"], np.zeros((3, 1), int)) == [[0], [1], [0]]


@pytest.mark.parametrize("language", ["c", "js"])
def test_malformed_grid_is_rejected(language):
    command = build_program(KIND.unpack(KIND.parse_genome("gene")), ProgramEnvironment(1), language)
    for text, cause in [("[[1,2],[3]]", "differ in length"), ("[[10]]", "0 to 9"), ("[]", "rows")]:
        result = subprocess.run(command, input=text, text=True, capture_output=True)
        assert (result.returncode > 0, result.stdout) == (True, "")
        assert cause in result.stderr
