from typing import Any

from islands._native.push.code import Language

MAX_INPUTS: int

class PushInterpreter:
    language: Language
    step_count: int
    def __init__(self, language: Language, max_program_size: int = 0) -> None: ...
    def call_program(
        self,
        program: bytes,
        inputs: tuple[object, ...],
        input_stacks: bytes,
        seed: int,
        output_stack: int,
    ) -> bool | int | float | None: ...
    def call_on_zippers(
        self, program: bytes, lower: bytes | None, upper: bytes, seed: int
    ) -> None: ...
    def get_stack_items(self, stack: int) -> list[Any]: ...
