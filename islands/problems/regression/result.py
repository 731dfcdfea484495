"""The result of a fit, as an archive stores it. Reading it does not require the table."""

from typing import Any

import msgspec

from islands.problems.regression.formula import Formula
from islands.schema import StoredStruct


class FrontPoint(StoredStruct):
    """One formula on the Pareto front of accuracy against size."""

    # The size during the search. The final formula is usually smaller.
    size: int
    # The explained fraction of the variance or deviance, with weights fitted to the training rows.
    training: float
    validation: float
    # In hexadecimal.
    genome: str
    formula: Formula


class FitResult(StoredStruct):
    """The front and the recommended formula, which is that of the run's best individual."""

    # Sorted by size. Each point is the recommended one, or fits better than all smaller points.
    front: list[FrontPoint]
    # The index of the recommended formula in `front`.
    recommended: int
    # Its R² or accuracy on the test rows. None if there are too few.
    held_out: float | None
    # The numbers of training, validation and test rows.
    row_counts: tuple[int, int, int]
    # Warnings about what was skipped or assumed in the table.
    notes: list[str]
    # (measured, predicted) for a sample of rows. Empty in a classification.
    training_sample: list[tuple[float, float]]
    test_sample: list[tuple[float, float]]

    @classmethod
    def decode(cls, stored: dict[str, Any]) -> "FitResult":
        """Convert the JSON-compatible value that an archive stores."""
        return msgspec.json.decode(msgspec.json.encode(stored), type=cls)

    @property
    def formula(self) -> Formula:
        """The recommended formula."""
        return self.front[self.recommended].formula
