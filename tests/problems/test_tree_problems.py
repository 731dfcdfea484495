"""The ant, parity, quadratic and sequence problems, and user-defined primitives."""

import itertools
import json
import math
from pathlib import Path

import numpy as np
import pytest
from support import run_cli, run_expecting_error, run_replay_cli
from tree_oracle import Oracle, simulate_ant
from tree_support import (
    ALL_PARTS,
    ARCHITECTURE_SETTINGS,
    create_components,
    create_diverse_genomes,
    create_genomes,
)

import islands
from islands._native.core.search_loop import SearchLoop
from islands.config.experiment import BUILTIN_DIRECTORY
from islands.errors import InputError, IslandsError
from islands.problems.ant.trail import parse_trail

SANTA_FE = (BUILTIN_DIRECTORY / "santa-fe.txt").read_text().split()
KOZA_ANT = """(IF-FOOD-AHEAD (MOVE) (PROGN3 (LEFT) (PROGN2 (IF-FOOD-AHEAD (MOVE) (RIGHT))
    (PROGN2 (RIGHT) (PROGN2 (LEFT) (RIGHT)))) (PROGN2 (IF-FOOD-AHEAD (MOVE) (LEFT)) (MOVE))))"""
EVOLVING_SETTINGS = ARCHITECTURE_SETTINGS | {"evolve": ALL_PARTS, "max_steps": 300}
BOOLEAN_FUNCTIONS = ["and", "or", "nand", "nor", "xor", "not", "if", "progn2"]


def score_text(components, text):
    return components.problem.create_evaluator().evaluate(
        components.kind.native, components.kind.parse_genome(text)
    )


def score_genomes(components, genomes):
    """Score `genomes` in batches, and yield each with its score and per-case errors."""
    components.problem.needs_case_errors = True
    search_loop = SearchLoop(
        components.kind.native, components.problem.create_evaluator(), 1, 0, len(genomes)
    )
    for slot, genome in enumerate(genomes):
        search_loop.reinitialize_slot(slot, genome)
    while remaining := len(genomes) - search_loop.evaluation_count:
        search_loop.advance(remaining, len(genomes))
    return zip(
        genomes, search_loop.population.get_scores(), search_loop.population.errors, strict=True
    )


def test_koza_ant_eats_89_pellets_in_545_moves():
    assert score_text(create_components("ant", moves=545), KOZA_ANT).solved
    assert score_text(create_components("ant", moves=544), KOZA_ANT).score == 88
    components = create_components("ant")
    assert len(components.problem.compute_path(components.kind.parse_genome(KOZA_ANT))) == 545


@pytest.mark.parametrize(
    "genome_settings", [{}, EVOLVING_SETTINGS, {"evolve": ["subroutines"]}], ids=range(3)
)
@pytest.mark.parametrize("rows", [SANTA_FE, ["#.#..", ".#S#.", "##..#"]], ids=["santa-fe", "small"])
def test_ant_matches_oracle(genome_settings, rows):
    Path("trail.txt").write_text("\n".join(rows))
    components = create_components(
        "ant", genome_settings, trail="trail.txt", moves=(moves := 5 * len(rows))
    )
    start, distinct_scores = divmod("".join(rows).index("S"), len(rows[0])), set()
    for genome, score, errors in score_genomes(
        components, create_diverse_genomes(components.kind, 75, round_count=4)
    ):
        text = components.kind.format_genome(genome)
        eaten_count = simulate_ant(text, components.kind.settings, rows, start, moves)
        assert score == (-math.inf if eaten_count is None else eaten_count), text
        assert eaten_count is None or errors.sum() == "".join(rows).count("#") - score
        distinct_scores.add(score)
    assert len(distinct_scores) > 3


@pytest.mark.parametrize(
    "text",
    [
        "S#..\n....\n..#.\n....\n",
        "\r\ns#..  \r\n\r\n....\r\n..#.\r\n....\r\n \r\n",
        "4 4\n #\n\n  #\n",
        "4x4\r\n.#  \r\n\r\n..#\r\n\r\n\r\n\r\n",
        " #  \n    \n  # \n    ",
    ],
)
def test_trail_layouts_are_equivalent(text):
    trail = parse_trail(text, "trail.txt")
    assert (trail.food.shape, trail.start) == ((4, 4), (0, 0))
    assert np.argwhere(trail.food).tolist() == [[0, 1], [2, 2]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no food"),
        (" #\n  #", "line 2: this row has 3 sites"),
        ("2 2\n..#", "line 2: this lies outside"),
        ("#.\n.x", "line 2: 'x' is not a site"),
        ("S#\n.S", "line 2: this is a second start"),
        ("99999 99999\n#", "limit of 512"),
    ],
)
def test_invalid_trail_is_rejected(text, message):
    with pytest.raises(InputError, match=message):
        parse_trail(text, "trail.txt")


@pytest.mark.parametrize(
    ("order", "genome_settings", "count"),
    [
        (1, {}, 20),
        (5, {"subroutines": [2, 3], "evolve": ALL_PARTS[:2], "max_steps": 60}, 40),
        (7, {"functions": BOOLEAN_FUNCTIONS, "constants": [-1, 1]}, 15),
        (10, {"functions": BOOLEAN_FUNCTIONS, "subroutines": [3], "initial_depth": [2, 3]}, 6),
        (3, EVOLVING_SETTINGS, 40),
        (8, {"functions": ["+", "-", "iflte"], "initial_depth": [2, 3]}, 6),
    ],
)
def test_parity_matches_oracle(order, genome_settings, count):
    components = create_components("parity", genome_settings, order=order)
    cases = [bits[::-1] for bits in itertools.product((0, 1), repeat=order)]
    for genome, score, errors in score_genomes(
        components, create_diverse_genomes(components.kind, count, round_count=3)
    ):
        oracle = Oracle(components.kind.format_genome(genome), components.kind.settings)
        outputs = np.array([oracle(*bits) for bits in cases])
        is_error = (outputs > 0) != [sum(bits) % 2 == 0 for bits in cases]
        if np.isnan(outputs).any():
            assert score == -math.inf
        else:
            assert (score, errors.tolist()) == (1 - is_error.mean(), is_error.tolist())


@pytest.mark.parametrize("order", [2, 16, 70])
def test_parity_is_solved_only_by_xor_of_all_inputs(order):
    components = create_components(
        "parity", {"functions": BOOLEAN_FUNCTIONS, "max_depth": 80}, order=order
    )
    chains = list(itertools.accumulate(components.kind.settings.inputs, "(xor {} {})".format))
    assert score_text(components, f"(not {chains[-1]})").solved
    assert score_text(components, f"(not {chains[-2]})").reported_score == pytest.approx(
        0.5, abs=0.01
    )
    held_out = components.problem.evaluate_held_out(
        components.kind.parse_genome(f"(not {chains[-1]})")
    )
    assert held_out == (1 if order > 16 else None)


@pytest.mark.parametrize("cases", [21, 300])
def test_quadratic_score_is_mean_absolute_error(cases):
    components = create_components("quadratic", {"initial_depth": [1, 4]}, cases=cases)
    x = np.linspace(-1, 1, cases)
    assert score_text(components, "(+ (* x x) (+ x 1))").solved
    for genome, score, _ in score_genomes(components, create_genomes(components.kind, 20)):
        oracle = Oracle(components.kind.format_genome(genome), components.kind.settings)
        assert -score == pytest.approx(np.abs(list(map(oracle, x)) - x * x - x - 1).mean())


def test_resampling_changes_score_but_not_reported_score():
    components = create_components("quadratic", redraw=1, cases=3)
    individuals = []
    for seed in range(3):
        search_loop = SearchLoop(
            components.kind.native, components.problem.create_evaluator(), seed, 0, 1
        )
        search_loop.reinitialize_slot(0, components.kind.parse_genome("(+ x 1)"))
        search_loop.advance(1, 1)
        individuals.append(search_loop.population.get_individual(0))
    assert len({individual.score for individual in individuals}) == 3
    (reported_score,) = {individual.reported_score for individual in individuals}
    assert reported_score == pytest.approx(-(np.linspace(-1, 1, 101) ** 2).mean())


@pytest.mark.parametrize(
    ("task", "step"),
    [
        ("sum", "(write ads0 (+ (read ads0) element))"),
        ("maximum", "(write ads0 (if index (max (read ads0) element) element))"),
        ("range", "(+ (write ads0 (max (read ads0) (- element (at 0)))) "
                  "(write ads1 (max (read ads1) (- (at 0) element))))"),
        ("variation", "(write ads0 (+ (read ads0) "
                      "(if index (abs (- element (at (- index 1)))) 0)))"),
    ],
    ids=range(4),
)  # fmt: skip
def test_sequence_task_is_solved_by_reference_program(task, step):
    components = create_components(
        "sequence", {"functions": ["+", "-", "max", "abs", "if", "at"]}, task=task
    )
    text = f"(defstore ads0 cell) (defstore ads1 cell) (defiterate adi0 {step}) (adi0)"
    assert score_text(components, text).solved
    assert components.problem.evaluate_held_out(components.kind.parse_genome(text)) == 0
    assert not score_text(components, "(at -1)").solved


@pytest.mark.parametrize(
    ("name", "reason"),
    # With this seed, `sequence` finds a program that is wrong on a few held-out cases.
    [("quadratic", "solved"), ("parity", "solved"), ("ant", "solved"), ("sequence", "overfit")],
)
def test_builtin_experiment_solves_training_cases(name, reason):
    with islands.run(name, seed=1, out="run") as run:
        assert (run.status.reason, run.best.solved) == (reason, reason == "solved")
        if reason == "overfit":
            assert run.best.held_out > 0
        assert score_text(run.components, run.best.text).solved


def test_run_with_evolving_architecture_replays_and_rescores():
    arguments = ["--set", f"genome.evolve={ALL_PARTS}", "--set", "genome.semantic_crossover=1"]
    arguments += [
        "--set",
        "problem.order=7",
        "--set",
        "problem.cases=40",
        "--set",
        "problem.redraw=99",
    ]
    arguments += ["--set", "search.population=50", "--set", "genome.max_steps=300", "--islands", 3]
    run_cli("parity", "--out", "run", "--evaluations", 6000, "--seed", 1, *arguments, ranks=2)
    assert run_replay_cli("run")["verified"]
    Path("best.txt").write_text(run_cli("show", "run").stdout)
    score = json.loads(run_cli("score", "run", "best.txt", "--json").stdout)["score"]
    assert score == islands.open("run").best.score


def test_python_fitness_calls_user_functions_and_actions():
    Path("robot.py").write_text(
        "def twice(x, factor=2):\n    return factor * x\n"
        "def push(world, force):\n    world.append(force)\n"
        "def score(program):\n    world = []\n    program(3, world=world)\n"
        "    return abs(sum(world) - 18)\n"
    )
    Path("robot.toml").write_text(
        '[problem]\nname = "python"\nfunction = "robot.py:score"\ngoal = "minimize"\n'
        'solved_at = 0\n[genome]\nkind = "tree"\nconstants = []\n'
        'functions = ["progn2", "robot.py:twice"]\nactions = ["robot.py:push"]\n'
    )
    run_cli("robot.toml", "--out", "run", "--seed", 1, "--evaluations", 20_000)
    run, world = islands.open("run"), []
    run.phenotype(3, world=world)
    assert (run.best.solved, sum(world)) == (True, 18)
    Path("robot.py").write_text("raise SystemExit('changed')")
    assert "(push" in run_cli("show", "run").stdout
    assert "--trust-code" in run_expecting_error("replay", "run")


def test_builtin_problem_accepts_function_objects():
    genome = {"functions": ["+", lambda x: x * x, np.hypot], "constants": [1, 1]}
    run = islands.run("quadratic", genome=genome, seed=1, out="run")
    assert run.best.solved
    assert not run.can_evaluate


@pytest.mark.parametrize(
    ("body", "message"), [("1 / 0", "(?s)ops.py:f failed.*line 2"), ("None", "not a number")]
)
def test_primitive_error_names_function(body, message):
    Path("ops.py").write_text(f"def f(x):\n    return {body}\n")
    with pytest.raises(IslandsError, match=message):
        islands.run({"problem": {"name": "quadratic"}}, genome={"functions": ["ops.py:f"]})


@pytest.mark.parametrize(
    ("problem", "genome", "settings", "message"),
    [
        ("ant", {"kind": "bits"}, {}, "scores tree genomes"),
        ("quadratic", {"inputs": ["x", "y"]}, {}, "length of 1"),
        ("parity", {}, {"cases": 33}, "only 32 cases"),
        ("parity", {}, {"redraw": 10}, "fewer than all 32"),
    ],
)
def test_invalid_problem_settings_are_rejected(problem, genome, settings, message):
    with pytest.raises(InputError, match=message):
        create_components(problem, genome, **settings)
