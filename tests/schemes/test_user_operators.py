"""User functions for selection, variation and culling."""

from pathlib import Path

import numpy as np
import pytest

import islands
from islands.genomes import KINDS

OPERATORS_SOURCE = """
import numpy as np

def select_parents(scores, errors, count, rng):
    return rng.choice(np.argsort(scores)[-5:], count)

def set_random_bit(bits, rng):
    bits[rng.choice(np.flatnonzero(bits == 0))] = 1
    return bits

def cull_lineages(scores, rng):
    return np.full(len(scores), scores.argmax())
"""


@pytest.mark.parametrize(
    "search",
    [
        {"selection": "operators.py:select_parents", "population": 20},
        {"selection": "operators.py:select_parents", "population": 20, "scheme": "steady-state"},
        {"variation": "operators.py:set_random_bit", "scheme": "default", "population": 1},
        {"culling": "operators.py:cull_lineages", "scheme": "default", "population": 2},
    ],
    ids=str,
)
def test_user_operator_solves_builtin_experiment_and_replays(search):
    Path("operators.py").write_text(OPERATORS_SOURCE)
    run = islands.run("onemax", genome={"length": 40}, search=search, islands=2, seed=1)
    assert run.best.solved
    assert run.status.evaluations < (40 if "variation" in search else 10_000)
    assert islands.replay(run.path).verified
    Path("operators.py").write_text(OPERATORS_SOURCE + "# edited")
    with pytest.raises(islands.InputError, match=r"operators\.py changed"):
        islands.resume(run.path)


def test_selection_receives_maximized_scores_and_negative_infinity_for_failures():
    calls = []

    def select_parents(scores, errors, count, rng):
        calls.append((scores, errors))
        return [int(scores.argmax())] * count

    problem = {"goal": "minimize", "cases": 8, "worker": False}
    search = {"selection": select_parents, "population": 30}
    run = islands.run(
        lambda x: np.nan if x[0] else x,
        problem=problem,
        genome={"length": 8},
        search=search,
        evaluations=300,
        seed=1,
    )
    assert run.best.score == 0
    assert all((scores == -errors.sum(axis=1)).all() for scores, errors in calls)
    assert -np.inf in calls[0][0]


@pytest.mark.parametrize("kind", sorted(set(KINDS.list_builtin_names()) - {"bits"}))
def test_variation_receives_text_for_kinds_other_than_bits(kind):
    texts = []
    run = islands.run(
        lambda phenotype: 1,
        problem={"worker": False},
        genome={"kind": kind},
        search={"scheme": "default", "variation": lambda text, rng: texts.append(text) or text},
        evaluations=4,
    )
    assert texts[0] == run.best.text


@pytest.mark.parametrize(
    ("search", "expected_message"),
    [
        ({"selection": lambda *_: [0]}, "must return 200 whole numbers from 0 to 199"),
        (
            {"selection": lambda scores, errors, count, rng: [200] * count},
            "must return 200 whole numbers",
        ),
        ({"selection": lambda *_: 1 / 0}, "(?s)in <lambda>.*ZeroDivisionError"),
        ({"variation": lambda bits, rng: None}, "must return the varied genome"),
        ({"variation": lambda bits, rng: bits + 1}, "must be 0 or 1"),
        ({"variation": lambda bits, rng: bits[5000]}, "(?s)IndexError.*It was given:\n[01]{64}"),
    ],
)
def test_faulty_operator_raises_descriptive_error(search, expected_message):
    with pytest.raises(islands.IslandsError, match=expected_message):
        islands.run("onemax", search=search)
