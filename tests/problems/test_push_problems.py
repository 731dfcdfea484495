"""The Push problems: ORDER, MAJORITY and tables of examples."""

from pathlib import Path

import pytest
from support import run_expecting_error

import islands
from islands.config.experiment import load_experiment
from islands.loading.components import ExperimentComponents

# The example in Harrington's slides.
EXAMPLE = """(ZIP.RRLOC (3 (5) (16 (10) ZIP.RAND 10) -8) -6 (-8 (ZIP.RIGHT 13))
(-1 ((-11 (-6 13 (9)) -15) 8 (12) 8 -15) 10) (ZIP.RLOC) (ZIP.ROOT) 12)"""


def compute_score(name, text):
    components = ExperimentComponents(load_experiment(name))
    return (
        components.problem.create_evaluator()
        .evaluate(components.kind.native, components.kind.parse_genome(text))
        .score
    )


def test_published_example_has_published_scores():
    assert (compute_score("order", EXAMPLE), compute_score("majority", EXAMPLE)) == (7, 8)


@pytest.mark.parametrize(
    "settings",
    [
        {"genome.variation": "gp"},
        {"genome.variation": "self-composition"},
        {"genome.variation": "asymmetric-collision"},
        {"genome.variation": "collision"},
        {"search.scheme": "meta"},
    ],
    ids=str,
)
def test_every_variation_method_solves_order(settings):
    with islands.run("order", settings=settings, seed=1, out="run") as run:
        words = run.best.text.replace("(", " ").replace(")", " ").split()
    first_occurrences = [
        next(word for word in words if word in (f"{value}", f"-{value}")) for value in range(1, 17)
    ]
    assert not any(word.startswith("-") for word in first_occurrences)


def test_examples_solution_generalises():
    rows = [f"{a},{b},{max(a, b) + a}" for a in range(-5, 6) for b in range(-5, 6)]
    Path("examples.csv").write_text("\n".join(["a,b,y", *rows]))
    problem = {"name": "examples", "table": "examples.csv"}
    with islands.run({"problem": problem}, seed=1, evaluations=300_000, out="run") as run:
        assert run.metadata.phases[0].experiment["search"]["selection"] == "lexicase"
        assert (run.best.solved, run.best.held_out) == (True, 0)
        assert run.phenotype(2, 5) == 7


def test_autoconstruction_rejects_default_scheme():
    words = ("--set", "genome.variation=collision", "--set", "search.scheme=default")
    assert "generational" in run_expecting_error("order", *words)
