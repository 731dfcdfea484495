"""The text of cells genomes, its simplification, and the genomes of release 0.2."""

import json
from pathlib import Path

import numpy as np
import pytest
from cells_oracle import draw_genome

from islands.errors import InputError
from islands.genomes.cells import CellsKind

KIND = CellsKind({"messages": 3, "colours": 9})
SIMPLIFYING_KIND = CellsKind({"messages": 3, "colours": 9, "simplify": True})
# Random genomes as release 0.2.0 stored and printed them, and what they developed into there.
STORED_GENOMES = json.loads(Path(__file__).with_name("stored_genomes.json").read_text())


def develop_cells(genome, seed):
    cells = np.random.default_rng(seed).integers(4, size=(6, 7))
    return KIND.create_organism(genome, cells.shape, cells=cells).develop(8).cells


@pytest.mark.parametrize("seed", range(5))
def test_text_round_trips_and_simplification_keeps_colours(seed):
    rng = np.random.default_rng(seed)
    for _ in range(40):
        genome = draw_genome(rng).to_bytes()
        assert KIND.parse_genome(KIND.format_genome(genome)) == genome
        simplified = KIND.parse_genome(SIMPLIFYING_KIND.format_genome(genome))
        assert np.array_equal(develop_cells(simplified, seed), develop_cells(genome, seed))


def test_printing_drops_dead_code_and_redundant_tests():
    text = (
        "gene 1\ndo r0 += 1; r1 = r0; if r0 >= 3; if r0 >= 5; if north is north; colour 2\n"
        "produces m1 40\ngene 2\nrequires m0 >= 1\ndo r2 = r1"
    )
    printed = SIMPLIFYING_KIND.format_genome(KIND.parse_genome(text))
    assert printed.endswith("\ngene 1\n  do        r0 += 1; if r0 >= 5; colour 2\n")


@pytest.mark.parametrize("stored", STORED_GENOMES, ids=range(len(STORED_GENOMES)))
def test_release_0_2_genome_migrates_and_develops_alike(stored):
    genome = KIND.upgrade_genome(bytes.fromhex(stored["bytes"]), 2)
    assert KIND.parse_genome(stored["text"]) == genome
    assert KIND.format_genome(genome) == stored["text"]
    organism = KIND.create_organism(genome, (5, 6))
    organism.step(12)
    state = [organism.cells, organism.fields.sum(axis=(1, 2)), organism.registers.sum(axis=(1, 2))]
    assert [array.tolist() for array in state] == stored["state"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("gene\ndo colour 4", "line 2: the colour 4 is not between 1 and 3"),
        ("gene\nrequires m9 >= 1", "there is no m9"),
        ("gene\nrequire m0 >= 1", "Did you mean 'requires'"),
        ("do die", "must come after"),
        ("gene\ndo north.r0 = 1", "is not an instruction"),
        ("gene\ndo r0 = c0", "is not an instruction"),
        ("gene\nsymmetry 3", "symmetry 4 mirrored"),
    ],
)
def test_malformed_genome_is_rejected(text, cause):
    with pytest.raises(InputError, match=cause):
        CellsKind({}).parse_genome(text)
