"""The stop rules."""

from types import SimpleNamespace

import pytest

from islands.errors import InputError
from islands.individual import Individual
from islands.model.progress import ProgressCounters
from islands.model.termination import StopRules, is_search_over

SOLUTION = Individual(1, 1.0, 1.0, True, b"", b"", b"", b"")
NON_SOLUTION = Individual(1, 0.5, 0.5, False, b"", b"", b"", b"")


def create_rules(simplification_evaluations=0, time_limit_seconds=None, **settings):
    settings = {"evaluations": None, "when_solved": True, "stagnation": None} | settings
    return StopRules(
        SimpleNamespace(
            stop_settings=SimpleNamespace(**settings),
            time_limit_seconds=time_limit_seconds,
            problem=SimpleNamespace(simplification_evaluations=simplification_evaluations),
        )
    )


def check_resume(rules, previous, best=None, was_finished=True, is_rescore_requested=False):
    return rules.is_resume_complete(
        previous,
        ProgressCounters(evaluations=100, best_individual=best),
        was_finished=was_finished,
        is_rescore_requested=is_rescore_requested,
        run_name="run",
    )


@pytest.mark.parametrize(
    ("options", "best", "expected"),
    [
        ({}, SOLUTION, "solved"),
        ({}, NON_SOLUTION, ""),
        ({"when_solved": False}, SOLUTION, ""),
        ({"stagnation": 50}, NON_SOLUTION, "stagnation"),
        ({"stagnation": 51}, NON_SOLUTION, ""),
        ({"simplification_evaluations": 50}, SOLUTION, "solved"),
        ({"simplification_evaluations": 51}, SOLUTION, ""),
        ({"simplification_evaluations": 51, "stagnation": 50}, SOLUTION, "solved"),
        ({"simplification_evaluations": 51, "evaluations": 150}, SOLUTION, "solved"),
    ],
)
def test_outcome_50_evaluations_after_last_improvement(options, best, expected):
    assert create_rules(**options).find_outcome(best, 100, 150) == expected


@pytest.mark.parametrize(
    ("granted_total", "expected"), [(0, 100), (600, 50), (960, 10), (999, 1), (1000, 0)]
)
def test_grant_shrinks_near_evaluation_limit(granted_total, expected):
    rules = create_rules(evaluations=1000)
    assert rules.compute_grant(100, granted_total, island_count=4, batch_size=10) == expected


def test_reproducible_run_uses_up_leases_after_outcome():
    assert is_search_over(2, "solved", is_reproducible=False)
    assert not is_search_over(2, "solved", is_reproducible=True)
    assert is_search_over(0, "", is_reproducible=True)


def test_search_outcome_takes_precedence_over_time_limit():
    rules = create_rules(time_limit_seconds=10)
    assert rules.find_finish_reason(False, "", 9) == ""
    assert rules.find_finish_reason(False, "", 10) == "time"
    assert rules.find_finish_reason(True, "", 10) == "evaluations"
    assert rules.find_finish_reason(True, "solved", 10) == "solved"


def test_finished_run_continues_only_under_relaxed_rules():
    previous = create_rules(evaluations=100)
    assert check_resume(previous, previous)
    assert not check_resume(previous, previous, was_finished=False)
    assert not check_resume(create_rules(evaluations=101), previous)
    assert check_resume(create_rules(evaluations=101), previous, SOLUTION)
    assert not check_resume(create_rules(evaluations=101, when_solved=False), previous, SOLUTION)


def test_resume_without_remaining_evaluations_is_rejected():
    previous = create_rules(evaluations=100)
    with pytest.raises(InputError, match="99 is too low"):
        check_resume(create_rules(evaluations=99), previous)
    with pytest.raises(InputError, match="none are left"):
        check_resume(previous, previous, is_rescore_requested=True)
