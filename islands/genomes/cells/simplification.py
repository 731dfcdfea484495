"""Rewrites a genome for printing, without changing the colours that it develops."""

import itertools
from collections.abc import Iterable, Iterator

from islands.genomes.cells.layout import (
    FIRST_MESSAGE,
    FIRST_MODULE_REGISTER,
    FIRST_REGISTER,
    Gene,
    Genome,
    Instruction,
    Opcode,
    Operand,
)


def simplify_genome(genome: Genome) -> Genome:
    """Drop redundant tests, and code whose result no colour depends on."""
    genes = [_drop_redundant_tests(gene) for gene in genome.genes]
    needed: set[int] = set()
    while True:
        pruned = [_drop_dead_code(gene, needed) for gene in genes]
        if needed >= (read := {variable for gene in pruned for variable in _iter_reads(gene)}):
            return genome._replace(genes=tuple(gene for gene in pruned if gene.code or gene.amount))
        needed |= read


def renumber_module_registers(genome: Genome) -> Genome:
    """Give the registers of library modules the lowest numbers that are free."""
    variables = dict.fromkeys(
        operand.variable for gene in genome.genes for item in gene.code for operand in item[1:3]
    )
    if max(variables, default=0) < FIRST_MODULE_REGISTER:
        return genome
    free = [
        (variable for variable in itertools.count(first, 2) if variable not in variables)
        for first in (FIRST_REGISTER, FIRST_REGISTER + 1)
    ]
    numbers = {old: next(free[old % 2]) for old in variables if old >= FIRST_MODULE_REGISTER}

    def rename_operand(operand: Operand) -> Operand:
        return operand._replace(variable=numbers.get(operand.variable, operand.variable))

    def rename_gene(gene: Gene) -> Gene:
        code = (
            item._replace(a=rename_operand(item.a), b=rename_operand(item.b)) for item in gene.code
        )
        return gene._replace(code=tuple(code))

    return genome._replace(genes=tuple(map(rename_gene, genome.genes)))


def _iter_reads(gene: Gene) -> Iterator[int]:
    yield from (FIRST_MESSAGE + condition.message for condition in gene.conditions)
    for instruction in gene.code:
        yield instruction.b.variable
        if instruction.is_test:
            yield instruction.a.variable


def _drop_dead_code(gene: Gene, needed: set[int]) -> Gene:
    code = [
        instruction
        for instruction in gene.code
        if instruction.is_test or not instruction.a.is_register or instruction.a.variable in needed
    ]
    if FIRST_MESSAGE + gene.message not in needed:
        gene = gene._replace(message=0, amount=0)
    while code and code[-1].is_test and not gene.amount:
        code.pop()
    return gene._replace(code=tuple(code), conditions=gene.conditions * bool(code or gene.amount))


def _drop_redundant_tests(gene: Gene) -> Gene:
    code: list[Instruction] = []
    for is_test, run in itertools.groupby(gene.code, lambda instruction: instruction.is_test):
        code += (_reduce_tests if is_test else list)(run)
    tests = _reduce_tests(condition.to_test() for condition in gene.conditions)
    conditions = {condition.to_test(): condition for condition in gene.conditions}
    return gene._replace(code=tuple(code), conditions=tuple(conditions[test] for test in tests))


def _reduce_tests(tests: Iterable[Instruction]) -> list[Instruction]:
    """Of tests that differ only in a threshold, keep the strictest."""
    strictest: dict[Instruction, Instruction] = {}
    for test in tests:
        if test.opcode == Opcode.EQUALS and test.a == test.b and not (test.value or test.negated):
            continue
        is_threshold = test.opcode in (Opcode.AT_LEAST, Opcode.EXCEEDS)
        key = test._replace(value=0) if is_threshold else test
        choose = min if test.negated else max
        strictest[key] = choose(strictest.get(key, test), test, key=lambda item: item.value)
    return list(strictest.values())
