"""The base classes of the problems for cells genomes."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, NamedTuple

import numpy as np
from msgspec import Meta
from numpy.typing import NDArray

from islands._native.cells.grid import CellGrid
from islands._native.cells.task import TaskEvaluator
from islands.config.settings import SettingsT
from islands.errors import InputError
from islands.genomes.cells import CellsKind, Development, Organism, ProgramEnvironment
from islands.genomes.cells.layout import MAX_MESSAGES, MAX_RANGE
from islands.genomes.cells.organism import BlockWound
from islands.picture import Colour, Picture
from islands.problems import Problem

Steps = Annotated[int, Meta(ge=1, le=100_000)]
IntegerArray = NDArray[np.integer[Any]]

# Blue, white and red, then more that the colour-blind can tell apart.
PALETTE: tuple[Colour, ...] = (
    (0, 90, 181),
    (240, 240, 240),
    (220, 50, 32),
    (240, 228, 66),
    (0, 158, 115),
    (86, 180, 233),
    (230, 159, 0),
    (204, 121, 167),
    (110, 110, 110),
)
# A grid of about this many sites stays in the first-level cache.
BATCH_SITES = 1280
MAX_LANE_COUNT = 32
MAX_CASE_SITES = 1 << 24


class CellsProblem(Problem[SettingsT]):
    """A problem that develops organisms on a grid.

    Attributes:
        shape: The rows and columns of the grid on which the champion is displayed.
        steps: The steps of its development there.
        palette: The colours of the cell colours from 1.
    """

    supported_kinds = ("cells",)
    work_unit = "site-steps"
    kind: CellsKind
    shape: tuple[int, int]
    steps: int
    palette = PALETTE

    @abstractmethod
    def create_organism(self, genome: bytes) -> Organism:
        """Return the organism to display, before its first step."""

    @abstractmethod
    def render_target(self) -> Picture:
        """Return what that organism should become. In a task, empty sites are not judged."""

    @abstractmethod
    def get_program_environment(self) -> ProgramEnvironment:
        """Return how an exported program must run a genome, to compute what the problem does."""

    def choose_kind(self, **defaults: Any) -> Any:
        # A problem may start without random genes, but random search has nothing else.
        if self.experiment.get_section("search").get("scheme") == "random":
            defaults.pop("initial_genes", None)
        return super().choose_kind(**defaults)

    def get_library_inputs(self) -> object:
        """Return the values that decide the problem's module library, or None if it has none."""
        return None

    def needs_genome_conversion(self, previous: Problem[Any]) -> bool:
        """Genome bytes name a module by its index in the library. Their text does not."""
        return super().needs_genome_conversion(previous) or (
            isinstance(previous, CellsProblem)
            and previous.get_library_inputs() != self.get_library_inputs()
        )

    def develop(self, genome: bytes, wounded: bool = False) -> Development:
        """Return every state of the displayed organism, optionally with the displayed wound."""
        organism = self.create_organism(genome)
        return organism.develop(self.steps, self.get_displayed_wound() if wounded else None)

    def get_displayed_wound(self) -> BlockWound:
        """Return a block next to the middle, just after half of the steps."""
        height, width = (max(side // 4, 1) for side in self.shape)
        step = min(self.steps // 2 + 1, self.steps)
        return step, self.shape[0] // 4, self.shape[1] // 4, height, width

    def render_genome(self, genome: bytes) -> Picture:
        organism = self.create_organism(genome)
        organism.settle(self.steps)
        return Picture(organism.cells, self.palette)

    def passes_held_out(self, genome: bytes, held_out: float | None) -> bool:
        return held_out is None or held_out == 1

    def to_user_score(self, score: float) -> float:
        # An exact genome's score may exceed 1, by a tie-break for its size.
        return super().to_user_score(min(score, 1.0))

    def require_setting(self, key: str, minimum: int, reason: str) -> None:
        """Raise InputError if the `[genome]` setting `key` is below `minimum`."""
        if getattr(self.kind.settings, key) < minimum:
            raise InputError(f"genome.{key} must be at least {minimum}, {reason}")


class LossWeights(NamedTuple):
    """A score is 1 - loss / total. The weights are integers, so that sums are exact."""

    # The loss for a site that should have colour 1 and has not, and for any other wrong site.
    first: float
    other: float
    # The loss for a case with any wrong site.
    failure: float
    total: float


@dataclass(frozen=True)
class Cases:
    """Cases of a task. Arrays are indexed [case, row, column]."""

    cells: IntegerArray
    # The expected final colours, and 0 at sites that are not judged.
    targets: IntegerArray
    weights: LossWeights
    # For each message that has sources, the amounts that are added in every step.
    sources: Mapping[int, IntegerArray] = field(default_factory=dict)
    # Whether cells can be born only where there was one at the start.
    is_confined: bool = False
    # If not 0, an evaluation is abandoned once its loss so far exceeds its pro rata limit by this
    # many standard errors of a count of failures.
    abandon_margin: float = 0


class CellsTask(CellsProblem[SettingsT]):
    """A problem whose cases develop side by side in the SIMD lanes.

    Attributes:
        hold: How many of the last steps are judged.
        range_limits: The maximum range of each message.
        synchronous: Whether cells update together, whatever order a genome has.
    """

    toroidal = False
    hold = 1
    range_limits = (MAX_RANGE,) * MAX_MESSAGES
    synchronous = False

    @abstractmethod
    def draw_training_cases(self, case_seed: int) -> Cases:
        """Return the search's cases, or validation cases if `case_seed` is at most their count."""

    @abstractmethod
    def iter_held_out_cases(self) -> Iterable[Cases]:
        """Yield the held-out cases, in chunks that fit in memory."""

    @abstractmethod
    def compute_baselines(self) -> dict[str, float]:
        """Return the held-out scores of rules that need no search, by name."""

    @abstractmethod
    def create_evaluator(self) -> TaskEvaluator: ...

    def get_summary_fields(self, genome: bytes) -> dict[str, str]:
        baselines = self.compute_baselines().items()
        return {"baseline": ", ".join(f"{score:.4g} by {name}" for name, score in baselines)}

    def get_displayed_cases(self) -> Cases:
        """Return cases of which pictures show the first."""
        return next(iter(self.iter_held_out_cases()), None) or self.draw_training_cases(0)

    @property
    def lane_count(self) -> int:
        """The cases that develop at once: a power of two."""
        capacity = max(BATCH_SITES // (self.shape[0] * self.shape[1]), 1)
        return min(1 << capacity.bit_length() - 1, MAX_LANE_COUNT)

    def create_grid(self, shape: tuple[int, ...], case_count: int) -> CellGrid:
        """Return an empty grid with this task's topology and limits."""
        grid = self.kind.create_grid(shape[0], shape[1], cases=case_count, toroidal=self.toroidal)
        grid.synchronous, grid.range_limits = self.synchronous, bytes(self.range_limits)
        return grid

    def create_task_evaluator(
        self,
        score_resolution: float,
        resample_interval: int = 0,
        validation_count: int = 0,
        evaluator_type: type[TaskEvaluator] = TaskEvaluator,
    ) -> TaskEvaluator:
        """Return an evaluator of `draw_training_cases`. See native/core/evaluator.pxd."""
        return evaluator_type(
            self.create_grid(self.shape, self.lane_count),
            self.steps,
            self.hold,
            self.draw_training_cases,
            score_resolution,
            resample_interval,
            validation_count,
            self.needs_case_errors,
            self.kind.settings.takes_samples,
        )

    def check_size(self, case_count: int) -> None:
        """Raise InputError if this many cases have too many sites."""
        if case_count * self.shape[0] * self.shape[1] > MAX_CASE_SITES:
            raise InputError(
                f"{case_count:,} cases on {self.shape[0]} rows and {self.shape[1]} columns are "
                f"over the limit of {MAX_CASE_SITES:,} sites in all"
            )

    def evaluate_held_out(self, genome: bytes) -> float | None:
        evaluator, total, count = self.create_task_evaluator(1), 0.0, 0
        for cases in self.iter_held_out_cases():
            total += evaluator.score_cases(genome, cases) * len(cases.targets)
            count += len(cases.targets)
        return total / count if count else None

    def create_organism(self, genome: bytes) -> Organism:
        cases, grid = self.get_displayed_cases(), self.create_grid(self.shape, 1)
        organism = Organism(self.kind, grid, genome, has_cases=False, seed=0)
        organism.reset(cases.cells[0])
        if cases.is_confined:
            organism.block(cases.cells[0] == 0)
        for message, amounts in cases.sources.items():
            organism.feed(message, amounts[0])
        return organism

    def render_target(self) -> Picture:
        return Picture(self.get_displayed_cases().targets[0].astype(np.uint8), self.palette)

    def get_program_environment(self) -> ProgramEnvironment:
        if self.get_displayed_cases().sources:
            raise InputError(
                f"the problem {self.name!r} feeds its cells through message sources, which a grid "
                "of colours cannot express, so its program cannot be exported"
            )
        return ProgramEnvironment(
            self.steps,
            toroidal=self.toroidal,
            synchronous=self.synchronous,
            max_range=max(self.range_limits),
        )


class StableRandom:
    """Random arrays from raw bits, which unlike NumPy's distributions never change with it."""

    def __init__(self, *seed: int) -> None:
        self._source = np.random.PCG64(seed)

    def draw_integers(self, limit: int | IntegerArray, *shape: int) -> NDArray[np.int64]:
        """Return integers from 0 to below `limit`."""
        return (self._draw_bits(shape) >> 32).astype(np.int64) * limit >> 32

    def draw_permutations(self, *shape: int) -> NDArray[np.intp]:
        """Return a permutation along the last axis."""
        return self._draw_bits(shape).argsort(kind="stable")

    def _draw_bits(self, shape: tuple[int, ...]) -> NDArray[np.uint64]:
        return self._source.random_raw(shape)
