"""Grow a picture from one cell, keep it for ever, and heal it."""

import contextlib
import logging
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from msgspec import structs
from numpy.typing import NDArray

from islands._native.cells.pattern import GrowthTable, PatternEvaluator, PatternGrower, PatternGuide
from islands.config.experiment import Experiment
from islands.errors import InputError
from islands.genomes.cells import MAX_SITES, Organism, ProgramEnvironment
from islands.genomes.cells.layout import HIDDEN_COLOUR, MAX_GENES
from islands.picture import Picture
from islands.problems.cellular import CellsProblem
from islands.problems.pattern.connectivity import ConnectedTarget, connect_target
from islands.problems.pattern.legacy_target import read_legacy_target
from islands.problems.pattern.scenarios import Scenario, ScenarioSource, pack_scenarios
from islands.problems.pattern.settings import (
    ANNEALING_DEFAULTS,
    PatternSettings,
    get_genome_defaults,
)
from islands.problems.pattern.target import Target, read_target

# A solution has passed at least this many training scenarios, with wounds and without.
MIN_WOUND_COUNT, PERTURBED_SCENARIO_COUNT = 128, 32
HELD_OUT_COUNT = 200
# Growth gets this many steps more than the target's depth.
GROWTH_MARGIN = 4
TABLE_ROWS_PER_SITE = 16

Cells = NDArray[np.uint8]


def compute_organism_accuracy(cells: Cells, target: Cells) -> float:
    """Return the fraction of right sites, among those that are alive in either grid."""
    occupied = (cells > 0) | (target > 0)
    return float(np.mean((cells == target)[occupied])) if occupied.any() else 1.0


class Pattern(CellsProblem[PatternSettings]):
    """Version 1 read some files differently, and version 2 had no test of permanence."""

    version = 3
    settings_type = PatternSettings
    annealing_defaults = ANNEALING_DEFAULTS
    logged_fitness = "reported_score"

    def __init__(self, section: Mapping[str, Any], experiment: Experiment) -> None:
        super().__init__(section, experiment)
        self._target_data = experiment.read_file(self.settings.target)
        self.target, self.notes = self._read_target()
        settings = self.settings
        self.palette = self.target.palette
        rows, columns = self.shape = self.target.sites.shape
        self.start = settings.start or (rows // 2, columns // 2)
        if not (0 <= self.start[0] < rows and 0 <= self.start[1] < columns):
            raise InputError(
                f"problem.start = {list(self.start)} is outside the grid of {rows} rows and "
                f"{columns} columns, counted from 0"
            )
        colour_count = int(self.target.sites.max())
        max_genes = min(max(int(np.count_nonzero(self.target.sites)) // 64 * 64, 128), MAX_GENES)
        defaults = get_genome_defaults(experiment.get_section("genome"))
        is_old = bool(experiment.stored and experiment.stored.versions["problem"] < self.version)
        # An old run's genomes are printed as they were.
        defaults["simplify"] = not is_old
        self.choose_kind(colours=colour_count, max_genes=max_genes, **defaults)
        self.require_setting("colours", colour_count, "as in the target")
        self.simplification_evaluations = settings.shrink_evaluations
        if is_old and self.steps != (old_steps := 2 * max(*self.shape, 16)):
            # A stored run keeps the default that it was evolved for.
            self.steps = settings.steps or old_steps
            self.settings = structs.replace(settings, steps=self.steps)
        if settings.hold and settings.hold > self.steps:
            raise InputError(f"problem.hold = {self.hold} is more than the {self.steps} steps")

    def _read_target(self) -> Target:
        """A stored run keeps the target that it was evolved for, also when it is resumed."""
        if self.settings.target_reader:
            if not self._legacy_target:
                raise InputError(
                    f"release 0.2 cannot read {self.settings.target}. Remove problem.target_reader."
                )
            return self._legacy_target
        stored = self.experiment.stored
        if not (stored and stored.versions["problem"] == 1 and self._legacy_target):
            return read_target(self._target_data, self.settings)
        with contextlib.suppress(InputError):
            target = read_target(self._target_data, self.settings)
            if np.array_equal(target.picture.sites, self._legacy_target.picture.sites):
                return target
        self.settings = structs.replace(self.settings, target_reader="0.2")
        return self._legacy_target

    @cached_property
    def _legacy_target(self) -> Target | None:
        return read_legacy_target(self._target_data, self.settings)

    def run_startup_checks(self) -> None:
        # A replay checks every phase, and the run's summary already has the notes.
        if self.experiment.stored:
            return
        settings, logger = self.settings, logging.getLogger("islands")
        for note in self.notes:
            logger.warning("%s: %s", settings.target, note)
        for key in () if settings.wounds else ("wound_step", "wound_size"):
            if getattr(settings, key):
                logger.warning("problem.%s has no effect without problem.wounds = true", key)

    @cached_property
    def connected_target(self) -> ConnectedTarget:
        return connect_target(self.target.sites, self.start, self.settings.toroidal)

    @property
    def visible_target(self) -> Cells:
        """The connected target, with its hidden cells empty."""
        return self.connected_target.colours % HIDDEN_COLOUR

    @cached_property
    def steps(self) -> int:  # type: ignore[override]
        depth = self.connected_target.depth
        return self.settings.steps or 2 * max(*self.shape, 16, depth + GROWTH_MARGIN)

    @property
    def hold(self) -> int:
        return self.settings.hold or max(self.steps // 2, 1)

    @cached_property
    def scenario_source(self) -> ScenarioSource:
        settings, size = self.settings, self.settings.wound_size
        depth, growth_steps = self.connected_target.depth, self.steps - self.hold
        return ScenarioSource(
            living=self.connected_target.colours > 0,
            start=self.start,
            growth_steps=max(growth_steps, depth),
            # After a cut, growth may have to cross the whole organism.
            healing_steps=max(growth_steps, 2 * depth + GROWTH_MARGIN),
            hold=self.hold,
            update_rate=settings.update_rate,
            is_perturbed=settings.is_perturbed,
            has_wounds=settings.wounds > 0,
            wound_step=settings.wound_step,
            wound_sides=(size, size)
            if isinstance(size, int)
            else (size[0], size[1])
            if size
            else None,
        )

    @cached_property
    def training_scenarios(self) -> list[Scenario]:
        settings = self.settings
        count = PERTURBED_SCENARIO_COUNT * settings.is_perturbed
        count = max(settings.wounds, MIN_WOUND_COUNT) if settings.wounds else count
        return [Scenario(self.steps, self.hold), *self.scenario_source.draw_scenarios(count, False)]

    def create_grower(self, scenarios: Sequence[Scenario]) -> PatternGrower:
        """Return a native object that develops genomes in these scenarios."""
        settings = self.settings
        grid = self.kind.create_grid(*self.shape, toroidal=settings.toroidal)
        grid.set_perturbation(settings.update_rate, settings.noise)
        return PatternGrower(
            grid,
            self.connected_target.colours,
            self.start,
            *pack_scenarios(scenarios),
            settings.shape_weight,
            settings.any_step,
        )

    def create_evaluator(self) -> PatternEvaluator:
        grower = self.create_grower(self.training_scenarios)
        return PatternEvaluator(grower, self._create_guide(), self.kind.settings.takes_samples)

    def _create_guide(self) -> PatternGuide | GrowthTable | None:
        genome, scenarios = self.kind.settings, self.training_scenarios
        if not (genome.error_covering or genome.error_refitting):
            return None
        forced = self.create_grower(scenarios[:1])
        is_synchronous = set(genome.orders) == {"together"} and not genome.order_mutation
        if genome.frontier and not genome.morphogens and is_synchronous and len(scenarios) == 1:
            row_capacity = 1 << (TABLE_ROWS_PER_SITE * self.target.sites.size - 1).bit_length()
            table_grid = self.kind.create_grid(max(min(row_capacity, MAX_SITES) // 64, 1), 64)
            return GrowthTable(forced, table_grid)
        colour_test_probability = 0 if genome.morphogens and genome.frontier else 0.5
        return PatternGuide(forced, self.create_grower(scenarios), colour_test_probability)

    def evaluate_held_out(self, genome: bytes) -> float | None:
        """The fraction of exact developments or, under noise, of the organism's right sites."""
        if not (self.settings.wounds or self.settings.is_perturbed):
            return None
        scenarios = self.scenario_source.draw_scenarios(HELD_OUT_COUNT, True)
        exact_flags, states = self.develop_scenarios(genome, scenarios)
        if not self.settings.noise:
            return float(np.mean(exact_flags))
        target = self.visible_target
        return float(np.mean([compute_organism_accuracy(cells, target) for cells in states]))

    def develop_scenarios(
        self, genome: bytes, scenarios: Sequence[Scenario]
    ) -> tuple[list[bool], Iterator[Cells]]:
        """Return whether each scenario is exact, and its cells after the last step."""
        exact_flags = [flag for flag, _ in self.create_grower(scenarios).evaluate_scenarios(genome)]
        return exact_flags, (
            self.visible_target if is_exact else self._develop_scenario(genome, scenario)
            for scenario, is_exact in zip(scenarios, exact_flags, strict=True)
        )

    def _develop_scenario(self, genome: bytes, scenario: Scenario) -> Cells:
        organism = self.create_organism(genome, scenario.seed)
        if scenario.wound is not None:
            organism.settle(scenario.wound_step)
            organism.erase(scenario.wound)
        organism.settle(scenario.step_count - organism.age)
        return organism.cells

    def get_summary_fields(self, genome: bytes) -> dict[str, str]:
        grown, target = self.render_genome(genome).sites, self.target.sites
        occupied = (grown > 0) | (target > 0)
        origins = [gene.origin for gene in self.kind.unpack(genome).genes]
        hidden_count = np.count_nonzero(self.connected_target.colours == HIDDEN_COLOUR)
        notes = [f"{hidden_count:,} hidden cells connect its parts."] * bool(hidden_count)
        return {
            "organism": f"{compute_organism_accuracy(grown, target):.2%} of the "
            f"{occupied.sum():,} sites that are alive in it or in the target are right. "
            f"An empty grid scores {np.mean(target == 0):.4g}.",
            "genes": f"{len(origins):,}, of which {origins.count('supplied')} were supplied",
            "target": " ".join([*self.notes, *notes]),
        }

    def create_organism(self, genome: bytes, seed: int = 0) -> Organism:
        """A scenario's `seed` other than 0 turns on the update rate and the noise."""
        return self.kind.create_organism(
            genome,
            self.shape,
            first_site=self.start,
            toroidal=self.settings.toroidal,
            seed=seed,
            update_rate=self.settings.update_rate if seed else 1,
            noise=self.settings.noise if seed else 0,
        )

    def get_program_environment(self) -> ProgramEnvironment:
        toroidal = self.settings.toroidal
        return ProgramEnvironment(self.steps, toroidal=toroidal, first_site=self.start)

    def render_target(self) -> Picture:
        return self.target

    def render_genome(self, genome: bytes) -> Picture:
        if not self.settings.any_step:
            return super().render_genome(genome)
        states = self.develop(genome).cells[1:]
        return Picture(
            states[(states == self.target.sites).sum(axis=(1, 2)).argmax()], self.palette
        )
