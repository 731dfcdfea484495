"""The contract suite: checks that a component has the properties on which the engine relies.

The built-in components pass the same checks. A failed check raises AssertionError, so the
functions can be called from any test framework.
"""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from islands.config.experiment import load_experiment
from islands.genomes import create_kind
from islands.loading.components import ExperimentComponents
from islands.testing.kinds import KIND_CHECKS
from islands.testing.problems import PROBLEM_CHECKS
from islands.testing.schemes import SCHEME_CHECKS
from islands.user_code.overrides import create_python_experiment

SubjectT = TypeVar("SubjectT")


def check_kind(section: Mapping[str, Any]) -> None:
    """Check a genome kind.

    Args:
        section: A `[genome]` section, such as `{"kind": "tour.py:Tour", "length": 20}`.

    Raises:
        AssertionError: The kind violates its contract.
        InputError: The kind cannot be loaded, or rejects the settings.
    """
    _run_checks(KIND_CHECKS, create_kind(section))


def check_problem(experiment: str | Path | Mapping[str, Any]) -> None:
    """Check the problem of an experiment.

    Args:
        experiment: A TOML file, the name of a built-in experiment, or the sections as a mapping.

    Raises:
        AssertionError: The problem violates its contract.
        InputError: The experiment is invalid.
    """
    _check_experiment(PROBLEM_CHECKS, experiment)


def check_scheme(experiment: str | Path | Mapping[str, Any]) -> None:
    """Check the scheme of an experiment, on that experiment's problem.

    Args:
        experiment: A TOML file, the name of a built-in experiment, or the sections as a mapping.

    Raises:
        AssertionError: The scheme violates its contract.
        InputError: The experiment is invalid.
    """
    _check_experiment(SCHEME_CHECKS, experiment)


def _check_experiment(
    checks: Sequence[Callable[[ExperimentComponents], None]],
    experiment: str | Path | Mapping[str, Any],
) -> None:
    components = ExperimentComponents(
        create_python_experiment(experiment)
        if isinstance(experiment, Mapping)
        else load_experiment(experiment)
    )
    with contextlib.closing(components.problem):
        components.run_startup_checks()
        _run_checks(checks, components)


def _run_checks(checks: Sequence[Callable[[SubjectT], None]], subject: SubjectT) -> None:
    for check in checks:
        try:
            check(subject)
        except Exception as error:
            error.add_note(f"Raised in the contract check {check.__name__}: {check.__doc__}")
            raise
