"""Progress counters of islands, and the order that decides the best individual."""

import math
from collections.abc import Iterable

from msgspec import field

from islands.individual import Individual
from islands.schema import StoredStruct


class ProgressCounters(StoredStruct, array_like=True):
    """The totals and the best individual of one or more islands."""

    evaluations: int = 0
    failed_evaluations: int = field(default=0, name="failed")
    donors_received: int = 0
    best_individual: Individual | None = field(default=None, name="champion")


def get_sort_key(individual: Individual | None) -> tuple[bool, float]:
    """Return a key by which better individuals are greater. None equals an unscored individual."""
    return (individual.solved, individual.reported_score) if individual else (False, -math.inf)


def sum_counters(all_counters: Iterable[ProgressCounters]) -> ProgressCounters:
    """Add up counters. Of equally good best individuals, the first is kept."""
    total = ProgressCounters()
    for counters in all_counters:
        total.evaluations += counters.evaluations
        total.failed_evaluations += counters.failed_evaluations
        total.donors_received += counters.donors_received
        if get_sort_key(counters.best_individual) > get_sort_key(total.best_individual):
            total.best_individual = counters.best_individual
    return total
