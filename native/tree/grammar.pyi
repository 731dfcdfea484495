from islands.genomes.tree.settings import TreeSettings

class Grammar:
    input_count: int
    max_nodes: int
    max_depth: int
    def __init__(self, settings: TreeSettings, functions: bytes, terminals: bytes) -> None: ...
