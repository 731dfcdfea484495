from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

class CaseColumns:
    row_count: int
    def __init__(
        self, columns: Iterable[NDArray[np.float64]], column_count: int, row_count: int
    ) -> None: ...
