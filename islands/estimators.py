"""Symbolic regression as scikit-learn estimators. A fit is an ordinary run."""

import contextlib
import io
import itertools
import signal
import tempfile
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from islands.analysis.derived import formulas
from islands.analysis.run import Run
from islands.config.arguments import convert_integer, convert_mapping, convert_path
from islands.config.experiment import Experiment
from islands.data.reader import convert_label
from islands.data.table import Floats
from islands.errors import InputError
from islands.loading.components import ExperimentComponents
from islands.problems.regression import DEFAULT_FUNCTIONS
from islands.problems.regression.expression import compute_logistic
from islands.problems.regression.selection import MIN_ROWS
from islands.problems.regression.variables import Variable
from islands.runtime.coordinator import Coordinator, run_collective
from islands.runtime.execution import execute_run
from islands.runtime.request import RunRequest
from islands.runtime.transport import Transport
from islands.user_code.overrides import apply_python_overrides

TABLE_FILENAME = "table.npy"


class _SymbolicEstimator(BaseEstimator):
    """The parameters and the search that both estimators share."""

    def __init__(
        self,
        *,
        evaluations: int | None = 100_000,
        time: str | float | None = None,
        max_size: int = 64,
        functions: Sequence[str] = DEFAULT_FUNCTIONS,
        parsimony: float | None = None,
        validation: float = 0.2,
        islands: int | None = None,
        settings: Mapping[str, Any] | None = None,
        out: str | Path | None = None,
        random_state: Any = None,
    ) -> None:
        self.evaluations = evaluations
        self.time = time
        self.max_size = max_size
        self.functions = functions
        self.parsimony = parsimony
        self.validation = validation
        self.islands = islands
        self.settings = settings
        self.out = out
        self.random_state = random_state

    def _fit_formula(self, X: Floats, y: Floats, task: str, target_name: object) -> None:
        """Run the search on `X` (rows, features) and `y` (rows,), and set the fitted attributes."""
        given_names = getattr(self, "feature_names_in_", [""] * X.shape[1])
        feature_names = [name or f"x{index}" for index, name in enumerate(given_names)]
        has_name = isinstance(target_name, str) and target_name
        target_column = convert_label(target_name) if has_name else "y"
        while target_column in feature_names:
            target_column += "_"
        with contextlib.ExitStack() as stack:
            path = self.out or Path(stack.enter_context(tempfile.TemporaryDirectory()), "run")
            try:
                experiment = self._create_experiment(
                    np.column_stack((X, y)), [*feature_names, target_column], task
                )
                run = stack.enter_context(
                    self._run_experiment(experiment, convert_path(path, "out"))
                )
                if run.status.reason.startswith("SIG"):
                    # The run caught the signal in order to checkpoint. Forward it to the caller.
                    signal.raise_signal(signal.Signals[run.status.reason])
                self.formula_ = run.formula()
            except InputError as error:
                raise ValueError(str(error)) from None
            self.front_ = formulas.build_front_table(run)
        self.n_evaluations_ = run.status.evaluations
        self.run_directory_ = run.path if self.out else None
        self._feature_indices = {
            name: feature_names.index(variable.column)
            for name, variable in self.formula_.variables.items()
        }

    def _create_experiment(self, rows: Floats, column_names: list[str], task: str) -> Experiment:
        """Return a regression experiment whose target is the last column of `rows`."""
        if not (self.evaluations or self.time or self.out):
            raise InputError("give a limit: evaluations or time")
        file = io.BytesIO()
        dtype = [(name, float) for name in column_names]
        np.save(file, np.ascontiguousarray(rows).view(dtype)[:, 0])
        problem = {
            "name": "regression",
            "table": TABLE_FILENAME,
            "target": column_names[-1],
            "task": task,
            "test": 0.0,
            "inputs": column_names[:-1],
        }
        parameters = {
            "problem.max_size": self.max_size,
            "problem.parsimony": self.parsimony,
            "problem.validation": self.validation,
            "genome.functions": self.functions,
            "stop.evaluations": self.evaluations,
            "stop.time": self.time,
        }
        settings = {key: value for key, value in parameters.items() if value is not None}
        files = {TABLE_FILENAME: file.getvalue()}
        experiment = Experiment("fit", {"problem": problem}, str(Path.cwd()), files)
        return apply_python_overrides(
            experiment, settings | convert_mapping(self.settings, "settings")
        )

    def _run_experiment(self, experiment: Experiment, path: Path) -> Run:
        seed = int(check_random_state(self.random_state).randint(2**31))
        components: ExperimentComponents | None = None

        def run_root(coordinator: Coordinator) -> str:
            nonlocal components
            island_count = convert_integer(self.islands, "islands")
            run_directory = _reserve_directory(path)
            request = RunRequest(
                experiment=experiment,
                run_directory=run_directory,
                resume_if_exists=True,
                seed=seed,
                island_count=island_count,
                reproducible=True,
            )
            try:
                components = execute_run(request, coordinator).job.plan.components
            finally:
                # This succeeds only if no run was started in the directory.
                with contextlib.suppress(OSError):
                    run_directory.rmdir()
            return str(run_directory)

        # A temporary directory may be local to a host, so without `out` each rank fits alone.
        run = Run(Path(run_collective(run_root, None if self.out else Transport())))
        if components:
            # This avoids parsing the table again.
            run.components = components
        return run

    def _evaluate_formula(self, X: Any) -> Floats:
        check_is_fitted(self)
        X = validate_data(self, _convert_labels(X), reset=False, dtype=float)
        inputs = {name: X[:, index] for name, index in self._feature_indices.items()}
        values, messages = self.formula_.evaluate(inputs, len(X))
        for message in messages:
            warnings.warn(message, stacklevel=3)
        return values


def _reserve_directory(path: Path) -> Path:
    """Create and return the first of `path`, `path`-2, ... that does not exist.

    An estimator can be fitted repeatedly, and its clones concurrently, with one value of `out`.
    """
    for number in itertools.count(1):
        directory = path if number == 1 else Path(f"{path.resolve()}-{number}")
        try:
            directory.parent.mkdir(parents=True, exist_ok=True)
            with contextlib.suppress(FileExistsError):
                directory.mkdir()
                break
        except OSError as error:
            raise InputError(f"cannot create {directory}: {error.strerror}") from None
    return directory


def _convert_labels(X: Any) -> Any:
    """scikit-learn ignores column labels whose type is a subclass of str, such as a StrEnum."""
    labels = getattr(X, "columns", ())
    has_subclass = any(isinstance(label, str) and type(label) is not str for label in labels)
    if has_subclass and hasattr(X, "set_axis"):
        converted = [convert_label(label) if isinstance(label, str) else label for label in labels]
        return X.set_axis(converted, axis=1)
    return X


class SymbolicRegressor(RegressorMixin, _SymbolicEstimator):
    """Finds a formula that predicts a number.

    Args:
        evaluations: The evaluation limit of the search.
        time: Its time limit, in seconds or as text such as "5m". The first limit reached ends it.
        max_size: The maximum node count of a formula, weights included.
        functions: The names of the functions that a formula may use.
        parsimony: The fraction of the loss that a node must save. The default depends on the row
            count.
        validation: The fraction of rows on which the formula is chosen.
        islands: The island count. By default, one per rank.
        settings: Other settings by dotted key, such as {"problem.terms": 4}.
        out: A directory to keep the run in, with -2, -3, ... appended if it exists. If it is
            given, the ranks of an MPI job share the work.
        random_state: Gives the same formula on any machine, unless `time` ends the search.

    Attributes:
        formula_: The recommended formula. Print it, or call `written("latex")`.
        front_: A data frame of the best formula of each size.
        n_evaluations_: The number of evaluations made.
        run_directory_: Where the run is kept, or None without `out`.
    """

    def fit(self, X: Any, y: Any) -> Self:
        """Search for a formula. `X` has the shape (rows, features), and `y` (rows,)."""
        target_name = getattr(y, "name", None)
        X, y = validate_data(
            self, _convert_labels(X), y, dtype=float, y_numeric=True, ensure_min_samples=MIN_ROWS
        )
        self._fit_formula(X, y.astype(float), "regression", target_name)
        return self

    def predict(self, X: Any) -> Floats:
        """Return the value of the formula for each row of `X`."""
        return self._evaluate_formula(X)


class SymbolicClassifier(ClassifierMixin, _SymbolicEstimator):
    """Finds a formula for the log-odds of the second of two classes. See `SymbolicRegressor`."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def fit(self, X: Any, y: Any) -> Self:
        """Search for a formula. `X` has the shape (rows, features), and `y` (rows,)."""
        target_name = getattr(y, "name", None)
        X, y = validate_data(self, _convert_labels(X), y, dtype=float, ensure_min_samples=MIN_ROWS)
        check_classification_targets(y)
        classes, class_indices = np.unique(y, return_inverse=True)
        if len(classes) != 2:
            raise ValueError(
                f"Only binary classification is supported, and y has {len(classes)} class(es)."
            )
        self._fit_formula(X, class_indices.astype(float), "classification", target_name)
        labels = tuple(map(str, classes))
        target = Variable(self.formula_.target.column, labels[1], labels)
        self.classes_, self.formula_ = classes, replace(self.formula_, target=target)
        return self

    def decision_function(self, X: Any) -> Floats:
        """Return the log-odds of `classes_[1]` for each row of `X`."""
        return self._evaluate_formula(X)

    def predict_proba(self, X: Any) -> Floats:
        """Return probabilities of the shape (rows, 2), in the order of `classes_`."""
        return compute_logistic(np.multiply.outer(self._evaluate_formula(X), (-1, 1)))

    def predict(self, X: Any) -> np.ndarray:
        """Return the more probable class for each row of `X`."""
        is_second_class = self._evaluate_formula(X) > 0
        return self.classes_[is_second_class.astype(int)]
