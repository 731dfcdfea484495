from collections.abc import Callable
from typing import Any

from numpy.typing import ArrayLike

from islands._native.tree.interpreter import TreeInterpreter
from islands.genomes.tree.settings import TreeSettings

class ProgramRunner(TreeInterpreter):
    genome: bytes
    def __init__(
        self, settings: TreeSettings, callables: list[Callable[..., float]], genome: bytes
    ) -> None: ...
    def __call__(
        self,
        *inputs: ArrayLike,
        sequence: ArrayLike | None = None,
        world: object = None,
        remember: bool = False,
    ) -> Any: ...
    def reset(self) -> None: ...
