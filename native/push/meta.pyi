from islands._native.push.variation import NativePushKind
from islands._native.schemes.genetic import GenerationalLoop

def decode_variation_programs(
    algorithm_state: bytes, count: int, max_size: int
) -> list[tuple[float, bytes]]: ...

class MetaGenerational(GenerationalLoop):
    def create_variation_programs(
        self, program_kind: NativePushKind, count: int, turnover: float
    ) -> None: ...
