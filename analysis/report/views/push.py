"""The view of Push programs: their structure, their outputs, and the children that they build."""

import contextlib
from array import array
from collections import Counter
from collections.abc import Iterator

import numpy as np
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from islands._native.push.code import Operation, decode_point
from islands.analysis.report import style
from islands.analysis.report.page import Listing, Note, Part, Plot, Table
from islands.analysis.report.views.base import View
from islands.errors import InputError
from islands.genomes.push import PushKind
from islands.genomes.push.instructions import INSTRUCTIONS
from islands.genomes.push.simplify import simplify_program
from islands.genomes.push.text import format_atom
from islands.problems.examples import ExamplesProblem
from islands.problems.order import Order
from islands.schemes.meta import MetaGP

CATEGORY_COLOURS = {
    "list": style.LIGHT_GREY,
    "literal or name": style.SKY,
    "input": style.GREEN,
    "control": style.PURPLE,
    "zipper": style.VERMILION,
    "other instruction": style.ORANGE,
}
MAX_ROW_COUNT = 12
CHILD_COUNT = 200
# The time budget for simplifying the champion, and the estimated cost of parsing one point.
SIMPLIFICATION_NANOSECONDS, PARSING_NANOSECONDS = 3e9, 2000


class PushView(View):
    """Shows the champion's program, and adds details for the built-in Push problems and schemes."""

    kind: PushKind

    def build_parts(self) -> Iterator[Part]:
        if isinstance(self.problem, ExamplesProblem):
            yield self._build_simplified_listing(self.problem)
            yield self._build_output_table(self.problem)
            yield from map(Note, self.problem.notes)
        if isinstance(self.problem, Order):
            yield self._describe_order(self.problem)
        caption = f"The champion's {len(self._points):,} points in order. A list spans its items."
        yield Plot("program", "Program structure", caption, self._draw_structure, 1.9)
        yield self.build_listing()
        if self.kind.settings.variation != "gp" and self.run.can_evaluate:
            yield self._build_children_table()
        if isinstance(scheme := self.run.components.scheme, MetaGP):
            yield self._build_variation_table(scheme)

    @property
    def _points(self) -> list[int]:
        """The champion's atoms and list headers, in prefix order."""
        return array("Q", self.genome).tolist()

    def _draw_structure(self, figure: Figure) -> None:
        boxes: dict[str, list[list[tuple[float, float]]]] = {name: [] for name in CATEGORY_COLOURS}
        # The end index of each list that encloses the current point.
        ends: list[int] = []
        for index, point in enumerate(self._points):
            operation, size = decode_point(point)
            while ends and ends[-1] <= index:
                ends.pop()
            end = index + (int(size) if operation == Operation.LIST else 1)
            left, right, top, bottom = index + 0.08, end - 0.08, len(ends) - 0.42, len(ends) + 0.42
            corners = [(left, top), (right, top), (right, bottom), (left, bottom)]
            boxes[_classify_point(point)].append(corners)
            ends.append(end)
        axes = figure.subplots()
        for category, colour in CATEGORY_COLOURS.items():
            if boxes[category]:
                axes.add_collection(
                    PolyCollection(boxes[category], fc=colour, lw=0, label=category)
                )
        axes.autoscale(tight=True)
        axes.invert_yaxis()
        axes.set(xlabel="point", ylabel="depth")
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))
        figure.legend(loc="outside upper left", ncols=len(CATEGORY_COLOURS))

    def _describe_order(self, problem: Order) -> Note:
        errors = problem.create_evaluator().evaluate(self.kind.native, self.genome).errors
        violations = (np.flatnonzero(np.frombuffer(errors)) + 1).tolist()
        rule = "before" if problem.compares_order else "at least as often as"
        exceptions = f", except for {', '.join(map(str, violations))}" if violations else ""
        size = problem.settings.size
        return Note(f"Each integer from 1 to {size} occurs, {rule} its negative{exceptions}.")

    def _build_simplified_listing(self, problem: ExamplesProblem) -> Listing:
        evaluator, native = problem.create_evaluator(), self.kind.native
        errors = evaluator.evaluate(native, self.genome).errors
        step_nanoseconds = evaluator.estimated_nanoseconds + PARSING_NANOSECONDS * len(self._points)
        simplified = simplify_program(
            self.genome,
            lambda code: evaluator.evaluate(native, code).errors == errors,
            int(SIMPLIFICATION_NANOSECONDS / step_nanoseconds),
        )
        inputs = ", ".join(f"IN{number} is {name}" for number, name in enumerate(problem.inputs, 1))
        caption = f"It has the same errors on the training examples. {inputs}."
        if (held_out_error := problem.evaluate_held_out(simplified)) is not None:
            caption += f" Its mean error on the held-out examples is {held_out_error:.6g}."
        return Listing("Simplified champion", self.kind.format_genome(simplified), caption)

    def _build_output_table(self, problem: ExamplesProblem) -> Table:
        rows, summaries = [], []
        types = [*problem.types.values(), *map(problem.types.get, problem.outputs)]
        for split, examples in (
            ("training", problem.training_examples),
            ("held-out", problem.held_out_examples),
        ):
            if not len(examples):
                continue
            evaluator = problem.create_examples_evaluator(examples)
            errors = np.frombuffer(evaluator.evaluate(self.kind.native, self.genome).errors)
            errors = errors.reshape(len(examples), -1).sum(axis=1)
            summaries.append(f"{np.count_nonzero(errors == 0):,} of {len(examples):,} {split}")
            for index in np.argsort(-errors, kind="stable")[: MAX_ROW_COUNT // 2]:
                values = examples[index].tolist()
                outputs = problem.compute_outputs(self.genome, values[: len(problem.inputs)])
                cells = map(_format_value, values + outputs, types)
                rows.append([*cells, f"{errors[index]:.4g}", split])
        return Table(
            "Outputs of the champion",
            [*problem.types, *(f"predicted {name}" for name in problem.outputs), "error", "split"],
            rows,
            f"It is correct on {' and '.join(summaries)} examples. The largest errors are shown.",
        )

    def _build_children_table(self) -> Table:
        """Classify children as the champion builds them, before any is replaced at random."""
        variation = self.kind.settings.variation
        population = [item.genome for _, item in self.run.read_checkpoint().iter_population()]
        mates = [self.genome] if variation == "self-composition" or not population else population
        champion, outcomes = self.kind.create_phenotype(self.genome), Counter[str]()
        # Each new child, followed by the mate that it is compared with.
        genomes = []
        for seed in range(CHILD_COUNT):
            mate = self.kind.create_phenotype(mates[seed * len(mates) // CHILD_COUNT])
            first, second = (champion, mate) if variation == "collision" else (mate, None)
            try:
                child = self.kind.parse_genome(champion.construct(first, second, seed).zip[-1][0])
            except InputError:
                outcomes["too large"] += 1
                continue
            if child in (first.code, mate.code):
                outcomes["a copy of a parent"] += 1
            else:
                genomes += [child, mate.code]
        with contextlib.closing(self.problem):
            scores = np.array(self.evaluate_genomes(genomes)) * (1 if self.problem.maximize else -1)
        for child_score, mate_score in np.where(np.isnan(scores), -np.inf, scores).reshape(-1, 2):
            relation = "better than" if child_score > mate_score else "worse than"
            outcomes[f"new, and {'as good as' if child_score == mate_score else relation} g"] += 1
        mate_text = "itself" if variation == "self-composition" else "from the last generation"
        return Table(
            "Children of the champion",
            ["child", "fraction"],
            [[outcome, f"{count / CHILD_COUNT:.1%}"] for outcome, count in outcomes.most_common()],
            f"{CHILD_COUNT} children by {variation}, where f is the champion and g is {mate_text}.",
        )

    def _build_variation_table(self, scheme: MetaGP) -> Table:
        credit_by_program: dict[str, float] = {}
        for state in self.run.read_checkpoint().get_search_states():
            for credit, program in scheme.get_variation_programs(state):
                credit_by_program[program] = max(credit, credit_by_program.get(program, 0))
        best_programs = Counter(credit_by_program).most_common(MAX_ROW_COUNT)
        return Table(
            "Best variation programs",
            ["credit", "program"],
            [[f"{credit:.3f}", program] for program, credit in best_programs],
            "In the last generation. Credit is a mean over recent children: 1 for a child that is "
            "better than both parents, and 0.05 for a new one that equals the better parent.",
        )


def _classify_point(point: int) -> str:
    """Return a key of `CATEGORY_COLOURS`."""
    operation = decode_point(point)[0]
    if operation in (Operation.LIST, Operation.INPUT):
        return "list" if operation == Operation.LIST else "input"
    token = format_atom(point)
    if token.startswith(("EXEC.", "CODE.", "TAG.", "TAGGED.", "UNTAG.")):
        return "control"
    if token in INSTRUCTIONS:
        return "zipper" if token.startswith("ZIP.") else "other instruction"
    return "literal or name"


def _format_value(value: float | None, type_name: str | None) -> str:
    if value is None:
        return "–"
    return str(bool(value)).upper() if type_name == "boolean" else f"{value:.13g}"
