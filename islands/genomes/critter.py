"""The genome kind "critter": looping programs that steer an agent in search of food."""

import re
import textwrap
from collections.abc import Iterator, Mapping
from typing import Annotated, Any

from msgspec import Meta, field

from islands._native.critter.genome import decode_programs, encode_programs
from islands._native.critter.variation import OPERATORS, NativeCritterKind
from islands.config.settings import Probability, Settings
from islands.errors import InputError, build_unknown_name_error
from islands.genomes import GenomeKind

Distance = Annotated[int, Meta(ge=-64, le=64)]
# Sites ahead of the critter, and to its right.
RelativeOffset = tuple[Distance, Distance]
# Rows down and columns to the right.
GridOffset = tuple[int, int]

# The headings in the text of a genome with two programs: outside and inside the scent.
PROGRAM_LABELS = ("outside", "inside")
MAX_LENGTH = 1024


class Instruction(Settings, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """An instruction looks, moves and turns, in that order."""

    # If there is no food at this offset, the next instruction is skipped.
    look: RelativeOffset | None = None
    move: RelativeOffset = (0, 0)
    # Quarter turns to the right.
    turn: Annotated[int, Meta(ge=-3, le=3)] = 0


BUILT_IN_INSTRUCTIONS = {
    "TRL": Instruction(turn=-1),
    "TRR": Instruction(turn=1),
    "MVF": Instruction(move=(1, 0)),
    "IFA": Instruction(look=(1, 0)),
    "IFL": Instruction(look=(0, -1)),
    "IFR": Instruction(look=(0, 1)),
}

Length = Annotated[int, Meta(ge=1, le=MAX_LENGTH)]


class CritterSettings(Settings, frozen=True):
    instructions: Annotated[
        tuple[str, ...],
        Meta(
            min_length=1,
            max_length=200,
            description="TRL and TRR turn, and MVF moves forward. IFA, IFL and IFR skip the next "
            "instruction unless there is food ahead, to the left or to the right.",
        ),
    ] = ("TRL", "TRR", "MVF")
    define: Annotated[
        dict[str, Instruction],
        Meta(
            max_length=50,
            description="Custom instructions, added to the others, such as "
            "FAR = {look = [3, 0]}. Each may `look` and `move` [ahead, right], and `turn`.",
        ),
    ] = field(default_factory=dict)
    programs: Annotated[
        int, Meta(ge=1, le=2, description="2 with pheromones: for outside and inside the scent.")
    ] = 1
    initial_lengths: Annotated[
        tuple[Length, Length], Meta(description="The range of a random program's length.")
    ] = (5, 29)
    max_length: Annotated[Length, Meta(description="Maximum length of a program.")] = 128
    conjugation: Annotated[
        Probability, Meta(description="The probability that a mutation takes a donor's tail.")
    ] = 0.2

    def __post_init__(self) -> None:
        if not self.initial_lengths[0] <= self.initial_lengths[1] <= self.max_length:
            raise ValueError("initial_lengths must be [shortest, longest], within max_length")
        for name in self.define:
            if not re.fullmatch("[A-Za-z][A-Za-z0-9_]*", name):
                raise ValueError(f"define: {name!r} must be letters and digits, a letter first")


class CritterKind(GenomeKind[CritterSettings]):
    """One or two lists of instructions.

    Attributes:
        instructions: The enabled instructions by name.
        names: Their names. An instruction's code in a genome is its index here.
    """

    name = "critter"
    settings_type = CritterSettings
    operators = OPERATORS

    def __init__(self, section: Mapping[str, Any]) -> None:
        super().__init__(section)
        settings = self.settings
        custom_instructions = {
            name.upper(): instruction for name, instruction in settings.define.items()
        }
        available_instructions = BUILT_IN_INSTRUCTIONS | custom_instructions
        self.instructions: dict[str, Instruction] = {}
        for name in map(str.upper, (*settings.instructions, *custom_instructions)):
            if name not in available_instructions:
                raise build_unknown_name_error(
                    "instruction", name, available_instructions, "genome.instructions"
                )
            self.instructions[name] = available_instructions[name]
        self.names = list(self.instructions)
        self.native = NativeCritterKind(
            settings.programs,
            len(self.names),
            settings.initial_lengths,
            settings.max_length,
            settings.conjugation,
        )

    def generate_effects(self) -> Iterator[tuple[GridOffset, GridOffset | None, int]]:
        """Yield (move, look, new heading) for each instruction, facing north, east, south, west."""
        for instruction in self.instructions.values():
            for heading in range(4):
                look = instruction.look and _to_grid_offset(instruction.look, heading)
                yield (
                    _to_grid_offset(instruction.move, heading),
                    look,
                    (heading + instruction.turn) % 4,
                )

    def create_phenotype(self, genome: bytes) -> list[list[str]]:
        """Return the instruction names of each program."""
        programs = decode_programs(genome)[: self.settings.programs]
        return [[self.names[code] for code in program] for program in programs]

    def format_genome(self, genome: bytes) -> str:
        programs = [textwrap.fill(" ".join(words), 96) for words in self.create_phenotype(genome)]
        if len(programs) == 1:
            return programs[0] + "\n"
        return "".join(
            f"{label}:\n{textwrap.indent(program, '  ')}\n"
            for label, program in zip(PROGRAM_LABELS, programs, strict=True)
        )

    def parse_genome(self, text: str) -> bytes:
        programs = {label: bytearray() for label in PROGRAM_LABELS}
        label = PROGRAM_LABELS[0]
        for line_number, line in enumerate(text.splitlines(), 1):
            for match in re.finditer(r"([^\s,;:]+)(\s*:)?", line.partition("#")[0]):
                word = match[1][:40]
                if match[2]:
                    label = word.lower()
                    if label not in PROGRAM_LABELS:
                        raise build_unknown_name_error(
                            "program", word, PROGRAM_LABELS, f"line {line_number}"
                        )
                elif word.upper() not in self.instructions:
                    raise self._build_unknown_instruction_error(word, line_number)
                elif len(programs[label]) == self.settings.max_length:
                    raise InputError(f"line {line_number}: the program exceeds genome.max_length")
                else:
                    programs[label].append(self.names.index(word.upper()))
        outside, inside = programs.values()
        if not outside:
            raise InputError("there is no program" + " for outside the scent" * bool(inside))
        if self.settings.programs == 1 and inside:
            raise InputError("a program for inside the scent needs problem.pheromones = true")
        # A critter that evolved without pheromones can start a run with them.
        inside = inside or outside * (self.settings.programs - 1)
        return encode_programs(bytes(outside), bytes(inside))

    def _build_unknown_instruction_error(self, word: str, line: int) -> InputError:
        if word.upper() in BUILT_IN_INSTRUCTIONS:
            return InputError(f"line {line}: {word} is not among genome.instructions")
        return build_unknown_name_error("instruction", word, self.names, f"line {line}")


def _to_grid_offset(offset: RelativeOffset, heading: int) -> GridOffset:
    ahead, right = offset
    return [(-ahead, right), (right, ahead), (ahead, -right), (-right, -ahead)][heading]
