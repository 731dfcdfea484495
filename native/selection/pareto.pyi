import numpy as np
from numpy.typing import ArrayLike, NDArray

def compute_pareto_fitness(costs: ArrayLike) -> NDArray[np.float64]: ...
