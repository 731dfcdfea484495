from islands._native.core.kind import Kind

OPERATORS: tuple[str, ...]

class NativeCritterKind(Kind):
    def __init__(
        self,
        program_count: int,
        instruction_count: int,
        initial_lengths: tuple[int, int],
        max_length: int,
        conjugation_probability: float,
    ) -> None: ...
