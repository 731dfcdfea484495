"""The `[genome]` section of the tree kind."""

from typing import Annotated

from msgspec import Meta

from islands._native.tree.nodes import Op, TreeLimit
from islands._native.tree.operators import Operator
from islands.config.settings import Probability, Settings
from islands.errors import build_unknown_name_error
from islands.genomes.tree.nodes import DEFINITION_SYNTAX, Node, make_definition, parse_store

# The names of the operators, which are also the keys of their weights.
OPERATORS = tuple(operator.name.lower() for operator in Operator)
# For each architecture-altering operator, the entry of `evolve` that enables it. For example,
# "loops" enables "loop_addition" and "loop_deletion".
ALTERED_PARTS = {
    name: name.partition("_")[0] + "s" for name in OPERATORS[Operator.SUBROUTINE_DUPLICATION :]
}

Weight = Annotated[float, Meta(ge=0, le=1e9)]
Depth = Annotated[int, Meta(ge=1, le=int(TreeLimit.MAX_DEPTH))]
Constant = Annotated[float, Meta(ge=-1e30, le=1e30)]
Arity = Annotated[int, Meta(ge=0, le=int(TreeLimit.MAX_ARITY))]
Arities = Annotated[tuple[Arity, ...], Meta(max_length=int(TreeLimit.SLOTS_PER_TYPE))]
AlterationWeight = Annotated[
    Weight | None,
    Meta(description="Weight among mutations. Default: 1 if `evolve` names its part, else 0."),
]


class TreeSettings(Settings, frozen=True):
    """The primitives, limits, initial architecture and operator weights of programs."""

    functions: Annotated[
        tuple[str, ...],
        Meta(description="The primitives: built-in names, or 'file.py:function'."),
    ] = ("+", "-", "*", "/")
    actions: Annotated[
        tuple[str, ...],
        Meta(description="Your functions that read or change the world, their first argument."),
    ] = ()
    inputs: Annotated[tuple[str, ...], Meta(description="The names of a program's inputs.")] = (
        "x",
    )
    constants: Annotated[
        tuple[Constant, ...],
        Meta(description="The range of random constants, such as [-5, 5], or [] for none."),
    ] = (-1.0, 1.0)
    whole_constants: Annotated[bool, Meta(description="Constants are integers.")] = False
    constant_share: Annotated[
        Annotated[float, Meta(gt=0, le=1)] | None,
        Meta(description="The fraction of constants among new terminals. Default: as one input."),
    ] = None
    max_nodes: Annotated[
        int, Meta(ge=1, le=int(TreeLimit.MAX_NODES), description="The most nodes in a program.")
    ] = 500
    max_depth: Annotated[Depth, Meta(description="The most levels in a branch. A leaf has 1.")] = 17
    initial_depth: Annotated[
        tuple[Depth, Depth], Meta(description="The depth range of ramped half-and-half creation.")
    ] = (2, 6)
    mutation_depth: Annotated[
        Depth, Meta(description="The most levels that subtree mutation grows.")
    ] = 4
    function_points: Annotated[
        Probability, Meta(description="The fraction of crossover points that are functions.")
    ] = 0.9

    subroutines: Annotated[
        Arities, Meta(description="The arity of each subroutine in a new program, as in [2, 3].")
    ] = ()
    iterations: Annotated[
        int,
        Meta(ge=0, le=int(TreeLimit.SLOTS_PER_TYPE), description="Iterations in a new program."),
    ] = 0
    loops: Annotated[Arities, Meta(description="The arity of each loop in a new program.")] = ()
    recursions: Annotated[
        Arities, Meta(description="The arity of each recursion in a new program.")
    ] = ()
    stores: Annotated[
        tuple[str, ...],
        Meta(
            max_length=int(TreeLimit.SLOTS_PER_TYPE),
            description='Initial stores: "cell", "stack 8", "queue 8", "vector 8" or "matrix 4 4".',
        ),
    ] = ()
    evolve: Annotated[
        tuple[str, ...],
        Meta(
            description="The parts that mutation adds and deletes: subroutines, arguments, "
            "iterations, loops, recursions, stores."
        ),
    ] = ()
    max_definitions: Annotated[
        int,
        Meta(
            ge=1,
            le=int(TreeLimit.SLOTS_PER_TYPE),
            description="The most evolved definitions of one type.",
        ),
    ] = 4
    max_arguments: Annotated[Arity, Meta(description="The largest evolved arity.")] = 4
    max_store_size: Annotated[
        int,
        Meta(
            ge=1,
            le=int(TreeLimit.MAX_STORE_SIDE),
            description="The largest dimension of an evolved store.",
        ),
    ] = 8
    max_passes: Annotated[int, Meta(ge=1, le=10**9, description="The most passes of a loop.")] = 32
    max_recursion: Annotated[
        int, Meta(ge=1, le=100, description="The maximum recursion depth.")
    ] = 16
    max_steps: Annotated[
        int,
        Meta(ge=1, le=10**9, description="A branch fails if its calls run more nodes than this."),
    ] = 10_000

    subtree_crossover: Annotated[
        Weight, Meta(description="Weight among crossovers: swap two random subtrees.")
    ] = 1.0
    size_fair_crossover: Annotated[
        Weight, Meta(description="Weight among crossovers: keep the size on average.")
    ] = 0.0
    semantic_crossover: Annotated[
        Weight, Meta(description="Weight among crossovers: swap subtrees with similar outputs.")
    ] = 0.0
    semantic_trials: Annotated[
        int, Meta(ge=1, le=1000, description="Pairs of subtrees that semantic crossover compares.")
    ] = 4
    semantic_range: Annotated[
        tuple[Constant, Constant], Meta(description="The input range for semantic crossover.")
    ] = (-1.0, 1.0)
    subtree_mutation: Annotated[
        Weight, Meta(description="Weight among mutations: replace a subtree with a random one.")
    ] = 1.0
    size_fair_mutation: Annotated[
        Weight,
        Meta(description="Weight among mutations: replace a subtree with one of similar size."),
    ] = 1.0
    point_mutation: Annotated[
        Weight, Meta(description="Weight among mutations: change one node.")
    ] = 1.0
    constant_mutation: Annotated[
        Weight, Meta(description="Weight among mutations: perturb a constant.")
    ] = 1.0
    insertion_mutation: Annotated[
        Weight, Meta(description="Weight among mutations: insert a function above a subtree.")
    ] = 1.0
    hoist_mutation: Annotated[
        Weight,
        Meta(description="Weight among mutations: replace a function with one of its arguments."),
    ] = 1.0
    donation: Annotated[
        Weight, Meta(description="Weight among mutations: take a subtree from a donor.")
    ] = 1.0
    subroutine_duplication: AlterationWeight = None
    argument_duplication: AlterationWeight = None
    argument_deletion: AlterationWeight = None
    subroutine_creation: AlterationWeight = None
    iteration_addition: AlterationWeight = None
    loop_addition: AlterationWeight = None
    recursion_addition: AlterationWeight = None
    store_addition: AlterationWeight = None
    subroutine_deletion: AlterationWeight = None
    iteration_deletion: AlterationWeight = None
    loop_deletion: AlterationWeight = None
    recursion_deletion: AlterationWeight = None
    store_deletion: AlterationWeight = None

    def __post_init__(self) -> None:
        if len(self.constants) not in (0, 2) or sorted(self.constants) != list(self.constants):
            raise ValueError("constants must be [minimum, maximum], or [] for none")
        if self.whole_constants and not all(float(bound).is_integer() for bound in self.constants):
            raise ValueError("whole_constants requires integer bounds in constants")
        if self.constant_share and not self.constants:
            raise ValueError("constant_share requires a range in constants")
        if self.initial_depth[0] > self.initial_depth[1]:
            raise ValueError("initial_depth must be [minimum, maximum]")
        if len(set(self.inputs)) < len(self.inputs):
            raise ValueError("two inputs have the same name")
        valid_parts = set(ALTERED_PARTS.values())
        for part in self.evolve:
            if part not in valid_parts:
                raise build_unknown_name_error("part", part, valid_parts, "genome.evolve")
        if self.semantic_range[0] >= self.semantic_range[1]:
            raise ValueError("semantic_range must be [minimum, maximum]")
        if (min_size := self.build_template().size - 1) > self.max_nodes:
            raise ValueError(f"this architecture needs max_nodes to be at least {min_size}")

    @property
    def evolves_architecture(self) -> bool:
        """Whether any architecture-altering operator has a positive weight."""
        return any(self.get_operator_weights()[Operator.SUBROUTINE_DUPLICATION :])

    def get_operator_weights(self) -> list[float]:
        """Return the weight of each of `OPERATORS`, with the defaults that `evolve` implies."""
        weights = {operator: getattr(self, operator) for operator in OPERATORS}
        return [
            float(ALTERED_PARTS[operator] in self.evolve) if weight is None else weight
            for operator, weight in weights.items()
        ]

    def build_template(self) -> Node:
        """Return a program with the initial architecture, in which each body is a constant."""
        placeholder = Node(Op.CONSTANT)
        # Iterations come last, so that they can call every other definition.
        arities_by_type = {
            Op.SUBROUTINE: self.subroutines,
            Op.RECURSION: self.recursions,
            Op.LOOP: self.loops,
            Op.ITERATION: (0,) * self.iterations,
        }
        definitions = [parse_store(number, text) for number, text in enumerate(self.stores)]
        for op, arities in arities_by_type.items():
            bodies = (placeholder,) * len(DEFINITION_SYNTAX[op].body_names)
            definitions += [
                make_definition(op, number, arity, bodies) for number, arity in enumerate(arities)
            ]
        return Node(Op.PROGRAM, (placeholder, *definitions))
