"""The view of any multicellular champion: its development, its genes and what each one does."""

import contextlib
import functools
from collections.abc import Callable, Iterator

from matplotlib.figure import Figure

from islands.analysis.report.page import (
    Deferred,
    Grid,
    Listing,
    Note,
    Part,
    Player,
    Plot,
    Summary,
)
from islands.analysis.report.views.base import View
from islands.analysis.report.views.cells import knockouts, network, strips
from islands.analysis.report.views.cells.development import DevelopmentRenderer, FrameSequence
from islands.analysis.report.views.cells.knockouts import PrunedGenome
from islands.analysis.report.views.cells.tiles import draw_tiles
from islands.genomes.cells.codegen import generate_program
from islands.genomes.cells.layout import FIRST_REGISTER, Genome
from islands.genomes.cells.simplification import renumber_module_registers, simplify_genome
from islands.problems.cellular import PALETTE, CellsProblem

# The development that is shown if the problem defines none.
DEFAULT_SHAPE, DEFAULT_STEP_COUNT = (16, 16), 32
MAX_DISPLAYED_REGISTER_COUNT = 6
SHADES_CAPTION = (
    "A message is dark where it is absent, and its shades follow the square root. A numeric "
    "register is white at 0, red above and blue below."
)
ORIGIN_DESCRIPTIONS = {
    "supplied": "Supplied to evolution, and marked `supplied`",
    "library": "From the module library, and marked `library`",
}


class CellsView(View):
    """Every part is built on demand, so that exporting one figure does not compute the others."""

    def build_parts(self) -> Iterator[Part]:
        if not self.run.has_current_kind(-1):
            yield Note(
                "This genome was evolved under an earlier version of the cell model, and is shown "
                "under the current one, so its development and its score may differ."
            )
        yield from self.build_notes()
        yield Deferred(lambda: [Summary(self.problem.get_summary_fields(self.genome))])
        yield from self.build_development_parts()
        yield Deferred(self._build_listings)
        if self.printed_genome.genes:
            yield from self.build_gene_plots()

    # Development.

    @functools.cached_property
    def renderer(self) -> DevelopmentRenderer:
        """The renderer of the displayed development."""
        problem = self.problem
        if isinstance(problem, CellsProblem):
            return DevelopmentRenderer(
                problem.create_organism, problem.shape, problem.steps, problem.palette
            )
        create_organism = functools.partial(self.kind.create_organism, shape=DEFAULT_SHAPE)
        return DevelopmentRenderer(create_organism, DEFAULT_SHAPE, DEFAULT_STEP_COUNT, PALETTE)

    @functools.cached_property
    def development(self) -> FrameSequence:
        """The champion's development, with registers numbered as in its listing."""
        operands = {item.a for gene in self.printed_genome.genes for item in gene.code}
        indices = {
            (operand.variable - FIRST_REGISTER) // 2
            for operand in operands
            if operand.is_register and not (operand.holds_colour or operand.slot)
        }
        indices &= set(range(self.kind.settings.registers))
        return self.renderer.record_development(
            renumber_module_registers(self.kind.unpack(self.genome)).to_bytes(),
            self.get_displayed_step_count(),
            sorted(indices)[:MAX_DISPLAYED_REGISTER_COUNT],
        )

    def get_displayed_step_count(self) -> int:
        """Return the steps of the champion's displayed development."""
        return self.renderer.step_count

    def build_notes(self) -> Iterator[Note]:
        """Yield what the reader must know if the development shown is not the evaluated one."""
        if isinstance(self.problem, CellsProblem):
            return
        if self.run.omits_inputs:
            yield Note(
                "The problem's inputs are omitted, so these pictures show the genome growing "
                "from one cell on a default grid."
            )
            return
        yield Note(
            "The fitness function controls the organism in its own way. These pictures show it "
            "growing from one cell, without inputs."
            + " With `--trust-code`, the function is run to find the silent genes and to score "
            "the knock-outs." * (not self.run.can_evaluate)
        )

    def build_development_parts(self) -> Iterator[Part]:
        """Yield the parts between the summary and the genome."""
        yield Deferred(lambda: [self._build_development_player()])
        yield from self.build_plots()

    def build_reference_panels(self) -> list[Grid]:
        """Return the static panels that precede the cells in the player."""
        target = self.problem.render_target()
        if not target or self.renderer.is_one_dimensional:
            return []
        return [self.renderer.create_static_panel("target", target.sites)]

    def build_animation(self) -> Player | None:
        return self._build_development_player()

    def _build_development_player(self) -> Player:
        renderer, development = self.renderer, self.development
        caption = "The cells" + (
            f", and their variables. {SHADES_CAPTION}" if development.variables else "."
        )
        caption += " Time runs down." * renderer.is_one_dimensional
        panels = [*self.build_reference_panels(), *renderer.create_panels(development)]
        return Player("development", "Development", caption, development.labels, panels)

    def build_plots(self) -> Iterator[Plot]:
        if self.renderer.is_one_dimensional:
            draw = functools.partial(self._draw_panels, strips.draw_diagrams)
            yield Plot("strip", "Cells and variables over time", SHADES_CAPTION, draw)
            return
        yield self.build_strip()
        draw = functools.partial(self._draw_panels, strips.draw_variables)
        yield Plot("messages", "Cells, messages and registers", SHADES_CAPTION, draw)

    def build_strip(self) -> Plot:
        """Return the figure `strip` of a two-dimensional organism."""

        def draw(figure: Figure) -> None:
            panel = self.renderer.create_panel("cells", self.development.cells)
            tiles = strips.create_frame_tiles(panel, self.development)
            draw_tiles(figure, [tiles], strips.FRAMES_PER_ROW)

        return Plot("strip", "Steps of development", "", draw)

    def _draw_panels(self, draw: Callable[..., None], figure: Figure) -> None:
        draw(figure, self.renderer.create_panels(self.development), self.development)

    def generate_script(self) -> str:
        """Return the champion as the JavaScript module that `export program` writes."""
        environment = self.problem.get_program_environment()
        return generate_program(self.kind.unpack(self.genome), environment, "js")

    # Genes.

    @functools.cached_property
    def printed_genome(self) -> Genome:
        """The champion as `islands show` prints it."""
        return self._simplify_genome(renumber_module_registers(self.kind.unpack(self.genome)))

    def _simplify_genome(self, genome: Genome) -> Genome:
        return simplify_genome(genome) if self.kind.settings.simplify else genome

    @functools.cached_property
    def pruned(self) -> PrunedGenome:
        """The genome that the listing, the network and the knock-outs show."""
        genome, is_complete = self.prune_genome()
        return PrunedGenome(self._simplify_genome(genome), is_complete)

    def prune_genome(self) -> PrunedGenome:
        """Return the printed genome without its silent genes, if it can be evaluated."""
        if not self.run.can_evaluate:
            return PrunedGenome(self.printed_genome)
        with knockouts.open_scorer(self.problem) as scorer:
            measures = [scorer, *self.list_extra_measures()]
            return knockouts.remove_silent_genes(self.printed_genome, self.renderer, measures)

    def list_extra_measures(self) -> list[Callable[[bytes], object]]:
        """Return the functions of a genome, besides its score, that a silent gene cannot change."""
        return []

    def build_listing(self) -> Listing:
        genome, is_complete = self.pruned
        sentences = [f"{len(genome.genes)} genes."]
        for origin, description in ORIGIN_DESCRIPTIONS.items():
            if count := sum(gene.origin == origin for gene in genome.genes):
                sentences.append(f"{description}: {count}.")
        if silent_count := len(self.kind.unpack(self.genome).genes) - len(genome.genes):
            sentences.append(
                f"Silent genes, which change neither the score nor the development, are omitted: "
                f"{silent_count}."
            )
        if not is_complete:
            sentences.append("The search for silent genes timed out, so some may remain.")
        return Listing("Genome", self.kind.format_genome(genome.to_bytes()), " ".join(sentences))

    def _build_listings(self) -> Iterator[Listing]:
        yield self.build_listing()
        if self.pruned.genome != self.printed_genome:
            yield Listing("The whole genome", self.kind.format_genome(self.genome), collapsed=True)

    def build_gene_plots(self) -> Iterator[Plot]:
        """Yield the figures `network` and `knockouts`."""
        yield self.build_network()
        caption = "The outcome of development without each of the genes listed above"
        caption += ", and the score." if self.run.can_evaluate else "."
        caption += " Small changes are outlined." * (not self.renderer.is_one_dimensional)
        yield Plot("knockouts", "Knock-outs", caption, self._draw_knockouts)

    def build_network(self) -> Plot:
        """Return the figure `network`."""
        return Plot(
            "network",
            "Regulatory network",
            network.CAPTION,
            lambda figure: network.draw_network(figure, self.pruned.genome.genes),
        )

    def _draw_knockouts(self, figure: Figure) -> None:
        genome, can_evaluate = self.pruned.genome, self.run.can_evaluate
        with (
            knockouts.open_scorer(self.problem) if can_evaluate else contextlib.nullcontext()
        ) as scorer:
            knockouts.draw_knockouts(figure, genome, self.render_outcome, scorer)

    def render_outcome(self, genome: bytes) -> Grid:
        """Return the picture that stands for a genome among the knock-outs."""
        return self.renderer.render_outcome(genome)
