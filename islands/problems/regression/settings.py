"""The `[problem]` section of regression."""

from typing import Annotated, Literal

from msgspec import Meta

from islands._native.regression.limits import FormulaLimit
from islands.data.options import ReadOptions

SplitFraction = Annotated[float, Meta(ge=0, le=0.8)]


class RegressionSettings(ReadOptions, frozen=True):
    """The table, its split, and the limits of formulas."""

    table: Annotated[str, Meta(description="The data: delimited text, .xlsx or .npy.")]
    target: Annotated[str, Meta(description="The column to predict.")]
    ignore: Annotated[tuple[str, ...], Meta(description="Columns to exclude from the inputs.")] = ()
    inputs: Annotated[
        tuple[str, ...],
        Meta(description="The input columns. Default: all but row names and remarks."),
    ] = ()
    task: Annotated[
        Literal["regression", "classification"] | None,
        Meta(description="Default: classification if the target has two values."),
    ] = None
    validation: Annotated[
        SplitFraction,
        Meta(description="The fraction of distinct inputs used to select the formula."),
    ] = 0.2
    test: Annotated[SplitFraction, Meta(description="The fraction held out for testing.")] = 0.2
    split: Annotated[int, Meta(ge=0, lt=2**32, description="The seed of the split.")] = 0
    split_version: Annotated[
        Literal[1, 2],
        Meta(description="1 holds out only test rows of release 0.2.0. Resuming its fits sets it."),
    ] = 2
    search_rows: Annotated[
        int, Meta(ge=16, description="The most training rows, and validation rows, to search on.")
    ] = 10_000
    max_size: Annotated[
        int,
        Meta(
            ge=5,
            le=int(FormulaLimit.MAX_FORMULA_SIZE),
            description="The most nodes in a formula, including its weights.",
        ),
    ] = 64
    terms: Annotated[
        int,
        Meta(
            ge=1,
            le=int(FormulaLimit.MAX_TERMS),
            description="The most weighted terms in a formula. 1 gives linear scaling.",
        ),
    ] = 16
    tuning: Annotated[
        int, Meta(ge=0, le=100, description="Steps of Levenberg-Marquardt on a child's constants.")
    ] = 3
    parsimony: Annotated[
        Annotated[float, Meta(ge=0, le=0.5)] | None,
        Meta(description="The fraction of the loss that a node must save. Default: by row count."),
    ] = None
    margin: Annotated[
        float,
        Meta(
            ge=0,
            le=100,
            description="Formulas stay finite this fraction of each input's range beyond the data.",
        ),
    ] = 0.1

    def __post_init__(self) -> None:
        if self.validation + self.test > 0.9:
            raise ValueError("validation and test must leave a tenth of the rows for training")
