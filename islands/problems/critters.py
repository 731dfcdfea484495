"""Bayne's critters: a generation competes for food in one world, and fitness is the lifetime."""

import functools
from collections.abc import Mapping
from typing import Annotated, Any

import numpy as np
from msgspec import Meta
from numpy.typing import NDArray

from islands._native.critter.world import MAX_POPULATION, MAX_TICKS, WorldEvaluator
from islands.config.experiment import Experiment
from islands.config.settings import Settings, parse_settings
from islands.errors import InputError
from islands.genomes.critter import CritterKind
from islands.problems import Problem

# The built-in schemes that score a whole generation at once, and never compare a child's score with
# its parent's.
SUPPORTED_SCHEMES = ("generational", "ooops", "random")
UNSUPPORTED_SCHEMES = ("default", "steady-state")

SideLength = Annotated[int, Meta(ge=2, le=1024)]
Energy = Annotated[int, Meta(ge=1, le=1_000_000)]


class CrittersSettings(Settings, frozen=True):
    rows: Annotated[SideLength, Meta(description="The height of the world, a torus.")] = 64
    columns: Annotated[SideLength, Meta(description="The width of the world.")] = 64
    density: Annotated[float, Meta(ge=0, le=1, description="The fraction of sites with food.")] = (
        0.15
    )
    patch: Annotated[
        int, Meta(ge=1, le=64, description="Food lies in squares of this side. 1 scatters it.")
    ] = 1
    start_energy: Annotated[Energy, Meta(description="Initial energy. An instruction costs 1.")] = (
        64
    )
    food_energy: Annotated[Energy, Meta(description="The energy of a meal.")] = 64
    pheromones: Annotated[
        bool,
        Meta(description="Critters that eat leave a scent, inside which a second program runs."),
    ] = False
    well_fed: Annotated[
        Energy, Meta(description="A meal that leaves this much energy emits a scent.")
    ] = 128
    scent_range: Annotated[
        int, Meta(ge=0, le=32, description="How many sites the scent spreads in each direction.")
    ] = 2
    scent_ticks: Annotated[Energy, Meta(description="How many ticks a scent lasts.")] = 8

    def __post_init__(self) -> None:
        if self.patch > min(self.rows, self.columns):
            raise ValueError(f"patch = {self.patch} does not fit into the world")
        if self.start_energy + self.food_count * self.food_energy > MAX_TICKS:
            raise ValueError(
                f"with {self.food_count:,} meals of {self.food_energy:,}, a critter could outlive "
                f"the limit of {MAX_TICKS:,} ticks"
            )

    @property
    def food_count(self) -> int:
        return round(self.density * self.rows * self.columns)


class PopulationSettings(Settings, frozen=True):
    """The key of `[search]` that the world needs before the scheme is created."""

    population: Annotated[int, Meta(ge=1, le=MAX_POPULATION)] = 20


class Critters(Problem[CrittersSettings]):
    """The problem "critters". Its search defaults are those of Bayne's applet."""

    settings_type = CrittersSettings
    supported_kinds = ("critter",)
    work_unit = "critter steps"
    needs_joint_evaluation = True
    kind: CritterKind

    def __init__(self, section: Mapping[str, Any], experiment: Experiment) -> None:
        super().__init__(section, experiment)
        program_count = 1 + self.settings.pheromones
        if self.choose_kind(programs=program_count).settings.programs != program_count:
            raise InputError("genome.programs must be 2 with problem.pheromones, and otherwise 1")
        search = experiment.get_section("search")
        user_settings = {key: value for key, value in search.items() if key == "population"}
        self.population_size = parse_settings(
            PopulationSettings, user_settings, "search"
        ).population

    def get_preferred_scheme(self) -> str | None:
        return "generational"

    def get_search_defaults(
        self, scheme: str, user_settings: Mapping[str, Any]
    ) -> Mapping[str, Any]:
        if scheme in UNSUPPORTED_SCHEMES:
            raise InputError(
                f"a generation of critters must live together, which the {scheme} scheme "
                f"does not allow. Choose from: {', '.join(SUPPORTED_SCHEMES)}."
            )
        defaults: dict[str, Any] = {"population": self.population_size}
        if scheme != "generational":
            return defaults
        if user_settings.get("elite") == self.population_size:
            raise InputError(
                f"search.elite must be less than the population, {self.population_size}, "
                "or no children are created"
            )
        defaults |= {"selection": "roulette", "elite": self.population_size // 2}
        if not user_settings.keys() & {"crossover", "mutation", "reproduction"}:
            defaults |= {"crossover": 1.0, "mutation": 0.0}
        return defaults

    def create_evaluator(self) -> WorldEvaluator:
        effects, max_length = list(self.kind.generate_effects()), self.kind.settings.max_length
        return WorldEvaluator(self.settings, effects, self.population_size, max_length)

    @functools.cached_property
    def world(self) -> WorldEvaluator:
        """An evaluator for simulations outside the search."""
        return self.create_evaluator()

    def evaluate_held_out(self, genome: bytes) -> float:
        return self.world.evaluate_held_out(genome)

    def compute_eaten_fraction(self, lifetimes: NDArray[np.int32]) -> float:
        """Return the fraction of all food that was eaten, from lifetimes with one row per world."""
        meal_counts = (lifetimes - self.settings.start_energy) // self.settings.food_energy
        return float(meal_counts.sum()) / max(len(lifetimes) * self.settings.food_count, 1)
