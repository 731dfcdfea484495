"""The generational, steady-state and random schemes, through the Python API."""

import math

import numpy as np
import pytest
from scipy import optimize
from simulation import run_simulated_job, run_simulated_replay

import islands
from islands.archive.reader import Archive
from islands.config.experiment import load_experiment
from islands.loading.components import ExperimentComponents
from islands.schemes.topology import find_targets

GENETIC_SCHEMES = ["generational", "steady-state"]


def run_onemax(evaluations=200_000, length=64, genome=None, seed=1, **search):
    genome = {"length": length, **(genome or {})}
    search = {"population": 40, **search}
    return islands.run("onemax", genome=genome, search=search, evaluations=evaluations, seed=seed)


def create_search_loop(length=64, genome=None, **search):
    settings = {f"search.{key}": value for key, value in {"population": 20, **search}.items()}
    settings |= {
        f"genome.{key}": value for key, value in {"length": length, **(genome or {})}.items()
    }
    components = ExperimentComponents(load_experiment("onemax").apply_overrides(settings))
    return components.scheme.create_search_loop(components.problem.create_evaluator(), 1, 0)


def iter_generations(search_loop, count):
    for _ in range(count):
        search_loop.advance(search_loop.population.size, 10**9)
        yield search_loop.population.records.copy()


@pytest.mark.parametrize("scheme", GENETIC_SCHEMES)
@pytest.mark.parametrize(
    "search",
    [
        {"selection": "tournament", "children": 1},
        {"selection": "rank"},
        {"scaling": "windowing"},
        {"selection": "roulette", "scaling": "normalisation"},
        {"selection": "lexicase"},
        {"selection": "epsilon-lexicase", "epsilon": 0.5},
        {"rates": "decaying"},
        {"rates": "adaptive"},
        {"rates": "evolving"},
        {"genome": {"gene_rates": True}},
        {"crossover": 0.6, "mutation": 0.3, "reproduction": 0.1},
    ],
    ids=str,
)
def test_onemax_is_solved(scheme, search):
    run = run_onemax(scheme=scheme, **search)
    assert (run.best.solved, run.best.score, run.phenotype.sum()) == (True, 64, 64)


def test_random_search_matches_binomial_distribution():
    # Of 100,000 uniform strings of 64 bits, the best has 47 to 54 ones with probability 0.999.
    run = run_onemax(100_000, scheme="random")
    assert 47 <= run.best.score <= 54
    assert run.epochs["mean"].iloc[1:].mean() == pytest.approx(32, abs=1.5)


@pytest.mark.parametrize("encoding", ["gray", "binary", "float"])
def test_wave_reaches_published_minimum(encoding):
    def compute_wave(x):
        return math.cos(14.5 * x - 0.3) + (x + 0.2) * x

    run = islands.run("wave", genome={"encoding": encoding}, seed=1)
    (x,) = run.phenotype
    assert run.best.solved
    assert run.best.score == pytest.approx(-1.000876, abs=5e-7)
    assert x == pytest.approx(-0.195068, abs=5e-6)
    assert run.best.score == pytest.approx(compute_wave(x), abs=1e-13)
    minimum = optimize.minimize_scalar(compute_wave, (-0.3, -0.2, -0.1)).fun
    assert 0 <= run.best.score - minimum <= 1e-9


@pytest.mark.parametrize("elite", [1, 3, 20])
@pytest.mark.parametrize(
    "search",
    [{}, {"scheme": "steady-state"}, {"scheme": "steady-state", "replacement": "random"}],
    ids=str,
)
def test_elite_scores_never_decrease(search, elite):
    elite -= elite == 20 and "replacement" in search
    search_loop = create_search_loop(genome={"mutation": 0.5}, elite=elite, **search)
    best = [np.sort(records["score"])[-elite:] for records in iter_generations(search_loop, 50)]
    assert (np.diff(best, axis=0) >= 0).all()
    assert (best[-1] > best[0]).all()


def test_best_individual_is_retained_without_elitism():
    search_loop = create_search_loop(genome={"mutation": 0.5}, elite=0)
    best = [records["score"].max() for records in iter_generations(search_loop, 80)]
    assert (
        search_loop.best_individual.get_individual(0).score
        == max(best)
        > min(best[np.argmax(best) :])
    )


def test_decaying_mutation_scale_follows_half_life():
    search_loop = create_search_loop(rates="decaying", strengths=[1, 9], half_life=5)
    scales = [search_loop.mutation_scale for _ in iter_generations(search_loop, 16)]
    assert scales[::5] == pytest.approx([9, 5, 3, 2])


def test_adaptive_mutation_scale_decreases_only_after_improvement():
    search_loop = create_search_loop(32, rates="adaptive", strengths=[1e-3, 1e3])
    rows = [
        (search_loop.best_individual.get_individual(0).score, search_loop.mutation_scale)
        for _ in iter_generations(search_loop, 60)
    ]
    progress, change = np.diff(rows[1:], axis=0).T
    assert ((progress > 0) == (change < 0)).all()
    assert progress.any()
    assert not progress.all()


def test_evolving_mutation_scale_decreases_at_optimum():
    search_loop = create_search_loop(population=100, rates="evolving", strengths=[0.01, 8])
    *_, last = iter_generations(search_loop, 200)
    assert len(set(last["mutation_scale"])) > 1
    assert np.median(last["mutation_scale"]) < 0.25


def test_per_gene_mutation_rates_decrease_at_optimum():
    search_loop = create_search_loop(16, {"gene_rates": True, "mutation": 0.1}, population=100)
    search_loop.advance(50_000, 50_000)
    levels = search_loop.population.genomes[:, 8:24].view(np.int8)
    assert levels.mean() < -6
    assert len(set(levels[0])) > 1


def test_find_targets_follows_topology():
    island_numbers = range(12)
    assert find_targets("ring", [0, 3, 7], 7, 1) == [0]
    assert find_targets("torus", island_numbers, 0, 1) == [1, 3, 4, 8]
    assert find_targets("torus", island_numbers, 6, 1) == [2, 5, 7, 10]
    assert find_targets("complete", range(5), 2, 1) == [0, 1, 3, 4]
    reached_islands = {
        target
        for report_number in (1, 2, 3)
        for target in find_targets("complete", island_numbers, 4, report_number)
    }
    assert reached_islands == set(island_numbers) - {4}
    assert not any(find_targets(name, [5], 5, 1) for name in ("ring", "torus", "complete", "none"))


@pytest.mark.parametrize(
    ("scheme", "topology", "steps"),
    [
        ("generational", None, {1}),
        ("steady-state", "torus", None),
        ("generational", "complete", {1, 2, 3, 4, 5}),
        ("steady-state", "none", set()),
    ],
)
def test_migrants_follow_the_topology_and_are_replayed(tmp_path, scheme, topology, steps):
    settings = {"search.scheme": scheme, "search.population": 20, "search.interval": 2}
    settings |= {"stop.evaluations": 1500} | ({"search.topology": topology} if topology else {})
    request = {"experiment": "onemax", "islands": 6, "reproducible": True}
    status = run_simulated_job(3, out=tmp_path / "run", settings=settings, **request)
    with Archive("run") as archive:
        log = archive.read_table("migrations")
    links = set(zip(log["source"].tolist(), log["island"].tolist(), strict=True))
    if steps is None:
        grid = np.arange(6).reshape(2, 3)
        shifted_grids = [np.roll(grid, step, axis) for step in (1, -1) for axis in (0, 1)]
        assert links == {
            pair for shifted in shifted_grids for pair in zip(grid.flat, shifted.flat, strict=True)
        }
    else:
        assert {(target - source) % 6 for source, target in links} == steps
    assert status.donors_received == len(log)
    assert run_simulated_replay("run", ranks=2).digest == status.digest


@pytest.mark.parametrize("scheme", [*GENETIC_SCHEMES, "random"])
def test_reproducible_digest_is_independent_of_ranks_and_resume(tmp_path, scheme):
    settings = {"search.scheme": scheme, "search.population": 30, "stop.evaluations": 100_007}
    request = {"experiment": "onemax", "seed": 3, "islands": 4, "reproducible": True}
    single_rank_status = run_simulated_job(1, out=tmp_path / "a", settings=settings, **request)
    run_simulated_job(3, seconds=0.01, out=tmp_path / "b", settings=settings, **request)
    assert run_simulated_job(2, out=tmp_path / "b").digest == single_rank_status.digest


def test_stagnation_limit_ends_run():
    run = islands.run("wave", stop={"when_solved": False, "stagnation": 100_000}, seed=1)
    assert run.status.reason == "stagnation"
    assert 100_000 <= run.status.evaluations - run.champions["evaluations"].iloc[-1] < 400_000


@pytest.mark.parametrize("scheme", [*GENETIC_SCHEMES, "default", "ooops", "random"])
def test_initial_genomes_come_from_files_and_runs(tmp_path, scheme):
    (tmp_path / "half.txt").write_text("1" * 60 + "0000")
    first = run_onemax(40, scheme=scheme, founders="half.txt")
    assert first.best.score >= 60
    second = run_onemax(1, scheme=scheme, founders=[first.path])
    assert second.best.text == first.best.text
    (tmp_path / "half.txt").unlink()
    assert islands.replay(first.path).verified


@pytest.mark.parametrize(
    ("search", "expected_message"),
    [
        ({"selection": "rulette"}, "Did you mean 'roulette'"),
        ({"selection": "pareto"}, "needs objectives"),
        ({"elite": 41}, "exceeds population"),
        ({"reproduction": 0.5}, "must add up to 1"),
        ({"scheme": "steady-state", "brood": 41}, "exceeds population"),
        ({"founders": ["missing.txt"]}, "cannot read .*missing.txt"),
    ],
)
def test_invalid_settings_raise_input_error(search, expected_message):
    with pytest.raises(islands.InputError, match=expected_message):
        run_onemax(**search)
