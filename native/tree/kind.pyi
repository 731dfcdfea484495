from islands._native.core.kind import Kind
from islands._native.tree.grammar import Grammar
from islands.genomes.tree.settings import TreeSettings

class TreeKind(Kind):
    grammar: Grammar
    def __init__(
        self, settings: TreeSettings, grammar: Grammar, template: bytes, is_boolean: bool
    ) -> None: ...
