"""The `tree` genome kind: program trees, as in Koza's genetic programming."""

import functools
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

from islands._native.tree.grammar import Grammar
from islands._native.tree.kind import TreeKind
from islands._native.tree.nodes import TreeLimit
from islands.config.experiment import Experiment
from islands.errors import InputError
from islands.genomes import GenomeKind
from islands.genomes.tree.infix import InfixReader, is_lisp
from islands.genomes.tree.nodes import (
    DEFINITION_KEYWORDS,
    NODE_STRUCT,
    decode_genome,
    encode_tree,
    list_definition_types,
)
from islands.genomes.tree.parser import ProgramParser
from islands.genomes.tree.primitives import (
    ALIASES,
    BOOLEAN_OPS,
    PRIMITIVES,
    Primitive,
    resolve_primitives,
)
from islands.genomes.tree.printer import ProgramPrinter
from islands.genomes.tree.program import Program
from islands.genomes.tree.settings import OPERATORS, TreeSettings

# The schemes to which the defaults below apply.
GENETIC_SCHEMES = ("generational", "steady-state")
SELECTION_DEFAULTS = {"population": 500, "tournament": 7}
# As in Koza's flowchart, each child results from exactly one operation. Mutation gets the rest.
OPERATION_RATE_DEFAULTS = {"crossover": 0.8, "reproduction": 0.05}


class Tree(GenomeKind[TreeSettings]):
    """Program trees, with optional automatically defined branches.

    Attributes:
        problem_primitives: Primitives that a problem supplies, by name. Set it in a subclass.
        primitives: The primitives that the settings select, by name.
        infix_reader: Reads genome texts that are not Lisp. A problem may replace it.
        is_boolean: Whether all primitives are Boolean functions.
    """

    name = "tree"
    settings_type = TreeSettings
    operators = OPERATORS
    reads_files = True
    problem_primitives: ClassVar[Mapping[str, Primitive]] = {}
    native: TreeKind

    def __init__(self, section: Mapping[str, Any], experiment: Experiment | None = None) -> None:
        super().__init__(section)
        settings = self.settings
        self.primitives, self.user_functions = resolve_primitives(
            settings, self.problem_primitives, experiment or Experiment.from_sections({})
        )
        self.printer = ProgramPrinter(self.primitives, settings.inputs)
        self.parser = ProgramParser(self.primitives, settings)
        self.infix_reader = InfixReader(self.primitives, settings.inputs)
        self.is_boolean = {primitive.op for primitive in self.primitives.values()} <= BOOLEAN_OPS
        self._evolves_architecture = settings.evolves_architecture
        template = encode_tree(settings.build_template())
        self.native = TreeKind(settings, self._build_grammar(), template, self.is_boolean)

    def _build_grammar(self) -> Grammar:
        functions = terminals = b""
        for op, arity, index in self.primitives.values():
            if arity:
                functions += NODE_STRUCT.pack(op, arity, 1, index)
            else:
                terminals += NODE_STRUCT.pack(op, arity, 1, index)
        if not (terminals or self.settings.inputs or self.settings.constants):
            raise InputError("[genome] needs a terminal: set genome.inputs or genome.constants")
        return Grammar(self.settings, functions, terminals)

    def format_genome(self, genome: bytes) -> str:
        return self.printer.format_program(decode_genome(genome))

    def parse_genome(self, text: str) -> bytes:
        """Parse Lisp forms, as `format_genome` prints them, or one infix expression."""
        try:
            return encode_tree(self.parser.parse_lisp(text))
        except InputError:
            if is_lisp(
                text, {*self.primitives, *PRIMITIVES, *ALIASES, *DEFINITION_KEYWORDS.values()}
            ):
                raise
        try:
            return encode_tree(self.parser.build_program([self.infix_reader.read_form(text)]))
        except RecursionError:
            raise InputError(f"a program can have at most {TreeLimit.MAX_DEPTH:d} levels") from None

    @functools.cached_property
    def callables(self) -> list[Callable[..., float]]:
        """The user's functions by primitive index, or [] if there are none. This loads their code.

        The problem's own primitives come first. They are native, so their entries are placeholders.
        """
        functions = [user_function.function for user_function in self.user_functions.values()]
        return [float] * len(self.problem_primitives) + functions if functions else []

    def create_phenotype(self, genome: bytes) -> Program:
        return Program(self.settings, self.callables, genome, self.printer)

    def get_preferred_scheme(self) -> str:
        return "generational"

    def get_search_defaults(
        self, scheme: str, user_settings: Mapping[str, Any]
    ) -> Mapping[str, Any]:
        if scheme not in GENETIC_SCHEMES:
            return {}
        has_user_rates = user_settings.keys() & {"crossover", "mutation", "reproduction"}
        return SELECTION_DEFAULTS | ({} if has_user_rates else OPERATION_RATE_DEFAULTS)

    def get_traits(self, genome: bytes) -> Mapping[str, str]:
        """Return the number of definitions of each type that `genome.evolve` names."""
        if not self._evolves_architecture:
            return {}
        counts = Counter(f"{op.name.lower()}s" for op in list_definition_types(genome))
        return {part: str(counts[part]) for part in self.settings.evolve if part != "arguments"}
