"""Migrates a fit of problem version 1 (release 0.2.0) to the stored form of a fitted model.

Such an archive holds genomes and the table, but no model: weights and constants were recomputed
on every use. This package freezes that computation, from the table's bytes on. It imports nothing
from the current reader or search, and must not change when they do.
"""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from islands.archive.migrations.fit_v1.dataset import Dataset
from islands.archive.migrations.fit_v1.finishing import refit_model
from islands.archive.migrations.fit_v1.fitter import MIN_LOSS, Fit, Fitter
from islands.archive.migrations.fit_v1.reader import read_table
from islands.archive.migrations.fit_v1.table import Floats, RowIndices
from islands.archive.migrations.fit_v1.trees import Tree, decode_genome, evaluate_tree

MAX_SAMPLE_ROWS = 1000


class FitMigration:
    """Recomputes what version 1 derived from a table and a genome.

    Args:
        table_data: The bytes of the table file.
        settings: The stored `[problem]` section, which omits the keys that are None.
    """

    def __init__(self, table_data: bytes, settings: Mapping[str, Any]) -> None:
        settings = {"decimal": None, "task": None, "parsimony": None, **settings}
        table = read_table(table_data, settings["table"], settings["decimal"])
        self.data = data = Dataset(table, settings)
        training, validation = (rows[: settings["search_rows"]] for rows in data.split[:2])
        validation = validation if len(validation) else training
        self.training, self.validation = Fitter(data, training), Fitter(data, validation)
        self.final_fitter = Fitter(data, np.union1d(training, validation))

    @np.errstate(all="ignore")
    def score_genome(self, genome: bytes) -> tuple[float, bool]:
        """Return the genome's reported score, and whether version 1 counted it as solved."""
        fit = _fit_genome(genome, self.training)
        if fit.loss == math.inf or fit.size > self.data.settings["max_size"]:
            return -math.inf, False
        loss = self.validation.validate_fit(fit, self.training)
        return 1 - self.training.compute_cost(fit, loss), max(fit.loss, loss) < MIN_LOSS

    @np.errstate(all="ignore")
    def build_result(self, best_genome: bytes, genomes: Iterable[bytes]) -> dict[str, Any] | None:
        """Return the stored form of `FitResult`, or None if `best_genome` is unsafe."""
        if _fit_genome(best_genome, self.final_fitter).loss == math.inf:
            return None
        candidates = []
        for genome in {best_genome, *genomes}:
            if (fit := _fit_genome(genome, self.training)).loss < math.inf:
                validation_loss = self.validation.validate_fit(fit, self.training)
                candidates.append((fit.size, fit.loss, validation_loss, genome))
        front: list[dict[str, Any]] = []
        best_loss = math.inf
        for size, loss, validation_loss, genome in sorted(candidates):
            if genome == best_genome and front and front[-1]["size"] == size:
                front.pop()
            if loss < best_loss or genome == best_genome:
                best_loss = min(best_loss, loss)
                scores = {"size": size, "training": 1 - loss, "validation": 1 - validation_loss}
                front.append(scores | {"genome": genome.hex()})
        for point in front:
            point["formula"] = self._build_formula(bytes.fromhex(point["genome"]))
        recommended = [point["genome"] for point in front].index(best_genome.hex())
        tree, (training, _, test) = front[recommended]["formula"]["expression"], self.data.split
        return {
            "front": front,
            "recommended": recommended,
            "held_out": self._measure_score(tree, test),
            "row_counts": [len(rows) for rows in self.data.split],
            "notes": self.data.notes,
            "training_sample": self._sample_predictions(tree, training),
            "test_sample": self._sample_predictions(tree, test),
        }

    def list_fitted_inputs(self) -> dict[str, Floats]:
        """Return the values of each numeric input in the training and validation rows."""
        data = self.data
        return {
            variable.column: data.get_values(variable, data.fitted_rows)
            for variable in data.variables
            if not variable.labels
        }

    def _build_formula(self, genome: bytes) -> dict[str, Any]:
        data = self.data
        tree = refit_model(_fit_genome(genome, self.final_fitter), self.final_fitter, data)
        indices = sorted({node.value for node in tree.iter_nodes() if node.operator == "input"})
        return {
            "expression": tree,
            "variables": {str(index): data.variables[index]._asdict() for index in indices},
            "box": {str(index): data.input_bounds[index] for index in indices},
            "target": data.target._asdict(),
        }

    def _predict_rows(self, tree: Tree, rows: RowIndices) -> Floats:
        data = self.data
        values = data.evaluate_expression(tree, rows).copy()
        undefined = rows[is_undefined := ~np.isfinite(values)]

        def clip_input(index: int) -> Floats:
            return data.get_values(data.variables[index], undefined).clip(*data.input_bounds[index])

        values[is_undefined] = evaluate_tree(tree, clip_input, len(undefined), float)
        return values

    def _measure_score(self, tree: Tree, rows: RowIndices) -> float | None:
        data = self.data
        target, values = data.standardize_target(rows), self._predict_rows(tree, rows)
        if not len(rows) or not (data.is_classification or np.ptp(target)):
            return None
        if data.is_classification:
            return float(np.mean((values > 0) == target))
        errors = (values - data.mean) / data.deviation - target
        return float(1 - np.mean(np.square(errors)) / np.var(target))

    def _sample_predictions(self, tree: Tree, rows: RowIndices) -> list[list[float]]:
        rows = rows[: 0 if self.data.is_classification else MAX_SAMPLE_ROWS]
        measured = self.data.get_values(self.data.target, rows)
        return np.column_stack((measured, self._predict_rows(tree, rows))).tolist()


def _fit_genome(genome: bytes, fitter: Fitter) -> Fit:
    return fitter.fit_terms(fitter.split_terms(decode_genome(genome)))
