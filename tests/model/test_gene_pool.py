"""Gene fitness over all islands, and the sampling of donors."""

from collections import Counter, defaultdict

import pytest
from hypothesis import given
from hypothesis import strategies as st

from islands._native.core.random import Random
from islands.model.gene_pool import GenePool, GenePoolState

CARRIER_SCORES = st.lists(st.integers(-50, 50).map(float), min_size=1, max_size=3)
# Pairs of an island and the scores of each gene's carriers on it.
REPORTS = st.lists(st.tuples(st.integers(0, 3), st.dictionaries(st.integers(0, 6), CARRIER_SCORES)))


def build_census(scores_by_gene):
    """Genes 0 and 1 have no gain."""
    return {
        gene_id: [len(scores), sum(scores), max(scores), max(*scores, 0) * (gene_id > 1)]
        for gene_id, scores in scores_by_gene.items()
    }


@given(REPORTS)
def test_mean_fitness_covers_latest_census_of_every_island(reports):
    pool = GenePool(GenePoolState(), "mean")
    for island, scores_by_gene in reports:
        pool.update_census(island, build_census(scores_by_gene))
    all_scores = defaultdict(list)
    for scores_by_gene in dict(reports).values():
        for gene_id, scores in scores_by_gene.items():
            all_scores[gene_id] += scores
    expected = {
        gene_id: (sum(scores) / len(scores), len(scores)) for gene_id, scores in all_scores.items()
    }
    actual = {gene_id: (fitness, count) for fitness, count, gene_id in pool.get_fittest(99)}
    assert actual == expected


@pytest.mark.parametrize(
    ("gene_fitness", "expected_fractions"),
    [
        ("mean", [0.1, 0.2, 0.3, 0.4]),
        ("best", [0.4, 0.1, 0.2, 0.3]),
        ("hosts", [0.4, 0.2, 0.2, 0.2]),
        ("uniform", [0.25] * 4),
        ("gain", [0, 0, 1 / 3, 2 / 3]),
    ],
)
def test_donors_are_sampled_in_proportion_to_global_rank(gene_fitness, expected_fractions):
    pool, random = GenePool(GenePoolState(), gene_fitness), Random(3)
    pool.update_census(0, build_census({0: [-900.0, 800.0], 1: [2.0]}))
    pool.update_census(1, build_census({2: [30.0], 3: [400.0]}))
    pool.rank_genes()
    counts = Counter(
        gene_id for index in range(4000) for gene_id in pool.sample_donors(index % 2, 4, random)
    )
    assert counts.total() == pytest.approx(16000, rel=0.02)
    fractions = [counts[gene_id] / counts.total() for gene_id in range(4)]
    assert fractions == pytest.approx(expected_fractions, abs=0.015)
