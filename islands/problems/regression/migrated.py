"""Presents a fit of problem version 1 through the interface of `Modeler`."""

from collections.abc import Iterable, Mapping
from typing import Any

from islands._native.core.evaluator import Evaluator
from islands._native.core.kind import Kind
from islands.archive.migrations.fit_v1 import FitMigration
from islands.archive.migrations.fit_v1.reader import read_table
from islands.individual import Individual
from islands.problems.regression.formula import Formula, Prediction
from islands.problems.regression.result import FitResult


class MigratedEvaluator(Evaluator):
    """Scores single genomes as version 1 did. It cannot drive a search."""

    def __init__(self, migration: FitMigration) -> None:
        self.migration = migration

    def evaluate(
        self, kind: Kind, genome: bytes, should_cancel: object = None, companions: object = ()
    ) -> Individual:
        reported_score, is_solved = self.migration.score_genome(genome)
        return Individual(
            0, reported_score, reported_score, is_solved, genome, record=b"", errors=b"", trace=b""
        )


class MigratedModeler:
    """The counterpart of `Modeler` for a stored fit. `settings` is its `[problem]` section."""

    def __init__(self, table_data: bytes, settings: Mapping[str, Any]) -> None:
        self.migration = FitMigration(table_data, settings)

    def create_evaluator(self, keeps_errors: bool = False) -> Evaluator:
        return MigratedEvaluator(self.migration)

    def build_result(self, best_genome: bytes, genomes: Iterable[bytes]) -> FitResult | None:
        stored = self.migration.build_result(best_genome, genomes)
        return FitResult.decode(stored) if stored else None

    def is_exact_on_all_rows(self, genome: bytes) -> bool:
        """Return True, since version 1 counted a fit as solved without this check."""
        return True


def predict_file(formula: Formula, data: bytes, name: str, decimal: str | None) -> Prediction:
    """Apply `formula` to a file, read as version 1 did so that names, labels and units match."""
    table = read_table(data, name, decimal)
    inputs = {
        index: table.read_variable(variable.column, variable.label, variable.labels)
        for index, variable in formula.variables.items()
    }
    return formula.apply_inputs(inputs, len(table), table.notes)
