"""Symbolic regression: find a formula that predicts one column of a table from the others."""

import functools
import logging
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import msgspec

from islands._native.core.evaluator import Evaluator
from islands._native.regression.limits import FormulaLimit
from islands.config.experiment import Experiment
from islands.data.options import DecimalMark
from islands.data.table import format_count
from islands.errors import InputError, build_unknown_name_error
from islands.genomes.tree import Tree
from islands.genomes.tree.primitives import PRIMITIVES, normalize_primitive_name
from islands.problems import Problem
from islands.problems.regression.dataset import Dataset, load_dataset, read_input_table
from islands.problems.regression.expression import OPERATORS
from islands.problems.regression.formula import Formula, Prediction
from islands.problems.regression.genome_conversion import FormulaReader, convert_genome
from islands.problems.regression.modeler import Modeler
from islands.problems.regression.result import FitResult
from islands.problems.regression.settings import RegressionSettings

if TYPE_CHECKING:
    from islands.problems.regression.migrated import MigratedModeler

DEFAULT_FUNCTIONS = ("+", "-", "*", "/", "square", "sqrt", "exp", "log", "sin", "cos", "tanh")
# Before its terms are pruned, a child may exceed `problem.max_size` by this many nodes.
SIZE_MARGIN = FormulaLimit.MAX_GENOME_NODES - FormulaLimit.MAX_FORMULA_SIZE


class Regression(Problem[RegressionSettings]):
    """The problem behind `islands fit`.

    For a stored run, it reads the table only to compute results that the archive lacks.
    """

    version = 2
    settings_type = RegressionSettings
    supported_kinds = ("tree",)
    work_unit = "node-rows"
    derived_settings = ("genome.inputs",)
    simplification_evaluations = 30_000
    uses_kind_search_defaults = False
    kind: Tree

    def __init__(self, section: Mapping[str, Any], experiment: Experiment) -> None:
        super().__init__(section, experiment)
        if self._is_version_1:
            # A resume inherits this setting, so that it holds out no row that version 1 fitted.
            self.settings = msgspec.structs.replace(self.settings, split_version=1)
        genome_section = experiment.get_section("genome")
        inputs = genome_section["inputs"] if experiment.stored else self._list_input_names()
        max_nodes = self.settings.max_size + SIZE_MARGIN
        _check_functions(genome_section)
        self.choose_kind(
            functions=DEFAULT_FUNCTIONS, inputs=inputs, max_nodes=max_nodes, max_depth=20
        )
        if self.kind.settings.max_nodes > FormulaLimit.MAX_GENOME_NODES:
            raise InputError(
                f"genome.max_nodes can be at most {FormulaLimit.MAX_GENOME_NODES:d} in a formula"
            )
        self.kind.infix_reader = FormulaReader(self.kind.primitives, inputs, self.settings.terms)
        if not experiment.stored:
            self._check_inputs()

    @functools.cached_property
    def data(self) -> Dataset:
        """The table, as the current version reads and splits it."""
        return load_dataset(self.experiment, self.settings)

    @property
    def _is_version_1(self) -> bool:
        return bool(self.experiment.stored and self.experiment.stored.versions["problem"] == 1)

    @functools.cached_property
    def _modeler(self) -> "Modeler | MigratedModeler":
        if self._is_version_1:
            from islands.problems.regression.migrated import MigratedModeler

            table_data = self.experiment.read_file(self.settings.table)
            return MigratedModeler(table_data, self.experiment.get_section("problem"))
        self._check_inputs()
        return Modeler(self.data, self.settings, self.kind)

    def _list_input_names(self) -> list[str]:
        return [scaled_input.name for scaled_input in self.data.inputs]

    def _check_inputs(self) -> None:
        names = self._list_input_names()
        if list(self.kind.settings.inputs) != names:
            raise InputError(
                f"the inputs in {self.settings.table} are {', '.join(names)}, and not those of "
                "genome.inputs. Choose columns with problem.ignore. If the table has changed "
                "since the run began, add --rescore."
            )

    def get_preferred_scheme(self) -> str:
        return "front"

    def convert_genome(self, genome: bytes, previous: Problem[Any]) -> bytes:
        assert isinstance(previous.kind, Tree)
        return convert_genome(genome, previous.kind, self.kind)

    def run_startup_checks(self) -> None:
        for note in () if self._is_version_1 else self.data.notes:
            logging.getLogger("islands").warning("%s: %s", self.settings.table, note)

    def create_evaluator(self) -> Evaluator:
        return self._modeler.create_evaluator(self.needs_case_errors)

    def build_artifacts(self, best_genome: bytes, genomes: Sequence[bytes]) -> dict[str, Any]:
        result = self._build_result(best_genome, genomes)
        return {"fit": msgspec.to_builtins(result, str_keys=True)}

    def load_result(self, best_genome: bytes, genomes: Iterable[bytes] = ()) -> FitResult:
        """Return the stored result if it recommends `best_genome`, and otherwise compute one.

        Args:
            best_genome: The genome of the recommended formula.
            genomes: The candidates for the front. They are consumed only if a result is computed.

        Raises:
            InputError: `best_genome` is not provably finite within the input bounds.
        """
        stored = self.experiment.stored
        if stored and "fit" in stored.artifacts and not self._is_version_1:
            result = FitResult.decode(stored.artifacts["fit"])
            if result.front[result.recommended].genome == best_genome.hex():
                return result
        return self._build_result(best_genome, genomes)

    def _build_result(self, best_genome: bytes, genomes: Iterable[bytes]) -> FitResult:
        if result := self._modeler.build_result(best_genome, genomes):
            return result
        raise InputError("the genome is not a formula that is safe on the table's range")

    def predict_file(
        self, formula: Formula, data: bytes, name: str, decimal: DecimalMark
    ) -> Prediction:
        """Apply one of this fit's formulas to each row of the table file whose bytes are `data`."""
        decimal = decimal or self.settings.decimal
        if self._is_version_1:
            from islands.problems.regression import migrated

            return migrated.predict_file(formula, data, name, decimal)
        names = [variable.column for variable in formula.variables.values()]
        return formula.apply(read_input_table(data, name, self.settings, decimal, names))

    def evaluate_held_out(self, genome: bytes) -> float | None:
        result = self._modeler.build_result(genome, ())
        return result.held_out if result else None

    def passes_held_out(self, genome: bytes, held_out: float | None) -> bool:
        return self._modeler.is_exact_on_all_rows(genome)

    def get_summary_fields(self, genome: bytes) -> dict[str, str]:
        result = self.load_result(genome)
        fields = {
            "rows": "{:,} training, {:,} validation, {:,} test".format(*result.row_counts),
            "formula": str(result.formula),
            "size": format_count(result.formula.size, "node"),
        }
        if result.held_out is not None:
            metric = "accuracy" if result.formula.target.labels else "R²"
            fields["held out"] = f"{result.held_out:.6g} ({metric} on the test rows)"
        return fields


def _check_functions(genome_section: Mapping[str, Any]) -> None:
    """Raise InputError if the section names a primitive that formulas do not support."""
    supported = [
        name for name, primitive in PRIMITIVES.items() if primitive.op.name.lower() in OPERATORS
    ]
    for key in ("functions", "actions"):
        entries = genome_section.get(key)
        for name in map(str, entries) if isinstance(entries, list | tuple) else ():
            if normalize_primitive_name(name) not in supported:
                raise build_unknown_name_error(
                    "function", name, supported, f"a formula's genome.{key}"
                )
