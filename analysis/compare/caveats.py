"""Warnings about differences between groups, and about runs, that can bias a comparison."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence

from islands.analysis.compare.groups import format_run_counts
from islands.analysis.compare.outcomes import Group, Outcome
from islands.config.comparison import list_changed_settings
from islands.study.record import ConditionRecord

# Each message is reported if any run satisfies its predicate. {} stands for the run counts.
RUN_CAVEATS: tuple[tuple[Callable[[Outcome], bool], str], ...] = (
    (
        lambda run: run.has_failed,
        "Failed runs: {}. An error ended them, or every evaluation failed. They count as unsolved "
        "with their whole budget spent, and rank last in every score.",
    ),
    (
        lambda run: bool(run.best and run.best.retraction),
        "Counted as unsolved, because the solution failed held-out cases or did not repeat its "
        "score: {}.",
    ),
    (
        lambda run: run.is_unfinished,
        "Unfinished runs: {}. They are censored at their current cost, and their scores are "
        "excluded. The results are provisional.",
    ),
    (
        lambda run: run.is_truncated and not (run.is_unfinished or run.is_solved),
        "Stopped by a time limit or on request, and therefore with unequal budgets: {}. They count "
        "with their current results.",
    ),
    (
        lambda run: any(phase.rescored for phase in run.metadata.phases),
        "Rescored: {}. Their evaluations before the rescoring are included.",
    ),
)


def list_caveats(groups: Sequence[Group]) -> Iterator[str]:
    """Yield one paragraph for each caveat that applies."""
    yield from _compare_problems(groups)
    yield from _compare_stop_rules(groups)
    yield from _compare_versions(groups)
    for predicate, message in RUN_CAVEATS:
        counts = {group.name: sum(map(predicate, group.outcomes)) for group in groups}
        if any(counts.values()):
            yield message.format(format_run_counts(counts))
    for group in groups:
        if len({run.metadata.seed for run in group.outcomes}) < len(group.outcomes):
            yield f"Some runs of {group.name} share a seed, so they are not independent."


def _compare_problems(groups: Sequence[Group]) -> Iterator[str]:
    first = groups[0]
    for group in groups[1:]:
        keys = list_changed_settings(first.problem_settings, group.problem_settings, ("problem",))
        if keys:
            names = "problem.name" if "problem.name" in keys else ", ".join(keys)
            yield f"The problems differ: {group.name} and {first.name} differ in {names}."
    if len({group.maximize for group in groups}) > 1:
        yield "Some scores are maximised and some minimised. They are not tested together."


def _compare_stop_rules(groups: Sequence[Group]) -> Iterator[str]:
    budgets = {group: f"{group.get_budget():,}".replace("inf", "none") for group in groups}
    if description := _describe_disagreement(budgets):
        yield (
            f"The evaluation budgets differ: {description}. Tests of successes and their costs "
            "use the smaller budget of each pair, and scores are not comparable."
        )
    for key in ("time", "stagnation", "when_solved"):
        values = {group: group.phase.experiment["stop"].get(key, "none") for group in groups}
        if description := _describe_disagreement(values):
            yield f"The runs end by different rules. stop.{key} is {description}."


def _compare_versions(groups: Sequence[Group]) -> Iterator[str]:
    releases = {
        group: " and ".join(
            sorted({run.phase.package_versions["islands"] for run in group.outcomes})
        )
        for group in groups
    }
    if description := _describe_disagreement(releases):
        yield f"The releases of Islands differ: {description}."
    versions_by_component: dict[tuple[str, ...], dict[Group, int]] = defaultdict(dict)
    for group in groups:
        phase = group.phase
        for component, version in phase.component_versions.items():
            # Within one release, a problem's version can depend on its input files.
            digests = sorted(phase.files.values()) if component == "problem" else []
            name = ConditionRecord.from_phase(phase).describe_version(component)
            versions_by_component[name, *digests][group] = version
    for (name, *_), versions in versions_by_component.items():
        if description := _describe_disagreement(versions):
            yield (
                f"These runs were computed by different code: {name} is {description}. "
                "That alone may explain a difference."
            )


def _describe_disagreement(value_by_group: Mapping[Group, object]) -> str:
    """Return text such as "1 for a, b; 2 for c", or an empty string if all values are equal."""
    names_by_value = defaultdict(list)
    for group, value in value_by_group.items():
        names_by_value[value].append(group.name)
    if len(names_by_value) < 2:
        return ""
    return "; ".join(f"{value} for {', '.join(names)}" for value, names in names_by_value.items())
