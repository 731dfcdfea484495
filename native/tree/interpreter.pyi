from collections.abc import Callable

from islands.genomes.tree.settings import TreeSettings

class TreeInterpreter:
    callables: list[Callable[..., float]]
    def __init__(
        self, settings: TreeSettings, callables: list[Callable[..., float]] | None = None
    ) -> None: ...
