from islands._native.selection.methods import Selection

class LexicaseSelection(Selection):
    def __init__(self, size: int, case_count: int, epsilon: float | None) -> None: ...
