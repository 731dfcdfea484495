"""The merge order of `[search]`: the scheme, the kind, the problem, and then the user."""

import pytest

from islands.config.experiment import load_experiment
from islands.problems import create_problem
from islands.schemes import create_scheme


def create_onemax(**search):
    experiment = load_experiment("onemax")
    experiment.sections["search"] = search
    return create_problem(experiment)


def test_each_source_of_defaults_overrides_the_previous_one():
    problem = create_onemax(scheme="generational", scaling="windowing", migrants=7)
    problem.kind.get_search_defaults = lambda *_: {"tournament": 4, "elite": 4, "migrants": 4}
    problem.get_search_defaults = lambda *_: {"elite": 5, "migrants": 5}
    settings = create_scheme(problem).settings
    assert (settings.population, settings.selection) == (100, "roulette")
    assert (settings.tournament, settings.elite, settings.migrants) == (4, 5, 7)

    problem.kind.get_search_defaults = lambda *_: {"selection": "rank"}
    assert create_scheme(problem).settings.selection == "rank"
    problem.uses_kind_search_defaults = False
    assert create_scheme(problem).settings.selection == "roulette"


@pytest.mark.parametrize(
    ("search", "problem_scheme", "kind_scheme", "expected_scheme"),
    [
        ({"scheme": "random"}, "ooops", "steady-state", "random"),
        ({}, "ooops", "steady-state", "ooops"),
        ({"selection": "rank"}, None, "steady-state", "steady-state"),
        ({"selection": "rank"}, None, None, "generational"),
        ({}, None, None, "default"),
    ],
)
def test_scheme_is_chosen_in_merge_order(search, problem_scheme, kind_scheme, expected_scheme):
    problem = create_onemax(**search)
    problem.get_preferred_scheme = lambda: problem_scheme
    problem.kind.get_preferred_scheme = lambda: kind_scheme
    assert create_scheme(problem).name == expected_scheme
