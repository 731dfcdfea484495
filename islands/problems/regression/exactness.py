"""Decides whether a formula is exact: whether rounding explains every one of its residuals."""

import functools
import math
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from islands._native.regression import precise
from islands.data.table import Floats, RowIndices
from islands.genomes.tree.nodes import Op
from islands.problems.regression.dataset import Dataset
from islands.problems.regression.expression import OPERATORS, Expression, make_constant
from islands.problems.regression.precision import FULL_PRECISION, Precision, compute_mean_square

# Every row may be off by this fraction of the target's standard deviation.
ERROR_FLOOR = 1e-11
# A residual may be this many times its row's rounding error, since the fit has errors too.
MAX_ERROR_RATIO = 2
# A first fit to this many rows rejects most formulas cheaply.
SCREENING_ROWS = 64
# The precision of a column is inferred from this many rows.
PRECISION_ROWS = 200
MAX_ITERATIONS = 20
# The line search tries these fractions of a Gauss-Newton step.
STEP_LENGTHS = (1, 0.3, 0.05)
# Iteration stops when a step leaves more than this fraction of chi-square, or a negligible value.
MAX_CHI_SQUARE_RATIO, NEGLIGIBLE_CHI_SQUARE = 0.9, 1e-4
# From tuned constants, a step towards an exact fit divides chi-square by more than this factor.
MIN_TUNED_GAIN = 30
# The single-precision loss below which a formula is examined, for data without rounding.
CANDIDATE_LOSS = 1e-9
MAX_CANDIDATE_LOSS = 1e-3
# The assumed bound on the squared slope by which a formula amplifies the rounding of an input.
MAX_AMPLIFICATION = 100
# A formula of any size that reproduces this many digits is exact.
CONCLUSIVE_DIGITS = 10.5
DIGITS_PER_BIT = 0.30103
OPCODES = {name: getattr(Op, name.upper(), precise.POWER_CODE) for name in OPERATORS}
OPCODES |= {"constant": Op.CONSTANT, "input": Op.INPUT}


class Residuals(NamedTuple):
    """The residual of each row, with what is needed to test it and to refit the constants."""

    values: Floats
    # For each row: the variance that rounding causes, and the largest error that it can cause.
    variances: Floats
    max_errors: Floats
    # Each node's value, and the formula's derivative by it. The shape is (node count, row count).
    node_values: Floats
    derivatives: Floats

    @property
    def chi_square(self) -> float:
        return precise.sum_products(self.values, self.values / self.variances)

    @property
    def is_within_rounding(self) -> bool:
        return bool(np.all(np.abs(self.values) <= MAX_ERROR_RATIO * self.max_errors))


class ExactFit(NamedTuple):
    """An expression whose refitted constants make it exact."""

    expression: Expression
    residuals: Residuals
    # The number of independent constants that were fitted.
    rank: int


class RowSample:
    """A subset of rows in double precision, with their rounding errors."""

    def __init__(self, checker: "ExactnessChecker", rows: RowIndices) -> None:
        self.checker, self.rows = checker, rows
        self.target = checker.data.get_values(checker.data.target, rows)
        rounding_errors = checker.target_precision.compute_errors(self.target)
        self.target_errors = np.maximum(rounding_errors, checker.error_floor)
        # Four standard deviations above the value that rounding gives.
        self.max_chi_square = len(rows) + 4 * math.sqrt(2 * len(rows))
        self.read_input = functools.lru_cache(64)(self._read_input)

    def _read_input(self, index: int) -> tuple[Floats, Floats]:
        data = self.checker.data
        values = data.get_values(data.variables[index], self.rows)
        return values, self.checker.infer_input_precision(index).compute_errors(values)


class Tape:
    """An expression as the arrays that the native kernel reads. Only its constants can change."""

    def __init__(self, expression: Expression) -> None:
        self.expression, nodes = expression, list(expression.walk())
        self.codes = np.array([OPCODES[node.operator] for node in nodes], np.int32)
        self.last_children = np.zeros(len(nodes), np.int32)
        self.input_nodes: dict[int, list[int]] = {}
        ends = list(range(1, len(nodes) + 1))
        for index, node in reversed(list(enumerate(nodes))):
            if node.arguments:
                last = self.last_children[index] = (
                    ends[index + 1] if node.arguments[1:] else index + 1
                )
                ends[index] = ends[last]
            elif node.operator == "input":
                self.input_nodes.setdefault(int(node.value), []).append(index)
        self.constants = np.array([node.value for node in nodes], float)
        exponents = self.last_children[self.codes == precise.POWER_CODE].tolist()
        # The node indices of the constants that can be fitted.
        self.parameters = [
            index for index, node in enumerate(nodes) if node.is_constant and index not in exponents
        ]

    @np.errstate(all="ignore")
    def compute_residuals(self, constants: Floats, sample: RowSample) -> Residuals:
        values = np.repeat(constants[:, None], len(sample.rows), axis=1)
        for index, nodes in self.input_nodes.items():
            values[nodes] = sample.read_input(index)[0]
        derivatives = precise.differentiate_tree(self.codes, self.last_children, values)
        errors = [sample.target_errors] + [
            np.abs(sum(derivatives[nodes])) * sample.read_input(index)[1]
            for index, nodes in self.input_nodes.items()
        ]
        # An error that is uniform within ±e has the variance e² / 3.
        variances = functools.reduce(np.add, map(np.square, errors)) / 3
        max_errors = functools.reduce(np.add, errors)
        return Residuals(sample.target - values[0], variances, max_errors, values, derivatives)

    @np.errstate(all="ignore")
    def fit_constants(
        self, constants: Floats, free_indices: list[int], sample: RowSample, min_gain: float
    ) -> tuple[Floats, Residuals, int]:
        """Run Gauss-Newton on the constants at `free_indices`, and return them with their rank.

        It stops if a step is predicted neither to be exact nor to divide chi-square by `min_gain`.
        """
        residuals, rank = self.compute_residuals(constants, sample), 0
        for _ in range(MAX_ITERATIONS):
            columns = np.vstack((residuals.derivatives[free_indices], residuals.values))
            columns /= np.sqrt(residuals.variances)
            step, rank = precise.solve_least_squares(columns)
            chi_square = residuals.chi_square
            predicted_chi_square = precise.sum_products(*columns[[-1, -1]])
            if not predicted_chi_square <= max(sample.max_chi_square, chi_square / min_gain):
                break
            for length in STEP_LENGTHS:
                trial_constants = constants.copy()
                trial_constants[free_indices] += length * step
                trial = self.compute_residuals(trial_constants, sample)
                trial_chi_square = trial._replace(variances=residuals.variances).chi_square
                if trial_chi_square < chi_square:
                    constants, residuals = trial_constants, trial
                    break
            if not NEGLIGIBLE_CHI_SQUARE < trial_chi_square < MAX_CHI_SQUARE_RATIO * chi_square:
                break
        return constants, residuals, rank

    def build_expression(self, constants: Floats) -> Expression:
        """Return the expression with the values of `constants`, which is indexed by node."""
        values = iter(constants[self.codes == Op.CONSTANT].tolist())
        return self.expression.map_leaves(
            lambda leaf: make_constant(next(values)) if leaf.is_constant else leaf
        )


class ExactnessChecker:
    """Fits formulas to `rows` in double precision. Its decisions are the same on every CPU."""

    def __init__(self, data: Dataset, rows: RowIndices) -> None:
        self.data, self._precision_rows = data, rows[:PRECISION_ROWS]
        target = data.get_values(data.target, rows)
        self.scale = data.deviation if np.ptp(target) else abs(data.mean) or 1.0
        self.error_floor = ERROR_FLOOR * self.scale
        self.target_precision = Precision.from_values(target[:PRECISION_ROWS])
        self.infer_input_precision = functools.cache(self._infer_input_precision)
        self._screening_sample = RowSample(self, rows[:SCREENING_ROWS])
        self._full_sample = RowSample(self, rows)

    def _infer_input_precision(self, index: int) -> Precision:
        precision = Precision.from_values(
            self.data.get_values(self.data.variables[index], self._precision_rows)
        )
        return precision if precision.is_rounded_like(self.target_precision) else FULL_PRECISION

    def estimate_max_loss(self, input_indices: Collection[int]) -> float:
        """Return a bound on the single-precision loss of an exact formula of these inputs."""
        loss = CANDIDATE_LOSS + compute_mean_square(self._full_sample.target_errors / self.scale)
        for values, errors in map(self._screening_sample.read_input, input_indices):
            if width := np.ptp(values):
                loss += MAX_AMPLIFICATION * compute_mean_square(errors / width)
        return min(loss, MAX_CANDIDATE_LOSS)

    def fit_exactly(
        self,
        expression: Expression,
        fixed_indices: Collection[int] = (),
        min_gain: float = MIN_TUNED_GAIN,
    ) -> ExactFit | None:
        """Refit all constants but those at `fixed_indices`. Return None if that is not exact."""
        tape = Tape(expression)
        constants = tape.constants
        free_indices = [index for index in tape.parameters if index not in fixed_indices]
        for sample in (self._screening_sample, self._full_sample):
            constants, residuals, rank = tape.fit_constants(
                constants, free_indices, sample, min_gain
            )
            if not (residuals.is_within_rounding and residuals.chi_square <= sample.max_chi_square):
                return None
        return ExactFit(tape.build_expression(constants), residuals, rank)

    def is_conclusive(self, fit: ExactFit, size: int) -> bool:
        """Return whether `fit`, of `size` nodes, is too simple to be exact by approximation.

        An approximation gains digits with each node and each constant, so the fewer digits the
        data have, the simpler a formula must be.
        """
        values = fit.residuals.values
        mean_square = max(compute_mean_square(values / self.scale), ERROR_FLOOR**2)
        # From the binary exponent, since the platform's logarithm is not reproducible.
        digits = -math.frexp(mean_square)[1] * DIGITS_PER_BIT / 2
        input_count = len(fit.expression.list_inputs())
        if (len(values) - fit.rank) * digits < size:
            return False
        max_size = 4 + 2 * digits + 3 * input_count
        max_rank = min(digits - 1.25, digits / 2 + 1.5) + input_count
        return digits >= CONCLUSIVE_DIGITS or (size <= max_size and fit.rank <= max_rank)

    def is_exact_on(self, expression: Expression, rows: RowIndices) -> bool:
        """Return whether `expression`, with its constants as they are, is exact on `rows`."""
        tape = Tape(expression)
        return all(
            tape.compute_residuals(tape.constants, RowSample(self, chunk)).is_within_rounding
            for chunk in np.array_split(rows, len(rows) // 10_000 + 1)
        )
