from collections.abc import Callable
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from islands._native.core.evaluator import Evaluator
from islands.genomes.tree.settings import TreeSettings

TRANSITIONS_PER_POSE: int

class Action(IntEnum):
    LEFT = ...
    RIGHT = ...
    MOVE = ...

class AntEvaluator(Evaluator):
    def __init__(
        self,
        settings: TreeSettings,
        callables: list[Callable[..., float]],
        can_compile: bool,
        transitions: NDArray[np.uint32],
        start: NDArray[np.uint32],
        max_moves: int,
        pellet_count: int,
        needs_case_errors: bool,
    ) -> None: ...
    def record_poses(self, genome: bytes) -> NDArray[np.uint32]: ...
