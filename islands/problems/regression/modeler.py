"""Builds the evaluators and the final formulas of one table."""

import functools
import math
from collections.abc import Iterable

import numpy as np

from islands._native.core import levels
from islands._native.regression.columns import CaseColumns
from islands._native.regression.evaluator import RegressionEvaluator
from islands._native.regression.fitting import Fitter
from islands.data.table import Floats, RowIndices
from islands.genomes.tree import Tree
from islands.problems.regression.dataset import Dataset
from islands.problems.regression.exactness import MAX_CANDIDATE_LOSS, ExactFit, ExactnessChecker
from islands.problems.regression.expression import Expression
from islands.problems.regression.formula import Formula
from islands.problems.regression.refitting import convert_weighted_terms, refit_genome
from islands.problems.regression.result import FitResult, FrontPoint
from islands.problems.regression.settings import RegressionSettings

# The limit on training rows whose errors a selection method such as lexicase receives.
MAX_ERROR_CASES = 1000
# The default parsimony: a node must lower the loss by the mean contribution of this many rows.
ROWS_PER_NODE = 1.5
# The limit on training rows, and on test rows, whose predictions are stored for the report.
MAX_SAMPLE_ROWS = 1000


class Modeler:
    """Connects a dataset to the native evaluator, the exactness check and the final refit.

    A genome is safe if interval arithmetic proves it finite within the input bounds.
    """

    def __init__(self, data: Dataset, settings: RegressionSettings, kind: Tree) -> None:
        self.data, self.settings, self.kind = data, settings, kind
        training, validation = (rows[: settings.search_rows] for rows in data.split[:2])
        # The rows of the search. Without validation rows, the training rows serve as both.
        self._search_rows = training, validation if len(validation) else training
        self._formulas: dict[bytes, Formula] = {}

    def create_evaluator(self, needs_case_errors: bool = False) -> RegressionEvaluator:
        """Return a new evaluator, which reports per-case errors if `needs_case_errors`."""
        return self._create_evaluator(*self._search_cases, needs_case_errors)

    def build_result(self, best_genome: bytes, genomes: Iterable[bytes]) -> FitResult | None:
        """Refit `best_genome` and the front of `genomes`, or return None if it is unsafe."""
        if self._refit_evaluator.compute_training_loss(best_genome) == math.inf:
            return None
        front = self._build_front(best_genome, genomes)
        formula = self._build_formula(best_genome)
        training, validation, test = self.data.split
        return FitResult(
            front=front,
            recommended=[point.genome for point in front].index(best_genome.hex()),
            held_out=self._measure_score(formula, test),
            row_counts=(len(training), len(validation), len(test)),
            notes=self.data.notes,
            training_sample=self._sample_predictions(formula, training),
            test_sample=self._sample_predictions(formula, test),
        )

    def is_exact_on_all_rows(self, genome: bytes) -> bool:
        """Return whether a solved genome's formula is exact on every row, test rows included."""
        return self._checker.is_exact_on(
            self._build_formula(genome).expression, np.concatenate(self.data.split)
        )

    @functools.cached_property
    def _search_cases(self) -> tuple[CaseColumns, CaseColumns]:
        training, validation = map(self.data.build_cases, self._search_rows)
        return training, validation

    @functools.cached_property
    def _search_evaluator(self) -> RegressionEvaluator:
        return self.create_evaluator()

    @functools.cached_property
    def _refit_evaluator(self) -> RegressionEvaluator:
        cases = self.data.build_cases(np.union1d(*self._search_rows))
        return self._create_evaluator(cases, cases, needs_case_errors=False)

    def _create_evaluator(
        self, training: CaseColumns, validation: CaseColumns, needs_case_errors: bool
    ) -> RegressionEvaluator:
        settings, loops = self.settings, levels.load_kernel("regression.loops").SimdRowLoops()
        parsimony = settings.parsimony
        if parsimony is None:
            parsimony = min(max(ROWS_PER_NODE / training.row_count, 0.001), 0.05)
        options = self.data.is_classification, settings.terms, settings.max_size, parsimony
        input_bounds = self.data.compute_search_bounds()
        return RegressionEvaluator(
            self.kind.native.grammar,
            Fitter(loops, training, input_bounds, *options),
            Fitter(loops, validation, input_bounds, *options),
            tuning_steps=settings.tuning,
            case_count=min(training.row_count, MAX_ERROR_CASES) * needs_case_errors,
            is_exact=lambda *formula: bool(self._fit_exactly(*formula)),
            max_exact_loss=0 if self.data.is_classification else MAX_CANDIDATE_LOSS,
        )

    @functools.cached_property
    def _checker(self) -> ExactnessChecker:
        training, validation = self._search_rows
        has_validation = validation is not training
        return ExactnessChecker(
            self.data, np.r_[training, validation] if has_validation else training
        )

    def _fit_exactly(
        self, terms: list[tuple[float, bytes]], intercept: float, size: int, loss: float
    ) -> ExactFit | None:
        """Return the double-precision fit of a formula if it counts as exact, or else None."""
        expression = convert_weighted_terms(terms, intercept, self.data)
        if loss >= self._checker.estimate_max_loss(expression.list_inputs()):
            return None
        fit = self._checker.fit_exactly(expression)
        return fit if fit and self._checker.is_conclusive(fit, size) else None

    def _build_front(self, best_genome: bytes, genomes: Iterable[bytes]) -> list[FrontPoint]:
        evaluator = self._search_evaluator
        candidates = sorted(
            (*evaluator.measure_genome(genome), genome) for genome in {best_genome, *genomes}
        )
        recommended_size = evaluator.measure_genome(best_genome)[0]
        front, best_loss = [], math.inf
        for size, loss, validation_loss, genome in candidates:
            if genome == best_genome or (loss < best_loss and size != recommended_size):
                formula = self._build_formula(genome)
                front.append(FrontPoint(size, 1 - loss, 1 - validation_loss, genome.hex(), formula))
                best_loss = min(best_loss, loss)
            # A larger formula cannot improve on an exact one.
            if genome == best_genome and self._find_exact_fit(best_genome):
                break
        return front

    def _build_formula(self, genome: bytes) -> Formula:
        if genome not in self._formulas:
            data = self.data
            expression = self._build_expression(genome)
            indices = expression.list_inputs()
            variables = {index: data.variables[index] for index in indices}
            box = {index: tuple(data.input_bounds[index].tolist()) for index in indices}
            self._formulas[genome] = Formula(expression, variables, box, data.target)
        return self._formulas[genome]

    def _build_expression(self, genome: bytes) -> Expression:
        # This imports SymPy, which is slow to import and not needed during the search.
        from islands.problems.regression import simplification

        if fit := self._find_exact_fit(genome):
            return simplification.Simplifier(self._checker, fit).simplify_fit()
        expression = refit_genome(genome, self.data, self._refit_evaluator)
        return simplification.normalize_expression(expression, self.data.input_bounds)

    def _find_exact_fit(self, genome: bytes) -> ExactFit | None:
        """Repeat the search's decision on whether `genome` is exact."""
        size, *losses = self._search_evaluator.measure_genome(genome)
        if self.data.is_classification or max(losses) >= MAX_CANDIDATE_LOSS:
            return None
        return self._fit_exactly(*self._search_evaluator.fit_terms(genome), size, max(losses))

    def _predict_rows(self, formula: Formula, rows: RowIndices) -> Floats:
        inputs = {
            index: self.data.get_values(variable, rows)
            for index, variable in formula.variables.items()
        }
        return formula.evaluate(inputs, len(rows)).values

    def _measure_score(self, formula: Formula, rows: RowIndices) -> float | None:
        """Return R², or the accuracy for two classes. None if `rows` are too few to have one."""
        data = self.data
        target, values = data.standardize_target(rows), self._predict_rows(formula, rows)
        if data.is_classification:
            return float(np.mean((values > 0) == target)) if len(rows) else None
        if not len(rows) or not np.ptp(target):
            return None
        errors = (values - data.mean) / data.deviation - target
        return float(1 - np.mean(np.square(errors)) / np.var(target))

    def _sample_predictions(self, formula: Formula, rows: RowIndices) -> list[tuple[float, float]]:
        rows = rows[: 0 if self.data.is_classification else MAX_SAMPLE_ROWS]
        measured = self.data.get_values(self.data.target, rows)
        return list(zip(measured.tolist(), self._predict_rows(formula, rows).tolist(), strict=True))
