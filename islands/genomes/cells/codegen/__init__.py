"""Writes a genome as a C99 program or a JavaScript module that computes what the kernel does.

The two languages share their statements and expressions, so there is one template for the model,
`development.jinja`. Each language's own template adds declarations, memory, input and output.
"""

from collections.abc import Iterator
from typing import Literal

import jinja2

from islands.genomes.cells.environment import ProgramEnvironment
from islands.genomes.cells.layout import (
    COLOUR,
    DIRECTIONS,
    FIRST_MESSAGE,
    INPUT,
    MAX_COLOURS,
    Gene,
    Genome,
    Instruction,
    Opcode,
    Operand,
)
from islands.genomes.cells.simplification import renumber_module_registers, simplify_genome
from islands.genomes.cells.syntax import format_operand
from islands.genomes.cells.text import format_gene

Language = Literal["c", "js"]
_COMPARISONS: dict[int, tuple[str, str]] = {
    Opcode.AT_LEAST: (">=", "<"),
    Opcode.EXCEEDS: (">", "<="),
    Opcode.EQUALS: ("==", "!="),
}
_EFFECTS: dict[int, str] = {
    Opcode.SET: "{right}",
    Opcode.ADD: "saturate({left} + {right})",
    Opcode.SUBTRACT: "saturate({left} - {right})",
    Opcode.MAXIMUM: "get_maximum({left}, {right})",
    Opcode.MINIMUM: "-get_maximum(-{left}, -({right}))",
}
_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader(__name__, "."),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)


def generate_program(genome: Genome, environment: ProgramEnvironment, language: Language) -> str:
    """Return the source of a program that develops a grid, given as JSON, by this genome."""
    genome = simplify_genome(renumber_module_registers(genome))._replace(
        order="together" if environment.synchronous else genome.order,
        ranges=tuple(min(limit, environment.max_range) for limit in genome.ranges),
    )
    copies = [[gene.expand_copy(copy) for copy in range(gene.copy_count)] for gene in genome.genes]
    instructions = [instruction for gene in copies for copy in gene for instruction in copy]
    operands = {operand for instruction in instructions for operand in instruction[1:3]}
    return _TEMPLATES.get_template(f"{language}.jinja").render(
        genome=genome,
        environment=environment,
        zero_colour=MAX_COLOURS * environment.zero_is_colour,
        directions=[name.upper() for name in DIRECTIONS],
        registers=sorted({_format_register(item) for item in operands if item.is_register}),
        messages=sorted({gene.message for gene in genome.genes if gene.amount}),
        gene_code="\n\n".join("\n".join(_iter_gene_lines(gene)) for gene in genome.genes),
    )


def _iter_gene_lines(gene: Gene) -> Iterator[str]:
    yield from (f"// {line}" for line in format_gene(gene).splitlines())
    for copy in range(gene.copy_count):
        depth, conditions = 0, []
        for instruction in (*gene.expand_copy(copy), *[None] * bool(gene.amount)):
            if instruction and instruction.is_test:
                conditions.append(_format_test(instruction))
                continue
            if conditions:
                yield "    " * depth + f"if ({' && '.join(conditions)}) {{"
                depth, conditions = depth + 1, []
            yield "    " * depth + (
                _format_effect(instruction) if instruction else _format_production(gene)
            )
        yield from ("    " * level + "}" for level in reversed(range(depth)))


def _format_register(operand: Operand) -> str:
    return format_operand(operand._replace(site=0)).upper().replace("[", "_").rstrip("]")


def _format_value(operand: Operand) -> str:
    site = f"neighbours[{DIRECTIONS[operand.site].upper()}][site]" if operand.site else "site"
    if operand.is_register:
        planes = "old_registers" if operand.site else "registers"
        return f"{planes}[{_format_register(operand)}][{site}]"
    planes = {COLOUR: "colours", INPUT: "inputs"}.get(operand.variable, "")
    return f"{planes or f'fields[{operand.variable - FIRST_MESSAGE}]'}[{site}]"


def _format_right_side(instruction: Instruction) -> str:
    value = instruction.value
    if not instruction.b.variable:
        return str(value)
    source = _format_value(instruction.b)
    return f"saturate({source} {'+' if value > 0 else '-'} {abs(value)})" if value else source


def _format_test(test: Instruction) -> str:
    if test.opcode == Opcode.IS_ODD:
        return f"({_format_value(test.a)} & 1) == {int(not test.negated)}"
    comparison = _COMPARISONS[test.opcode][test.negated]
    return f"{_format_value(test.a)} {comparison} {_format_right_side(test)}"


def _format_effect(effect: Instruction) -> str:
    if effect.opcode in (Opcode.DIVIDE, Opcode.DIE):
        return f"actions[site] |= {effect.value if effect.opcode == Opcode.DIVIDE else 'DEATH'};"
    left, right = _format_value(effect.a), _format_right_side(effect)
    if effect.a.variable == COLOUR:
        return f"if ({right}) " * bool(effect.b.variable) + f"next_colours[site] = {right};"
    return f"{left} = {_EFFECTS[effect.opcode].format(left=left, right=right)};"


def _format_production(gene: Gene) -> str:
    production = f"productions[{gene.message}][site]"
    return f"{production} = saturate({production} + {gene.amount});"
