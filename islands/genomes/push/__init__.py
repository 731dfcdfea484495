"""The genome kind "push": Push 3 programs, which can also construct their own children."""

import functools
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Literal

from msgspec import Meta

from islands._native.push.code import MAX_MAGNITUDE, Language, Operation, Stack, decode_point
from islands._native.push.interpreter import MAX_INPUTS, PushInterpreter
from islands._native.push.variation import OPERATORS, NativePushKind
from islands.config.settings import Probability, Settings
from islands.errors import InputError, build_unknown_name_error
from islands.genomes import GenomeKind
from islands.genomes.push.instructions import (
    EPHEMERAL_ATOMS,
    GROUPS,
    INSTRUCTIONS,
    SINGLE_ZIPPER_INSTRUCTIONS,
    expand_groups,
)
from islands.genomes.push.program import Program, Stacks
from islands.genomes.push.text import format_program, parse_atom, parse_program

__all__ = ["SELECTION_SCHEMES", "Program", "PushKind", "Stacks", "ValueType"]

MAX_SIZE = 10_000
MAX_STEPS = 100_000
# The schemes that have parent selection.
SELECTION_SCHEMES = ("generational", "steady-state", "meta")

ValueType = Literal["integer", "float", "boolean"]
Size = Annotated[int, Meta(ge=1, le=MAX_SIZE)]
Integer = Annotated[int, Meta(ge=-int(MAX_MAGNITUDE), le=int(MAX_MAGNITUDE))]
Float = Annotated[float, Meta(ge=-MAX_MAGNITUDE, le=MAX_MAGNITUDE)]


class PushSettings(Settings, frozen=True):
    variation: Annotated[
        Literal["gp", "self-composition", "asymmetric-collision", "collision"],
        Meta(description="How a child is created: by standard GP, or as f(f), f(g) or f(f, g)."),
    ] = "gp"
    instructions: Annotated[
        tuple[str | int | float | bool, ...],
        Meta(
            min_length=1,
            max_length=10_000,
            description="The atoms of random code, all equally likely: instructions, literals, "
            f"and the groups {', '.join(GROUPS)}.",
        ),
    ] = ("INTEGER", "FLOAT", "BOOLEAN", "EXEC")
    inputs: Annotated[
        Annotated[int, Meta(ge=0, le=MAX_INPUTS)]
        | Annotated[tuple[ValueType, ...], Meta(max_length=MAX_INPUTS)],
        Meta(description="The input count, or the input types. Random code includes IN1, IN2, ..."),
    ] = 0
    output: Annotated[
        ValueType, Meta(description="The stack whose top a program returns when Python calls it.")
    ] = "integer"
    integers: Annotated[
        tuple[Integer, Integer], Meta(description="The range of random integers.")
    ] = (-10, 10)
    floats: Annotated[tuple[Float, Float], Meta(description="The range of random floats.")] = (
        -1,
        1,
    )
    max_size: Annotated[Size, Meta(description="Maximum size in points: atoms and lists.")] = 100
    initial_size: Annotated[Size, Meta(description="Maximum size of a random program.")] = 50
    subtree_size: Annotated[
        Size, Meta(description="Maximum size of a subtree from a mutation or from CODE.RAND.")
    ] = 20
    steps: Annotated[
        int, Meta(ge=1, le=MAX_STEPS, description="A run stops after this many steps.")
    ] = 1000
    conjugation: Annotated[
        Probability,
        Meta(description="Under gp: the probability that a mutation's subtree is a donor's."),
    ] = 0.2
    clones: Annotated[
        Literal["replace", "keep"],
        Meta(
            description="If a constructed child equals a parent or is too large: replace it with "
            "a random program, or keep a copy of the parent."
        ),
    ] = "replace"

    def __post_init__(self) -> None:
        for name, (low, high) in (("integers", self.integers), ("floats", self.floats)):
            if low > high:
                raise ValueError(f"{name} must be [lowest, highest], not [{low}, {high}]")


class PushKind(GenomeKind[PushSettings]):
    """Push programs. `PushKind({}).program(text)` returns one to call.

    Args:
        section: The `[genome]` section, with the keys of PushSettings.

    Raises:
        InputError: A setting is invalid, or names an unknown instruction.
    """

    name = "push"
    settings_type = PushSettings
    operators = OPERATORS
    native: NativePushKind

    def __init__(self, section: Mapping[str, Any]) -> None:
        super().__init__(section)
        settings = self.settings
        input_types = () if isinstance(settings.inputs, int) else settings.inputs
        self._input_stacks = bytes(Stack[name.upper()] for name in input_types)
        self._output_stack = Stack[settings.output.upper()]
        self.language = Language(
            [_parse_instruction_entry(name) for name in self._generate_atom_names()],
            settings.integers,
            settings.floats,
            settings.max_size,
            settings.subtree_size,
            settings.steps,
        )
        self.native = NativePushKind(
            self.language,
            "crossover" if settings.variation == "gp" else settings.variation,
            settings.initial_size,
            settings.conjugation,
            settings.clones == "keep",
        )

    def _generate_atom_names(self) -> Iterator[str]:
        """Yield the atoms of random code. Repeating one makes it more likely."""
        settings = self.settings
        names = list(expand_groups([str(entry).upper() for entry in settings.instructions]))
        yield from names
        # Repeat the inputs, so that they are about a tenth of the atoms.
        count = settings.inputs if isinstance(settings.inputs, int) else len(settings.inputs)
        yield from [f"IN{n + 1}" for n in range(count)] * max(len(names) // (8 * count or 1), 1)
        if settings.variation != "gp" and not set(names) & set(GROUPS["ZIP"]):
            yield from (
                GROUPS["ZIP"] if settings.variation == "collision" else SINGLE_ZIPPER_INSTRUCTIONS
            )

    def format_genome(self, genome: bytes) -> str:
        return format_program(genome)

    def parse_genome(self, text: str) -> bytes:
        return parse_program(text, self.settings.max_size)

    @functools.cached_property
    def _interpreter(self) -> PushInterpreter:
        return PushInterpreter(self.language)

    def create_phenotype(self, genome: bytes) -> Program:
        return Program(genome, self._interpreter, self._input_stacks, self._output_stack)

    def program(self, text: str) -> Program:
        """Parse `text`, and return it as a callable program.

        Raises:
            InputError: The text is invalid, or the program exceeds genome.max_size.
        """
        return self.create_phenotype(self.parse_genome(text))

    def get_preferred_scheme(self) -> str | None:
        return "generational"

    def get_search_defaults(
        self, scheme: str, user_settings: Mapping[str, Any]
    ) -> Mapping[str, Any]:
        variation = self.settings.variation
        if variation != "gp" and scheme == "default":
            raise InputError(
                f"genome.variation = {variation!r} needs parent selection, which the default "
                "scheme lacks. Use the generational, steady-state or ooops scheme."
            )
        has_rates = user_settings.keys() & {"crossover", "mutation", "reproduction"}
        if has_rates or scheme not in ("generational", "steady-state"):
            return {}
        # Autoconstruction takes the place of crossover: it runs once, on two selected parents.
        return {"crossover": 0.5 if variation == "gp" else 1.0, "reproduction": 0.0}


def _parse_instruction_entry(name: str) -> int:
    if name in EPHEMERAL_ATOMS:
        return EPHEMERAL_ATOMS[name]
    try:
        atom = parse_atom(name, {})
    except InputError as error:
        raise InputError(f"genome.instructions: {error}") from None
    # A Push name here is most likely a misspelt instruction. NAME.ERC supplies names.
    if decode_point(atom)[0] == Operation.NAME_VALUE:
        choices = [*GROUPS, *INSTRUCTIONS, *EPHEMERAL_ATOMS]
        raise build_unknown_name_error("instruction or group", name, choices, "genome.instructions")
    return atom
