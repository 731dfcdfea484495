"""The text form of a cells genome."""

import re
from collections.abc import Iterator

from islands.errors import InputError, build_unknown_name_error
from islands.genomes.cells import layout
from islands.genomes.cells.layout import FIRST_MESSAGE, MIRRORED, Condition, Gene, Genome
from islands.genomes.cells.syntax import (
    MAX_NUMBER,
    NUMBER,
    Limits,
    format_instruction,
    parse_instruction,
    parse_integer,
    parse_operand,
)

MAX_ID = 2**63 - 1
MESSAGE = "m[0-9]{1,9}"
GENOME_KEYWORDS = ("order", "frontier", "message", "gene")
GENE_KEYWORDS = ("symmetry", "requires", "inhibited", "do", "produces")


def format_genome(genome: Genome) -> str:
    """Return the text that `parse_genome` reads."""
    lines = [f"order {genome.order}", *["frontier true"] * genome.frontier]
    for message, (message_range, retention) in enumerate(
        zip(genome.ranges, genome.retentions, strict=True)
    ):
        fraction = retention / layout.FULL_RETENTION
        lines.append(f"message m{message} range {message_range} retention {fraction:.8g}")
    return "\n\n".join(["\n".join(lines), *map(format_gene, genome.genes)]) + "\n"


def format_gene(gene: Gene) -> str:
    """Return the lines of one gene."""
    return "\n".join(_iter_gene_lines(gene))


def _iter_gene_lines(gene: Gene) -> Iterator[str]:
    ancestors = " ".join(map(str, gene.ancestors))
    origin = f" {gene.origin}" * (gene.origin != "evolved")
    yield f"gene {gene.id}{origin}" + (ancestors and f" from {ancestors}")
    if gene.symmetry:
        mirrored = " mirrored" * (gene.symmetry >= MIRRORED)
        yield f"  symmetry  {1 << gene.symmetry % MIRRORED}{mirrored}"
    for message, inhibits, threshold in gene.conditions:
        yield f"  {'inhibited' if inhibits else 'requires '} m{message} >= {threshold}"
    if gene.code:
        yield f"  do        {'; '.join(map(format_instruction, gene.code))}"
    if gene.amount:
        yield f"  produces  m{gene.message} {gene.amount}"


def parse_genome(text: str, empty_genome: Genome, limits: Limits, max_genes: int) -> Genome:
    """Parse a genome. What the text leaves out is as in `empty_genome`.

    Raises InputError, naming the line.
    """
    parser = _GenomeParser(empty_genome, limits, max_genes)
    has_content = False
    for number, line in enumerate(text.removeprefix("\ufeff").splitlines(), 1):
        code = line.partition("#")[0].lower().replace("color", "colour")
        words = re.sub(r"(?:max|min|[-+>=])?=|>", r" \g<0> ", code).split()
        try:
            if words:
                has_content = True
                parser.parse_line(words[0], " ".join(words[1:]))
        except InputError as error:
            raise InputError(f"line {number}: {error}") from None
    if not has_content:
        raise InputError("the genome is empty: expected a line such as 'gene 1'")
    return parser.genome._replace(genes=tuple(parser.genes))


class _GenomeParser:
    def __init__(self, empty_genome: Genome, limits: Limits, max_genes: int) -> None:
        self.genome = empty_genome
        self.limits = limits
        self.max_genes = max_genes
        self.genes: list[Gene] = []

    def parse_line(self, keyword: str, rest: str) -> None:
        if keyword == "order":
            if rest not in layout.ORDERS:
                raise build_unknown_name_error("order", rest, layout.ORDERS)
            self.genome = self.genome._replace(order=rest)
        elif keyword == "frontier":
            (value,) = _match_fields("(true|false)", rest, "frontier true")
            self.genome = self.genome._replace(frontier=value == "true")
        elif keyword == "message":
            self._parse_message(rest)
        elif keyword == "gene":
            self._start_gene(rest)
        elif keyword not in GENE_KEYWORDS:
            raise build_unknown_name_error("word", keyword[:40], [*GENOME_KEYWORDS, *GENE_KEYWORDS])
        elif not self.genes:
            raise InputError(f"{keyword!r} must come after a line such as 'gene 1'")
        else:
            self.genes[-1] = self._extend_gene(self.genes[-1], keyword, rest)

    def _parse_message(self, rest: str) -> None:
        name, message_range, fraction = _match_fields(
            rf"({MESSAGE}) range ({NUMBER}) retention ([0-9]*\.?[0-9]+)",
            rest,
            "message m0 range 1 retention 0.5",
        )
        if float(fraction) > 1:
            raise InputError(f"the retention {fraction} is not between 0 and 1")
        message = self._parse_message_name(name)
        ranges, retentions = list(self.genome.ranges), list(self.genome.retentions)
        ranges[message] = parse_integer(message_range, 0, layout.MAX_RANGE, "range")
        retentions[message] = round(float(fraction) * layout.FULL_RETENTION)
        self.genome = self.genome._replace(ranges=tuple(ranges), retentions=tuple(retentions))

    def _start_gene(self, rest: str) -> None:
        own_id, origin, ancestors = _match_fields(
            rf"({NUMBER})? ?({'|'.join(layout.ORIGINS)})?"
            rf"(?: from((?: {NUMBER}){{1,{layout.MAX_ANCESTORS}}}))?",
            rest,
            "gene 7 from 3",
        )
        if len(self.genes) == self.max_genes:
            raise InputError(f"more genes than genome.max_genes, which is {self.max_genes}")
        self.genes.append(
            Gene(
                parse_integer(own_id or str(len(self.genes) + 1), 0, MAX_ID, "id"),
                tuple(parse_integer(word, 1, MAX_ID, "id") for word in ancestors.split()),
                origin=origin or "evolved",
            )
        )

    def _extend_gene(self, gene: Gene, keyword: str, rest: str) -> Gene:
        if keyword == "do":
            parts = filter(None, map(str.strip, rest.split(";")))
            code = (*gene.code, *(parse_instruction(part, self.limits) for part in parts))
            if len(code) > layout.MAX_CODE:
                raise InputError(f"a gene holds at most {layout.MAX_CODE} instructions")
            return gene._replace(code=code)
        if keyword == "symmetry":
            count, mirrored = _match_fields("([1248])( mirrored)?", rest, "symmetry 4 mirrored")
            return gene._replace(symmetry=int(count).bit_length() - 1 + MIRRORED * bool(mirrored))
        if keyword == "produces":
            name, word = _match_fields(f"({MESSAGE}) ({NUMBER})", rest, "produces m0 450")
            if gene.amount:
                raise InputError("a gene has only one production")
            message, limit = self._parse_message_name(name), layout.MAX_CONCENTRATION
            amount = parse_integer(word, -limit, limit, "amount")
            return gene._replace(message=message if amount else 0, amount=amount)
        name, word = _match_fields(f"({MESSAGE}) >= ({NUMBER})", rest, f"{keyword} m1 >= 9")
        if len(gene.conditions) == layout.MAX_CONDITIONS:
            raise InputError(f"a gene holds at most {layout.MAX_CONDITIONS} conditions")
        threshold = parse_integer(word, 0, MAX_NUMBER, "threshold")
        condition = Condition(self._parse_message_name(name), keyword == "inhibited", threshold)
        return gene._replace(conditions=(*gene.conditions, condition))

    def _parse_message_name(self, name: str) -> int:
        operand = parse_operand(name, self.limits)
        assert operand
        return operand.variable - FIRST_MESSAGE


def _match_fields(pattern: str, text: str, example: str) -> tuple[str, ...]:
    if match := re.fullmatch(pattern, text):
        return match.groups("")
    raise InputError(f"cannot read {text[:60]!r}: expected a line such as {example!r}")
