"""Meta-GP: a second population of Push programs acts as the variation operators."""

from collections.abc import Mapping
from typing import Annotated, Any

from msgspec import Meta

from islands._native.core.evaluator import Evaluator
from islands._native.core.search_loop import SearchLoop
from islands._native.push.meta import MetaGenerational, decode_variation_programs
from islands.config.settings import Probability
from islands.errors import InputError
from islands.genomes.push import PushKind
from islands.individual import SearchState
from islands.problems import Problem
from islands.schemes.genetic import GeneticScheme, GeneticSettings

# Keys of GeneticSettings that have no effect, since the variation programs replace the operators.
UNSUPPORTED_KEYS = (
    *("crossover", "mutation", "reproduction", "children", "variation", "donors"),
    *("rates", "strengths", "half_life"),
)


class MetaSettings(GeneticSettings, frozen=True):
    """The `[search]` section of the scheme "meta"."""

    operators: Annotated[
        int, Meta(ge=1, le=10_000, description="Variation programs on each island.")
    ] = 32
    operator_size: Annotated[
        int, Meta(ge=1, le=1000, description="The maximum size of a variation program, in points.")
    ] = 16
    operator_instructions: Annotated[
        tuple[str | int | float | bool, ...],
        Meta(min_length=1, description="Their instruction set, as in genome.instructions."),
    ] = ("ZIP",)
    turnover: Annotated[
        Probability, Meta(description="The approximate fraction of them replaced per generation.")
    ] = 0.25

    def __post_init__(self) -> None:
        super().__post_init__()
        defaults = GeneticSettings()
        for key in UNSUPPORTED_KEYS:
            if getattr(self, key) != getattr(defaults, key):
                raise ValueError(f"the meta scheme evolves its own variation, so it takes no {key}")


class MetaGP(GeneticScheme[MetaSettings]):
    """A generational scheme whose variation programs produce both the children and each other."""

    settings_type = MetaSettings

    def __init__(self, section: Mapping[str, Any], problem: Problem[Any]) -> None:
        super().__init__(section, problem)
        if not isinstance(problem.kind, PushKind):
            raise InputError(f"the meta scheme varies push genomes, not {problem.kind.name}")
        if problem.kind.settings.variation != "gp":
            raise InputError(
                "the meta scheme evolves its own variation: leave genome.variation out"
            )
        size, instructions = self.settings.operator_size, self.settings.operator_instructions
        try:
            self.operator_kind = PushKind(
                {"instructions": instructions, "max_size": size, "initial_size": size}
            )
        except InputError as error:
            raise InputError(str(error).replace("genome.", "search.operator_")) from None

    def create_search_loop(self, evaluator: Evaluator, seed: int, island: int) -> SearchLoop:
        search_loop = self.create_genetic_loop(MetaGenerational, evaluator, seed, island)
        search_loop.create_variation_programs(
            self.operator_kind.native, self.settings.operators, self.settings.turnover
        )
        return search_loop

    def get_variation_programs(self, state: SearchState) -> list[tuple[float, str]]:
        """Return the mean credit per child and the text of an island's programs, best first."""
        programs = decode_variation_programs(
            state.algorithm_state, self.settings.operators, self.settings.operator_size
        )
        format_genome = self.operator_kind.format_genome
        return sorted(((credit, format_genome(code)) for credit, code in programs), reverse=True)
