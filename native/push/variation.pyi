from islands._native.core.kind import Kind
from islands._native.push.code import Language

OPERATORS: tuple[str, ...]

class NativePushKind(Kind):
    language: Language
    def __init__(
        self,
        language: Language,
        variation_method: str,
        initial_size: int,
        conjugation_probability: float,
        keeps_clones: bool,
    ) -> None: ...
