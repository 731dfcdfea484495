"""The phenotype of a tree genome."""

from collections.abc import Callable
from typing import Any

from islands._native.tree.program import ProgramRunner
from islands.genomes.tree.nodes import NODE_STRUCT, Node, decode_genome
from islands.genomes.tree.printer import ProgramPrinter
from islands.genomes.tree.settings import TreeSettings


class Program(ProgramRunner):
    """A program that is called with a number or an array for each input: see `__call__`.

    `len` returns its node count, and `str` its Lisp text. It can be pickled.
    """

    def __init__(
        self,
        settings: TreeSettings,
        callables: list[Callable[..., float]],
        genome: bytes,
        printer: ProgramPrinter,
    ) -> None:
        super().__init__(settings, callables, genome)
        self._settings, self._printer = settings, printer

    @property
    def tree(self) -> Node:
        """The PROGRAM node, whose children are the result branch and then the definitions."""
        return decode_genome(self.genome)

    def __len__(self) -> int:
        return len(self.genome) // NODE_STRUCT.size - 1

    def __str__(self) -> str:
        return self._printer.format_program(self.tree)

    def __repr__(self) -> str:
        return f"<Program {' '.join(str(self).split()):.200}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return Program, (self._settings, self.callables, self.genome, self._printer)
