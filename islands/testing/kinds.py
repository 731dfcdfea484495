"""The contract checks of a genome kind."""

import random
import re
import string
from typing import Any

import numpy as np

from islands._native.core.evaluator import Evaluator
from islands._native.core.search_loop import SearchLoop
from islands.errors import InputError
from islands.genomes import GenomeKind
from islands.testing.support import (
    POPULATION_SIZE,
    advance_generation,
    create_drifting_loop,
    list_genomes,
    require_condition,
    sample_genomes,
)

FUZZ_CHARACTERS = string.printable + "é²٣\0\u2028"
FUZZ_TOKENS = [
    "",
    "(",
    ")",
    "\n",
    "-1",
    "nan",
    "inf",
    "1e999",
    "9" * 30,
    "9" * 5000,
    "²",
    "٣",
    "\0",
]


def check_determinism(kind: GenomeKind[Any]) -> None:
    """The seed alone determines every genome."""
    first, repeated, other = (
        advance_generation(create_drifting_loop(kind, seed)) for seed in (1, 1, 2)
    )
    require_condition(first == repeated, "the same seed gave different genomes")
    require_condition(first != other, "different seeds gave the same genomes")
    require_condition(len(set(first)) > 1, "all genomes of a population are equal")


def check_text_round_trip(kind: GenomeKind[Any]) -> None:
    """Every genome that the operators produce is within the limits, and parses from its text."""
    for genome in sample_genomes(kind):
        text = kind.format_genome(genome)
        parsed = kind.parse_genome(text)
        require_condition(
            0 < len(parsed) == len(genome) <= kind.native.capacity,
            f"a genome of {len(genome)} bytes parses to {len(parsed)} bytes, with a capacity of "
            f"{kind.native.capacity}:\n{text}",
        )
        require_condition(kind.format_genome(parsed) == text, f"parsing changes the text:\n{text}")
        require_condition(
            kind.native.compare_genomes(parsed, parsed) == 0,
            f"the distance of a genome from itself is not 0:\n{text}",
        )


def check_whitespace_tolerance(kind: GenomeKind[Any]) -> None:
    """The parser ignores CRLF line ends, trailing spaces and surrounding empty lines."""
    for genome in sample_genomes(kind)[-4:]:
        text = kind.format_genome(genome)
        for variant in (text.replace("\n", " \r\n"), f"\n\n{text}\n\n", text.strip()):
            require_condition(
                kind.parse_genome(variant) == kind.parse_genome(text),
                f"whitespace changes the genome: {variant!r}",
            )


def check_editable_round_trip(kind: GenomeKind[Any]) -> None:
    """`from_editable` inverts `to_editable`, and rejects None."""
    for genome in sample_genomes(kind)[-4:]:
        expected = repr(kind.to_editable(genome))
        actual = repr(kind.to_editable(kind.from_editable(kind.to_editable(genome))))
        require_condition(actual == expected, f"the round trip of {expected} gives {actual}")
    try:
        kind.from_editable(None)
    except InputError:
        return
    raise AssertionError("from_editable accepts None")


def check_operators(kind: GenomeKind[Any]) -> None:
    """Mutation produces new genomes, and every operator that is applied has a name."""
    for crossover, mutation in ((1, 0), (0, 1)):
        search_loop = create_drifting_loop(kind, crossover=crossover, mutation=mutation)
        parents = set(list_genomes(search_loop))
        children = {child for _ in range(3) for child in advance_generation(search_loop)}
        operators = [operator for operator, _, _ in search_loop.take_operator_counts()]
        require_condition(
            all(operator < len(kind.operators) for operator in operators),
            f"the operator bits {operators} exceed the {len(kind.operators)} names in `operators`",
        )
        if mutation:
            # The parents can exhaust a space of two genomes.
            require_condition(children - parents or len(parents) == 2, "mutation changes nothing")
            require_condition(operators, "mutation reports no operator")


def check_reproduction(kind: GenomeKind[Any]) -> None:
    """Without operators, children are exact copies."""
    search_loop = create_drifting_loop(kind, crossover=0, mutation=0)
    parents = set(list_genomes(search_loop))
    require_condition(parents >= set(advance_generation(search_loop)), "a copy differs")


def check_buffer_bounds(kind: GenomeKind[Any]) -> None:
    """No result depends on the bytes after a genome, and none after the capacity is written."""
    reference, poisoned = create_drifting_loop(kind), create_drifting_loop(kind)
    capacity = kind.native.capacity
    for _ in range(10):
        for population in (poisoned.population, poisoned.offspring):
            for slot in range(POPULATION_SIZE):
                population.genomes[slot, len(population.get_genome_bytes(slot)) : capacity] = 0xA5
        require_condition(
            advance_generation(poisoned) == advance_generation(reference),
            "an operator reads past the end of a genome",
        )
        require_condition(
            not reference.population.genomes[:, capacity:].any(),
            "an operator writes past the capacity",
        )


def check_distance(kind: GenomeKind[Any]) -> None:
    """The distance is symmetric, lies in [0, 1], and distinguishes some genomes."""
    genomes = sample_genomes(kind)[::8]
    compare = kind.native.compare_genomes
    distances = np.array([[compare(first, second) for first in genomes] for second in genomes])
    kind.native.raise_pending_error()
    require_condition(
        0 == distances.min() < distances.max() <= 1,
        f"distances range from {distances.min()} to {distances.max()}",
    )
    require_condition(not distances.diagonal().any(), "equal genomes have a positive distance")
    require_condition(np.allclose(distances, distances.T), "the distance is not symmetric")


def check_genes(kind: GenomeKind[Any]) -> None:
    """Genes can be printed, and a genome from outside the run receives new gene ids."""
    genome = max(sample_genomes(kind), key=len)
    genes = kind.native.get_genes(genome)
    require_condition(
        bool(genes) == bool(kind.native.gene_size),
        f"gene_size is {kind.native.gene_size}, but the longest genome has {len(genes)} genes",
    )
    require_condition(all(map(kind.format_gene, genes.values())), "the text of a gene is empty")
    search_loop = SearchLoop(kind.native, Evaluator(), 1, 7, 1)
    search_loop.reinitialize_slot(0, genome)
    new_genes = kind.native.get_genes(search_loop.population.get_genome_bytes(0))
    require_condition(len(new_genes) >= len(genes), "assigning gene ids loses genes")
    require_condition(not new_genes.keys() & genes.keys(), "an initial genome keeps its gene ids")


def check_random_text(kind: GenomeKind[Any]) -> None:
    """Random text raises InputError, or gives a genome that the operators can handle."""
    rng = random.Random(1)
    for length in range(60):
        _check_text(kind, "".join(rng.choices(FUZZ_CHARACTERS, k=length)))


def check_corrupted_text(kind: GenomeKind[Any]) -> None:
    """Corrupted text raises InputError, or gives a genome that the operators can handle."""
    rng = random.Random(1)
    for genome in rng.choices(sample_genomes(kind), k=120):
        tokens = re.findall(r"[\w.]+|\W", kind.format_genome(genome))
        for _ in range(rng.randint(1, 2)):
            tokens[rng.randrange(len(tokens))] = rng.choice(rng.choice([tokens, FUZZ_TOKENS]))
        _check_text(kind, "".join(tokens))


def check_oversized_text(kind: GenomeKind[Any]) -> None:
    """Text that is far too long or too deeply nested raises InputError."""
    longest_text = max(map(kind.format_genome, sample_genomes(kind)), key=len)
    depth = 20_000
    for text in ("(" * depth, "(" * depth + ")" * depth, "(+ 1 " * depth, longest_text * 300):
        try:
            kind.parse_genome(text)
        except InputError:
            continue
        raise AssertionError(f"the parser accepts {len(text):,} characters: {text:.60}...")


def _check_text(kind: GenomeKind[Any], text: str) -> None:
    try:
        genome = kind.parse_genome(text)
    except InputError:
        return
    require_condition(len(genome) <= kind.native.capacity, f"exceeds the capacity: {text!r:.200}")
    search_loop = create_drifting_loop(kind)
    for slot in range(POPULATION_SIZE):
        search_loop.reinitialize_slot(slot, genome)
    search_loop.advance(2 * POPULATION_SIZE, 3 * POPULATION_SIZE)
    child_text = kind.format_genome(list_genomes(search_loop)[0])
    require_condition(
        kind.format_genome(kind.parse_genome(child_text)) == child_text,
        f"a child of this genome does not parse back: {text!r:.200}",
    )


KIND_CHECKS = (
    check_determinism,
    check_text_round_trip,
    check_whitespace_tolerance,
    check_editable_round_trip,
    check_operators,
    check_reproduction,
    check_buffer_bounds,
    check_distance,
    check_genes,
    check_random_text,
    check_corrupted_text,
    check_oversized_text,
)
