import numpy as np
from numpy.typing import NDArray

from islands._native.regression.columns import CaseColumns

class Fitter:
    def __init__(
        self,
        loops: object,
        cases: CaseColumns,
        input_bounds: NDArray[np.float64],
        is_classification: bool,
        max_terms: int,
        max_size: int,
        parsimony: float,
    ) -> None: ...
