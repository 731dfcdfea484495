"""A Push program that Python can call."""

from dataclasses import dataclass
from typing import Any

from islands._native.push.code import POINT_BYTES, Stack
from islands._native.push.interpreter import PushInterpreter
from islands.genomes.push.instructions import LITERAL_STACKS, ZIP
from islands.genomes.push.text import format_single_line

Value = bool | int | float


@dataclass(frozen=True)
class Stacks:
    """The stacks at the end of a run, each with its top item last. Code and names are text."""

    integer: list[int]
    float: list[float]
    boolean: list[bool]
    name: list[str]
    code: list[str]
    # Empty unless a limit ended the run.
    exec: list[str]
    # Each zipper's tree, and the depth-first index of its location.
    zip: list[tuple[str, int]]


class Program:
    """The phenotype of a Push genome. `len` gives its size in points, and `repr` its text.

    Attributes:
        code: The genome.
    """

    def __init__(
        self, code: bytes, interpreter: PushInterpreter, input_stacks: bytes, output_stack: Stack
    ) -> None:
        self.code = code
        self._interpreter = interpreter
        self._input_stacks = input_stacks
        self._output_stack = output_stack

    def __call__(self, *inputs: Value, seed: int = 0) -> Value | None:
        """Run the program, and return the top of the output stack, or None if that is empty.

        Args:
            *inputs: The values of IN1, IN2 and so on. They also start on their stacks.
            seed: The seed for the RAND instructions.

        Raises:
            TypeError: An input is not a number, or their count differs from that of the types in
                genome.inputs.
            ValueError: An input is NaN, or does not convert exactly to its declared type.
        """
        return self._interpreter.call_program(
            self.code, inputs, self._input_stacks, seed, self._output_stack
        )

    def run(self, *inputs: Value, seed: int = 0) -> Stacks:
        """Run the program as a call does, and return all stacks."""
        self(*inputs, seed=seed)
        return self._read_stacks()

    def construct(self, first: "Program", second: "Program | None" = None, seed: int = 0) -> Stacks:
        """Run the program on zippers of `first` and, on top, `second`. Return all stacks."""
        lower, upper = (None, first.code) if second is None else (first.code, second.code)
        self._interpreter.call_on_zippers(self.code, lower, upper, seed)
        return self._read_stacks()

    def __len__(self) -> int:
        return len(self.code) // POINT_BYTES

    def __repr__(self) -> str:
        return format_single_line(self.code)

    def _read_stacks(self) -> Stacks:
        return Stacks(
            *(
                [_convert_item(stack, item) for item in self._interpreter.get_stack_items(stack)]
                for stack in Stack
            )
        )


def _convert_item(stack: Stack, item: Any) -> Any:
    if stack in LITERAL_STACKS:
        return item
    return (format_single_line(item[0]), item[1]) if stack == ZIP else format_single_line(item)
