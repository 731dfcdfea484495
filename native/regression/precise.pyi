import numpy as np
from numpy.typing import NDArray

POWER_CODE: int

def differentiate_tree(
    codes: NDArray[np.int32], last_children: NDArray[np.int32], values: NDArray[np.float64]
) -> NDArray[np.float64]: ...
def sum_products(a: NDArray[np.float64], b: NDArray[np.float64]) -> float: ...
def solve_least_squares(columns: NDArray[np.float64]) -> tuple[NDArray[np.float64], int]: ...
