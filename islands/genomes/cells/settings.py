"""The [genome] table of the cells kind."""

from typing import Annotated, Literal

from msgspec import Meta

from islands._native.cells.variation import Operator
from islands.config.settings import Probability, Settings
from islands.genomes.cells import layout
from islands.genomes.cells.syntax import Limits

# All but crossover also name a probability.
OPERATORS = tuple(operator.name.lower() for operator in Operator)[: Operator.OPERATOR_COUNT]
RETENTIONS = (0.5, 0.75, 0.875, 0.9375)

Order = Literal["together", "fixed", "random"]
MAX_DISTANCE = 2 * layout.MAX_ANCESTORS
Distance = Annotated[int, Meta(ge=0, le=MAX_DISTANCE)] | Literal["any"]
Range = Annotated[int, Meta(ge=0, le=layout.MAX_RANGE)]


class CellsSettings(Settings, frozen=True):
    messages: Annotated[int, Meta(ge=1, le=layout.MAX_MESSAGES, description="Message types.")] = 4
    registers: Annotated[
        int, Meta(ge=0, le=layout.MAX_REGISTERS, description="Numeric registers in each cell.")
    ] = 4
    colour_registers: Annotated[
        int, Meta(ge=0, le=layout.MAX_REGISTERS, description="Registers that hold a colour.")
    ] = 2
    colours: Annotated[
        int,
        Meta(
            ge=1,
            le=layout.MAX_COLOURS,
            description="Colours that a cell can take, from 1. The tenth is named 0.",
        ),
    ] = 3
    initial_genes: Annotated[int, Meta(ge=0, description="Random genes in a new genome.")] = 4
    max_genes: Annotated[
        int, Meta(ge=1, le=layout.MAX_GENES, description="The maximum number of genes in a genome.")
    ] = 128
    morphogens: Annotated[
        bool,
        Meta(
            description="New genomes are supplied with genes for positional information, which "
            "variation spares. With `frontier` they count rows and columns in registers. Otherwise "
            "each produces a message where one side of the cell is empty."
        ),
    ] = False
    frontier: Annotated[
        bool,
        Meta(
            description="In new genomes, the empty sites beside a cell run the genes too, and come "
            "alive by taking a colour."
        ),
    ] = False
    input: Annotated[
        bool,
        Meta(
            description="The problem places all cells, so new code reads their `input`, and "
            "neither "
            "divides nor dies."
        ),
    ] = False
    neighbourhood_code: Annotated[
        Probability,
        Meta(
            description="Fraction of new code that reads, copies and compares the registers and "
            "colours of neighbours. The rest tests messages, counts and divides."
        ),
    ] = 0.25
    symmetric_genes: Annotated[
        Probability, Meta(description="Fraction of such genes that apply in several rotations.")
    ] = 0.3
    simplify: Annotated[
        bool,
        Meta(description="Print genomes without redundant tests, or code that sets no colour."),
    ] = False
    order: Annotated[
        Order | tuple[Order, ...],
        Meta(
            description="Update order of new genomes: together, fixed or random. "
            "Given a list, each draws one."
        ),
    ] = "together"
    range: Annotated[
        Range | tuple[Range, ...],
        Meta(description="Sites that a message spreads in a step. One value, or one per message."),
    ] = 1
    retention: Annotated[
        Probability | tuple[Probability, ...] | None,
        Meta(
            description="Fraction of a message that is kept each step. One value, or one per "
            f"message. Default: {', '.join(map(str, RETENTIONS))} in turn."
        ),
    ] = None
    gene_insertion: Annotated[Probability, Meta(description="Insert a donor gene.")] = 0.03
    gene_creation: Annotated[Probability, Meta(description="Insert a random gene.")] = 0.25
    gene_covering: Annotated[
        Probability, Meta(description="Insert a gene that is fitted to what one cell sensed.")
    ] = 0.25
    gene_duplication: Annotated[
        Probability, Meta(description="Insert a mutated copy of a gene.")
    ] = 0.06
    gene_deletion: Annotated[Probability, Meta(description="Delete a gene.")] = 0.1
    gene_conjugation: Annotated[
        Probability, Meta(description="Replace a homologous gene by a donor gene.")
    ] = 0.02
    homology: Annotated[
        Distance, Meta(description="The greatest genealogical distance of homologous genes.")
    ] = MAX_DISTANCE
    boundary_shift: Annotated[
        Probability, Meta(description="Make a gene just reach one cell, or just miss it.")
    ] = 0.2
    code_conjugation: Annotated[
        Probability, Meta(description="Replace a piece of code by one from a donor of its species.")
    ] = 0.0
    species: Annotated[
        Distance, Meta(description="The greatest genealogical distance within a gene species.")
    ] = MAX_DISTANCE
    code_insertion: Annotated[
        Probability, Meta(description="Insert a piece of a donor gene's code.")
    ] = 0.02
    code_deletion: Annotated[Probability, Meta(description="Delete a piece of code.")] = 0.05
    code_mutation: Annotated[Probability, Meta(description="Change or add an instruction.")] = 0.25
    production_mutation: Annotated[Probability, Meta(description="Change a production.")] = 0.06
    requirement_mutation: Annotated[
        Probability, Meta(description="Change, add or remove a requirement.")
    ] = 0.15
    inhibitor_mutation: Annotated[
        Probability, Meta(description="Change, add or remove an inhibitor.")
    ] = 0.15
    order_mutation: Annotated[Probability, Meta(description="Change the update order.")] = 0.0
    range_mutation: Annotated[Probability, Meta(description="Change a message's range.")] = 0.0
    retention_mutation: Annotated[
        Probability, Meta(description="Change a message's retention.")
    ] = 0.0
    silent_deletion: Annotated[
        Probability, Meta(description="Delete each gene that had no effect in the parent.")
    ] = 0.5
    symmetry_mutation: Annotated[Probability, Meta(description="Change a gene's symmetry.")] = 0.01
    gene_transposition: Annotated[Probability, Meta(description="Move a gene.")] = 0.01
    sum_covering: Annotated[
        Probability,
        Meta(description="Start or extend a sum of the quantities that one cell sensed."),
    ] = 0.3
    error_refitting: Annotated[
        Probability, Meta(description="Fit a colour rule again, to the errors on training cases.")
    ] = 0.0
    error_covering: Annotated[
        Probability,
        Meta(description="Insert a colour rule that corrects errors on training cases."),
    ] = 0.0

    def __post_init__(self) -> None:
        if self.morphogens and self.frontier and self.registers < 2:
            raise ValueError("morphogens with a frontier need at least 2 registers")
        supplied_count = self.morphogens * (5 if self.frontier else self.messages)
        if (first := self.initial_genes + supplied_count) > self.max_genes:
            raise ValueError(f"a new genome has {first} genes, but max_genes is {self.max_genes}")
        if not self.order:
            raise ValueError("order is an empty list")
        for name in ("range", "retention"):
            value = getattr(self, name)
            if isinstance(value, tuple) and len(value) != self.messages:
                raise ValueError(f"{name} has {len(value)} values for {self.messages} messages")
        if not any(getattr(self, name, 0) for name in OPERATORS if name != "silent_deletion"):
            raise ValueError("every probability of variation is 0, so nothing can evolve")

    @property
    def orders(self) -> tuple[str, ...]:
        return self.order if isinstance(self.order, tuple) else (self.order,)

    @property
    def limits(self) -> Limits:
        return Limits(self.messages, self.registers, self.colour_registers, self.colours)

    @property
    def takes_samples(self) -> bool:
        """Whether an operator needs the cell samples of an evaluation."""
        return bool(self.gene_covering or self.boundary_shift or self.sum_covering)

    def create_empty_genome(self) -> layout.Genome:
        """Return a genome without genes, and without a frontier."""
        ranges = self.range if isinstance(self.range, tuple) else (self.range,)
        retention = RETENTIONS if self.retention is None else self.retention
        fractions = retention if isinstance(retention, tuple) else (retention,)
        retentions = tuple(round(fraction * layout.FULL_RETENTION) for fraction in fractions)
        count = self.messages
        return layout.Genome(self.orders[0], (ranges * count)[:count], (retentions * count)[:count])
