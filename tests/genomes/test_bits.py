"""The operators, encodings and text format of the genome kind `bits`."""

import itertools
import struct
from collections import Counter

import numpy as np
import pytest
from scipy import stats

from islands._native.core.evaluator import Evaluator
from islands._native.schemes.genetic import GenerationalLoop, RateSchedule
from islands._native.selection.methods import CallbackSelection
from islands.errors import InputError
from islands.genomes.bits import Bits


def generate_children(
    section, parents, count=4000, crossover=0, children_per_mating=2, mutation_scale=1, donor=None
):
    """Return the phenotypes of one generation, whose parents are selected cyclically."""
    kind = Bits(section)
    search_loop = GenerationalLoop(kind.native, Evaluator(), 1, 0, count, False)
    search_loop.selection = CallbackSelection(
        lambda _, parent_count, seed: np.arange(parent_count) % len(parents)
    )
    (
        search_loop.crossover_probability,
        search_loop.mutation_probability,
        search_loop.children_per_mating,
    ) = (
        crossover,
        1 - crossover,
        children_per_mating,
    )
    search_loop.set_rate_schedule(RateSchedule.DECAYING, mutation_scale, mutation_scale, 1)
    for slot, parent in enumerate(parents):
        search_loop.reinitialize_slot(slot, kind.encode_phenotype(parent))
    if donor is not None:
        search_loop.receive_donor(kind.encode_phenotype(donor))
    search_loop.advance(2 * count, 2 * count)
    return kind.create_phenotypes(search_loop.population, 0, count)


def cross_opposite_parents(crossover, length, **options):
    section = {"length": length, "crossover": crossover}
    return generate_children(section, [np.zeros(length), np.ones(length)], crossover=1, **options)


def is_uniform(values, choices):
    counts = Counter(values)
    return set(counts) == set(choices) and stats.chisquare(list(counts.values())).pvalue > 1e-3


def find_cut_points(child):
    """Return the start and stop positions of each run of ones."""
    return tuple(np.flatnonzero(np.diff(child, prepend=0, append=0)).tolist())


@pytest.mark.parametrize("length", [3, 7, 64, 65, 130])
def test_one_point_crossover_cut_is_uniform(length):
    children = cross_opposite_parents("one-point", length)
    assert (children[::2] + children[1::2] == 1).all()
    assert is_uniform(
        map(find_cut_points, children[::2]), [(cut, length) for cut in range(1, length)]
    )


def test_two_point_crossover_cuts_are_uniform():
    children = cross_opposite_parents("two-point", 7)
    assert is_uniform(map(find_cut_points, children[::2]), itertools.combinations(range(1, 7), 2))


@pytest.mark.parametrize("length", [64, 129, 2048, 2500])
def test_two_point_crossover_swaps_one_segment_across_words(length):
    children = cross_opposite_parents("two-point", length, count=600)
    assert (children[::2] + children[1::2] == 1).all()
    starts, stops = np.array([find_cut_points(child) for child in children[::2]]).T
    assert starts.min() > 0
    assert stops.max() < length
    assert np.mean(stops - starts) == pytest.approx(length / 3, rel=0.15)


def test_uniform_crossover_swaps_each_bit_with_probability_one_half():
    children = cross_opposite_parents("uniform", 70)
    assert (children[::2] + children[1::2] == 1).all()
    assert abs(children[::2].mean(axis=0) - 0.5).max() < 0.05
    assert children[::2].sum(axis=1).var() == pytest.approx(70 / 4, rel=0.1)


def test_one_child_per_mating_has_uniform_cut():
    children = cross_opposite_parents("one-point", 9, children_per_mating=1)
    assert is_uniform(map(find_cut_points, children), [(cut, 9) for cut in range(1, 9)])


def test_conjugation_copies_a_segment_and_preserves_the_donor():
    segments = list(itertools.combinations(range(7), 2))
    children = cross_opposite_parents("conjugation", 6)
    assert children[1::2].all()
    assert is_uniform(map(find_cut_points, children[::2]), segments)
    section = {"length": 6, "mutation": 0, "conjugation": 1}
    assert is_uniform(
        map(find_cut_points, generate_children(section, [np.zeros(6)], donor=np.ones(6))), segments
    )


def test_inversion_reverses_a_segment():
    parent = np.random.default_rng(1).integers(2, size=70).tolist()
    possible = {
        (*parent[:start], *parent[start:stop][::-1], *parent[stop:])
        for start, stop in itertools.combinations(range(71), 2)
    }
    children = set(
        map(tuple, generate_children({"length": 70, "mutation": 0, "inversion": 1}, [parent]))
    )
    assert children <= possible
    assert len(children) > len(possible) / 2


@pytest.mark.parametrize(
    ("length", "rate", "mutation_scale"),
    [(100, None, 1), (20, 0.05, 1), (1000, 0.008, 1), (70, 0.3, 1), (100, 0.01, 4)],
)
def test_flip_count_is_binomial(length, rate, mutation_scale):
    children = generate_children(
        {"length": length, "mutation": rate}, [np.zeros(length)], mutation_scale=mutation_scale
    )
    distribution = stats.binom(length, (rate or 1 / length) * mutation_scale)
    flip_counts = children.sum(axis=1)
    for count in range(length):
        assert np.mean(flip_counts <= count) == pytest.approx(distribution.cdf(count), abs=0.025)
        if count > flip_counts.max():
            break
    assert stats.chisquare(children.sum(axis=0)).pvalue > 1e-3


@pytest.mark.parametrize(
    ("encoding", "codes"),
    [("binary", range(8)), ("gray", [0b000, 0b001, 0b011, 0b010, 0b110, 0b111, 0b101, 0b100])],
)
def test_codes_decode_to_evenly_spaced_reals(encoding, codes):
    kind = Bits({"bounds": [-3, 4], "encoding": encoding, "precision": 3})
    decoded = [kind.create_phenotype(code.to_bytes(8, "little"))[0] for code in codes]
    assert decoded == pytest.approx(range(-3, 5), abs=1e-15)


@pytest.mark.parametrize(("precision", "layout"), [(64, "<2d"), (32, "<2f")])
def test_float_encoding_is_ieee_754_and_stays_within_bounds(precision, layout):
    section = {"length": 2, "bounds": [-1, 0.7], "encoding": "float", "precision": precision}
    assert Bits(section).encode_phenotype([0.15625, -0.75]) == struct.pack(layout, 0.15625, -0.75)
    for crossover in (0, 1):
        children = generate_children(
            section | {"mutation": 0.3}, [[0.7, -1], [1e-30, 0]], crossover=crossover
        )
        assert ((children >= -1) & (children <= 0.7)).all()


def test_bounds_of_each_real_round_trip_exactly():
    kind = Bits({"bounds": [[0.1, 0.3], [-7, 100], [5, 6]], "precision": 30})
    for values in ([0.1, 100, 5], [0.3, -7, 6]):
        assert kind.create_phenotype(kind.encode_phenotype(values)).tolist() == values


def test_parser_accepts_alternative_formats():
    bits, reals = Bits({"length": 4}), Bits({"length": 2, "bounds": [0, 1], "encoding": "float"})
    for text in ("1011", "1 0 1 1", "[1, 0, 1, 1]", "# best\n10\n11 # of all\n"):
        assert bits.create_phenotype(bits.parse_genome(text)).tolist() == [1, 0, 1, 1]
    for text in ("x[0] = 0.25\nX[1]=1", "0.25, 1", "[2.5e-1 1.]", "0.25\n1\n"):
        assert reals.create_phenotype(reals.parse_genome(text)).tolist() == [0.25, 1]


@pytest.mark.parametrize(
    ("section", "text", "message"),
    [
        ({"length": 4}, "101", "expected 4 values, not 3"),
        ({"length": 4}, "10\n12", "line 2: expected 0 or 1, not '2'"),
        ({"bounds": [0, 1]}, "1.5", r"x\[0\] is 1.5, but must be within"),
        ({"bounds": [0, 1]}, "nan", r"x\[0\] is nan"),
        ({"bounds": [0, 9], "length": 2}, "x[1] = 1\nx[0] = 2", r"expected x\[0\]"),
        ({"bounds": [0, 9], "length": 2}, "x[0] = 1,5", "line 1: expected one number"),
        ({"bounds": [1, 0]}, "", "not a finite range"),
        ({"bounds": [0, 1, 2]}, "", r"expected \[low, high\]"),
        ({"bounds": [[0, 1]], "length": 2}, "", "has 1 pairs"),
        ({"encoding": "gray"}, "", "need bounds"),
        ({"bounds": [0, 1], "precision": 49}, "", "at most 48"),
        ({"bounds": [0, 1], "length": 10**6}, "", "exceed the limit"),
    ],
)
def test_invalid_settings_and_text_raise_specific_errors(section, text, message):
    with pytest.raises(InputError, match=message):
        Bits(section).parse_genome(text)


@pytest.mark.parametrize("gene_rates", [False, True])
@pytest.mark.parametrize(
    "encoding", [{}, {"encoding": "binary"}, {"encoding": "float", "precision": 32}]
)
@pytest.mark.parametrize("bounds", [[[0.1, 0.1], [-5, 5], [0, 0]], [[0.1, 0.1], [1, 1], [0, 0]]])
def test_equal_bounds_fix_a_parameter(bounds, encoding, gene_rates):
    section = {"bounds": bounds, "gene_rates": gene_rates, **encoding}
    kind, values = Bits(section), generate_children(section, [[0.1, 1, 0]], count=200)
    assert (values[:, [0, 2]] == [0.1, 0]).all()
    assert (len(set(values[:, 1])) > 10) == (bounds[1] == [-5, 5])
    genome = kind.encode_phenotype(values[0])
    assert kind.parse_genome(kind.format_genome(genome)) == genome
    with pytest.raises(InputError, match=r"x\[0\] is 0.2, but must be within"):
        kind.encode_phenotype([0.2, 1, 0])


def test_fixed_parameters_do_not_affect_free_parameters():
    free = generate_children({"bounds": [[-5, 5], [0, 1]]}, [[1, 0.5]])
    mixed = generate_children({"bounds": [[2, 2], [-5, 5], [3, 3], [0, 1]]}, [[2, 1, 3, 0.5]])
    assert (mixed[:, [1, 3]] == free).all()
