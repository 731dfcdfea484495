"""The stop rules: everything that the `[stop]` section of an experiment decides."""

from islands.errors import InputError
from islands.individual import Individual
from islands.model.interfaces import Components
from islands.model.progress import ProgressCounters

# The evaluation limit of a run that sets none.
MAX_EVALUATIONS = 2**62


class StopRules:
    """Decides when a run finishes, and divides its evaluation limit among the islands."""

    def __init__(self, components: Components) -> None:
        self._settings = components.stop_settings
        self._time_limit_seconds = components.time_limit_seconds
        self._simplification_evaluations = components.problem.simplification_evaluations

    @property
    def halts_when_solved(self) -> bool:
        """Whether an island stops at its first solution, instead of simplifying it."""
        return self._settings.when_solved and not self._simplification_evaluations

    def has_same_limits(self, other: "StopRules") -> bool:
        """Return whether both have the same limits, apart from the time limit."""
        return all(
            getattr(self._settings, key) == getattr(other._settings, key)
            for key in ("evaluations", "when_solved", "stagnation")
        )

    def compute_grant(
        self, requested_count: int, granted_total: int, island_count: int, batch_size: int
    ) -> int:
        """Return the number of evaluations to add to one island's lease.

        Grants shrink near the evaluation limit, so that the islands finish at about the same time
        and meet the limit exactly.

        Args:
            requested_count: The additional evaluations that the island requests.
            granted_total: The evaluations already granted to all islands.
            island_count: The number of active islands.
            batch_size: The scheme's batch size, below which a grant is not halved.
        """
        remaining = max((self._settings.evaluations or MAX_EVALUATIONS) - granted_total, 0)
        remaining_per_island = -(-remaining // island_count)
        max_grant = max(remaining_per_island // 2, min(remaining_per_island, batch_size))
        return max(min(requested_count, max_grant), 0)

    def find_outcome(self, best: Individual | None, best_found_at: int, evaluations: int) -> str:
        """Return "solved" or "stagnation" if no more evaluations should be granted, else "".

        Args:
            best: The run's best individual.
            best_found_at: The run's evaluation count when `best` was reported.
            evaluations: The run's evaluation count.
        """
        since_best = evaluations - best_found_at
        stagnation_limit = self._settings.stagnation
        is_stagnant = bool(stagnation_limit and since_best >= stagnation_limit)
        if not self._is_solution(best):
            return "stagnation" if is_stagnant else ""
        is_simplified = since_best >= self._simplification_evaluations
        is_at_limit = evaluations == self._settings.evaluations
        return "solved" if is_simplified or is_stagnant or is_at_limit else ""

    def find_finish_reason(self, is_search_over: bool, outcome: str, run_seconds: float) -> str:
        """Return the reason for which the run is finished, or "" if it is not.

        Args:
            is_search_over: The result of `is_search_over`.
            outcome: The last result of `find_outcome` that was not "".
            run_seconds: The run's elapsed time, summed over its jobs.
        """
        if is_search_over:
            return outcome or "evaluations"
        if self._time_limit_seconds and run_seconds >= self._time_limit_seconds:
            return "time"
        return ""

    def is_resume_complete(
        self,
        previous: "StopRules",
        counters: ProgressCounters,
        *,
        was_finished: bool,
        is_rescore_requested: bool,
        run_name: str,
    ) -> bool:
        """Return whether a resumed run has nothing left to compute under these rules.

        Args:
            previous: The rules of the run's last phase.
            counters: The run's totals at its last checkpoint.
            was_finished: Whether the run's stored state is "finished".
            is_rescore_requested: Whether the user asked for the genomes to be scored again.
            run_name: The name of the run in error messages.

        Raises:
            InputError: If the evaluation limit leaves no evaluations for what was requested.
        """
        limit = self._settings.evaluations
        if limit and limit < counters.evaluations:
            if limit == previous._settings.evaluations:
                return True
            raise InputError(
                f"{run_name} has made {counters.evaluations:,} evaluations already. The limit "
                f"counts from the run's start, so {limit:,} is too low."
            )
        is_at_limit = limit == counters.evaluations
        if is_rescore_requested and is_at_limit:
            raise InputError(
                f"{run_name} has reached its limit of {limit:,} evaluations, so none are left to "
                "score its genomes again. Add a higher --evaluations."
            )
        if not was_finished or is_rescore_requested:
            return False
        is_unchanged = self._settings == previous._settings
        return is_at_limit or is_unchanged or self._is_solution(counters.best_individual)

    def _is_solution(self, best: Individual | None) -> bool:
        return self._settings.when_solved and best is not None and best.solved


def is_search_over(active_island_count: int, outcome: str, is_reproducible: bool) -> bool:
    """Return whether the islands should make no more evaluations.

    After an outcome, the islands of a reproducible run use up their leases, because stopping them
    at once would make the final state depend on timing.
    """
    return not active_island_count or (bool(outcome) and not is_reproducible)
