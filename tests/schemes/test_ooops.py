"""The ooops scheme: observed frequencies against the probabilities that the thesis specifies."""

from collections import Counter

import pytest

from islands._native.core.random import Random
from islands.config.experiment import load_experiment
from islands.individual import Individual
from islands.loading.components import ExperimentComponents
from islands.model.messages import Report, ReportedIndividual
from islands.model.ranking import GlobalRanking, RankingState

POPULATION_SIZE = 20
MORTAL_COUNT = 5
ELITE_COUNT = 2
TRIAL_COUNT = 1500


def create_scheme(**settings):
    search = {f"search.{key}": value for key, value in {"scheme": "ooops", **settings}.items()}
    return ExperimentComponents(load_experiment("french-flag").apply_overrides(search)).scheme


def create_reported_individual(rank, island=0):
    return ReportedIndividual(
        island, rank, Individual(rank + 1, -rank, -rank, False, b"", b"", b"", b"")
    )


def create_report(*individuals):
    return Report(individuals[0].island, 1, 0, 0, False, 0.0, list(individuals), {}, None, 0)


def create_ranking(random, parents=()):
    """Put odd ranks on a second island, so that a per-island ranking would be wrong."""
    ranking = GlobalRanking(RankingState(parents=list(parents)), random, [0, 1])
    for rank in range(POPULATION_SIZE):
        ranking.insert(create_reported_individual(rank, rank % 2), 0)
    return ranking


@pytest.fixture(scope="module")
def frequencies():
    """By event, its relative frequency at each rank."""
    scheme = create_scheme(
        mortal_percentage=100 * MORTAL_COUNT / POPULATION_SIZE, elite=ELITE_COUNT
    )
    ranking, counts = create_ranking(Random(5)), Counter()
    for _ in range(TRIAL_COUNT):
        for rank in range(POPULATION_SIZE):
            reported = create_reported_individual(rank, rank % 2)
            result = scheme.select_replacements(create_report(reported), ranking)
            counts["died", rank] += len(result.replacements)
            counts["varied", rank] += len(result.varied_slots)
            counts["reproduced", rank] += len(ranking.state.parents)
            ranking.state.parents.clear()
            ranking.insert(reported, 0)
    return {
        event: [counts[event, rank] / TRIAL_COUNT for rank in range(POPULATION_SIZE)]
        for event in ("died", "varied", "reproduced")
    }


def test_death_probability_is_linear_in_rank(frequencies):
    assert frequencies["died"][:15] == [0] * 15
    assert frequencies["died"][15:] == pytest.approx([0.2, 0.4, 0.6, 0.8, 1], abs=0.04)


def test_fertile_count_equals_mortal_count(frequencies):
    assert frequencies["reproduced"][0] == 1
    assert frequencies["reproduced"][:5] == pytest.approx([1, 0.8, 0.6, 0.4, 0.2], abs=0.04)
    assert frequencies["reproduced"][5:] == [0] * 15


def test_survivors_are_varied_unless_elite(frequencies):
    survived = [1 - died for died in frequencies["died"]]
    assert frequencies["varied"] == pytest.approx([0] * ELITE_COUNT + survived[ELITE_COUNT:])


def test_parent_is_used_once_and_empty_table_gives_random_individual():
    scheme, ranking = (
        create_scheme(),
        create_ranking(Random(1), [create_reported_individual(0), create_reported_individual(1)]),
    )
    worst = create_reported_individual(POPULATION_SIZE - 1, 1)
    parents = [
        scheme.select_replacements(create_report(worst), ranking).replacements[0][1]
        for _ in range(3)
    ]
    assert {parent.slot for parent in parents[:2]} == {0, 1}
    assert parents[2] is None
    assert len(ranking) == POPULATION_SIZE - 1


def test_only_elite_is_unchanged_after_generation():
    scheme = create_scheme(population=12, elite=3)
    search_loop = scheme.create_search_loop(scheme.problem.create_evaluator(), 1, 0)
    search_loop.advance(12, 12)
    before = [search_loop.population.get_individual(slot) for slot in range(12)]
    individuals = [
        ReportedIndividual(0, slot, individual) for slot, individual in enumerate(before)
    ]
    ranking = GlobalRanking(RankingState(), Random(1), [0])
    for reported in individuals:
        ranking.insert(reported, 0)
    elite = {ranking.get_by_rank(rank).slot for rank in range(3)}
    scheme.apply_replacements(
        search_loop, scheme.select_replacements(create_report(*individuals), ranking)
    )
    assert search_loop.unscored_count == 12
    assert {
        reported.slot
        for reported in individuals
        if search_loop.population.get_individual(reported.slot).id == reported.individual.id
    } == elite
