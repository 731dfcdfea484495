"""The default scheme: culling, restarts, donors and independence of the SIMD level."""

import pytest

import islands
from islands._native.core import levels
from islands._native.core.random import Random
from islands.config.experiment import load_experiment
from islands.individual import Individual
from islands.loading.components import ExperimentComponents
from islands.model.messages import Report, ReportedIndividual
from islands.model.ranking import GlobalRanking, RankingState, RestartPeriod


def create_report(island, evaluations, score, evaluation_offset=0):
    reported = ReportedIndividual(
        island, 0, Individual(island + 1, score, score, False, b"", b"", b"", b"")
    )
    return Report(island, 1, evaluations, 0, False, 0, [reported], {}, None, 0, evaluation_offset)


def create_scheme(**search):
    settings = {f"search.{key}": value for key, value in search.items()}
    return ExperimentComponents(load_experiment("french-flag").apply_overrides(settings)).scheme


@pytest.mark.parametrize("period_start", [0, 10**6])
def test_worst_lineage_is_replaced_from_better_half(period_start):
    ranking = GlobalRanking(
        RankingState(period=RestartPeriod(period_start, period_start)), Random(1), list(range(64))
    )
    scheme, parents = create_scheme(restart=0), []
    for island in range(63):
        scheme.select_replacements(create_report(island, 100, -island), ranking)
    for step in range(100):
        result = scheme.select_replacements(create_report(63, 100 + step, -63), ranking)
        parents += [parent.island for _, parent in result.replacements]
    assert len(parents) > 95
    assert max(parents) < 32


def test_each_island_restarts_once_after_stagnation():
    ranking, scheme = (
        GlobalRanking(RankingState(), Random(1), [0, 1]),
        create_scheme(mortal_percentage=0, restart=0.5),
    )
    restarts = [
        (evaluations, island)
        for evaluations in range(1000, 23_000, 1000)
        for island in (0, 1)
        if scheme.select_replacements(
            create_report(island, evaluations, min(evaluations, 10_000)), ranking
        ).replacements
    ]
    assert restarts == [(20_000, 0), (20_000, 1)]


def test_donors_ranked_by_gain_are_retained():
    # Error-directed variation would solve it before a donor matters.
    genome = {"error_covering": 0}
    with islands.run("nordic", genome=genome, islands=16, seed=1, evaluations=20_000) as run:
        genes = run.migrations.query("cargo == 'gene'")
    assert genes.groupby(["island", "epoch", "id"])["stayed"].any().mean() > 0.01


@pytest.mark.parametrize("name", ["french-flag", "self-repair", "nordic", "multiplexer", "density"])
def test_search_state_is_equal_at_every_simd_level(name, monkeypatch):
    if len(levels.list_available_levels()) == 1:
        pytest.skip("this CPU has only one SIMD level")
    states = []
    for level in levels.list_available_levels():
        monkeypatch.setenv("ISLANDS_SIMD", level)
        components = ExperimentComponents(load_experiment(name))
        search_loop = components.scheme.create_search_loop(
            components.problem.create_evaluator(), 1, 0
        )
        search_loop.advance(100, 100)
        states.append(search_loop.save_state())
    assert states == [states[0]] * len(states)
