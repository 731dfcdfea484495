from collections.abc import Sequence
from enum import IntEnum

MAX_MAGNITUDE: float
POINT_BYTES: int
TAG_COUNT: int
STACK_CODE_COUNT: int
NAME_SYMBOL_COUNT: int

class Stack(IntEnum):
    INTEGER = 0
    FLOAT = 1
    BOOLEAN = 2
    NAME = 3
    CODE = 4
    EXEC = 5
    ZIP = 6

# Only the members that Python code refers to by attribute.
class Operation(IntEnum):
    INTEGER_VALUE = ...
    NAME_VALUE = ...
    LIST = ...
    INPUT = ...
    CONSTANT = ...
    CONVERT = ...
    TAG = ...
    UNTAG = ...
    TAGGED = ...

def encode_point(operation: int, low: int = 0, high: int = 0) -> int: ...
def encode_number(stack: int, number: float) -> int: ...
def encode_list(size: int, length: int) -> int: ...
def decode_point(point: int) -> tuple[int | None, int | float]: ...

class Language:
    max_size: int
    subtree_size: int
    max_steps: int
    def __init__(
        self,
        atoms: Sequence[int],
        integer_range: tuple[int, int],
        float_range: tuple[float, float],
        max_size: int,
        subtree_size: int,
        max_steps: int,
    ) -> None: ...
