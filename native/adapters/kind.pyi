from collections.abc import Callable

from islands._native.core.kind import Kind

HEADER_SIZE: int

def add_header(data: bytes) -> bytes: ...

class KindAdapter(Kind):
    def __init__(
        self,
        max_value_bytes: int,
        create: Callable[[int], bytes],
        mutate: Callable[[bytes, int, float], bytes],
        cross: Callable[[bytes, bytes, int], tuple[bytes, bytes]],
        compare: Callable[[bytes, bytes], float],
    ) -> None: ...
