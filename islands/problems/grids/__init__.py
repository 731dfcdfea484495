"""Learn a cell program from pairs of input and output grids."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from msgspec import structs
from numpy.typing import ArrayLike

from islands._native.cells.examples import ExampleEvaluator, ExampleSet
from islands.config.experiment import BUILTIN_DIRECTORY, Experiment
from islands.errors import InputError
from islands.genomes.cells import Organism, ProgramEnvironment
from islands.genomes.cells.layout import MAX_COLOURS
from islands.picture import Colour, Picture
from islands.problems.cellular import CellsProblem
from islands.problems.grids import prediction
from islands.problems.grids.settings import (
    ANNEALING_DEFAULTS,
    DEFAULT_STOP,
    GENOME_DEFAULTS,
    GridsSettings,
)
from islands.problems.grids.task_files import Grid, Pair, convert_pair, parse_task
from islands.problems.grids.training import (
    build_example_set,
    create_packed_grid,
    get_training_step_count,
    pack_pairs,
)
from islands.user_code.loader import UserFunction

# ARC's colours 1 to 9. Its colour 0 is drawn as an empty site.
PALETTE: tuple[Colour, ...] = (
    (0, 116, 217),
    (255, 65, 54),
    (46, 204, 64),
    (255, 220, 0),
    (170, 170, 170),
    (240, 18, 190),
    (255, 133, 27),
    (127, 219, 255),
    (135, 12, 37),
)
MAX_TRAINING_SITES = 1 << 21
# A generator is trained at up to this many sizes, with about this many sites at each.
MAX_SIZE_COUNT, SITES_PER_SIZE, MIN_PAIRS_PER_SIZE, MAX_PAIRS_PER_SIZE = 11, 2000, 8, 24
# How many generated pairs an archive keeps for its report.
STORED_PAIR_COUNT = 4
GENERATORS_FILE = "generators.py"
BUILTIN_GENERATORS = (f"{GENERATORS_FILE}:make_fill_pair", f"{GENERATORS_FILE}:make_maze_pair")


class Grids(CellsProblem[GridsSettings]):
    """Every site holds a cell with an input colour, and must settle on its output colour."""

    settings_type = GridsSettings
    annealing_defaults = ANNEALING_DEFAULTS
    default_stop = DEFAULT_STOP
    logged_fitness = "reported_score"
    palette = PALETTE

    def __init__(self, section: Mapping[str, Any], experiment: Experiment) -> None:
        super().__init__(section, experiment)
        settings = self.settings
        self.generator = (
            UserFunction(experiment, settings.generator) if settings.generator else None
        )
        names = self._list_task_files(settings.examples) if settings.examples else []
        if settings.examples and names != [settings.examples]:
            self.input_directories = (f"{settings.examples.rstrip('/')}/",)
        self.tasks = [parse_task(experiment.read_file(name), name) for name in names]
        if not self.generator:
            self._check_site_count(self.training_pairs)
        self.choose_kind(**GENOME_DEFAULTS)
        self.require_setting("colours", MAX_COLOURS, "for the colours 0 to 9")
        for key in ("registers", "colour_registers") if settings.modules else ():
            self.require_setting(
                key, 32, "for the library's modules. Or set problem.modules = false"
            )
        if self.kind.settings.orders != ("together",) or self.kind.settings.order_mutation:
            raise InputError("the cells of `grids` update together: leave out genome.order")
        self.simplification_evaluations = settings.shrink

    def _check_site_count(self, pairs: Sequence[Pair]) -> None:
        if (site_count := sum(pair.input.size for pair in pairs)) > MAX_TRAINING_SITES:
            raise InputError(
                f"the training pairs of {self.settings.examples or self.settings.generator} have "
                f"at least {site_count:,} sites, and the limit is {MAX_TRAINING_SITES:,}"
            )

    def _list_task_files(self, name: str) -> list[str]:
        prefix, path = f"{name.rstrip('/')}/", self.experiment.resolve_path(name)
        # An experiment from an archive, or from rank 0, has the directory's files already.
        if names := sorted(item for item in self.experiment.files if item.startswith(prefix)):
            return names
        if name in self.experiment.files or not path.is_dir():
            return [name]
        files = (item.name for item in path.iterdir() if item.suffix.lower() == ".json")
        if names := sorted(prefix + file for file in files if not file.startswith(".")):
            return names
        raise InputError(f"the directory {path} has no .json file")

    @property
    def runs_user_code(self) -> bool:
        name = self.settings.generator
        if name in BUILTIN_GENERATORS and self.experiment.trusted:
            builtin_source = (BUILTIN_DIRECTORY / GENERATORS_FILE).read_bytes()
            return self.experiment.files.get(GENERATORS_FILE) != builtin_source
        return name is not None

    def generate_pair(self, size: int, index: int, is_held_out: bool) -> Pair:
        """Call the generator. The same arguments give the same pair."""
        assert self.generator
        result = self.generator(np.random.default_rng([is_held_out, size, index]), size)
        if not isinstance(result, tuple | list) or len(result) != 2:
            raise InputError(f"{self.generator.display_name} must return an input and an output")
        return convert_pair(result[0], result[1], f"{self.generator.display_name} at size {size}")

    @functools.cached_property
    def training_pairs(self) -> list[Pair]:
        if not self.generator:
            return [pair for task in self.tasks for pair in task.training_pairs]
        low, high = self.settings.min_size, self.settings.max_size
        sizes = {
            low + (high - low) * index // (MAX_SIZE_COUNT - 1) for index in range(MAX_SIZE_COUNT)
        }
        pairs = []
        for size in sorted(sizes):
            first = self.generate_pair(size, 0, False)
            count = min(
                max(SITES_PER_SIZE // first.input.size, MIN_PAIRS_PER_SIZE), MAX_PAIRS_PER_SIZE
            )
            pairs += [first, *(self.generate_pair(size, index, False) for index in range(1, count))]
            self._check_site_count(pairs)
        return pairs

    def iter_held_out_pairs(self) -> Iterator[Pair]:
        """Yield the test pairs, or the generator's pairs at the held-out size."""
        settings = self.settings
        yield from (pair for task in self.tasks for pair in task.test_pairs)
        size = settings.held_out_size or 2 * settings.max_size + 1
        for index in range(settings.held_out if self.generator else 0):
            yield self.generate_pair(size, index, True)

    def run_startup_checks(self) -> None:
        """Call a generator at every size."""
        next(self.iter_held_out_pairs(), None)
        self._check_site_count(self.training_pairs)

    @functools.cached_property
    def _example_set(self) -> ExampleSet:
        """The islands of a rank share it, since it holds only what follows from the examples."""
        canvases = pack_pairs(self.training_pairs)
        for canvas in canvases:
            canvas.step_count = self.settings.steps or canvas.step_count
        create_grid = functools.partial(create_packed_grid, self.kind)
        return build_example_set(canvases, create_grid, self.settings.modules)

    def get_library_inputs(self) -> object:
        settings = structs.replace(self.settings, shrink=0, held_out=0, held_out_size=None)
        return settings, self.experiment.files

    def create_evaluator(self) -> ExampleEvaluator:
        case_count = len(self.training_pairs) * self.needs_case_errors
        return ExampleEvaluator(self._example_set, case_count, self.kind.settings.takes_samples)

    def create_input_organism(self, genome: bytes, grid: Grid) -> Organism:
        """Return the organism with a cell of the input's colour on every site."""
        return prediction.create_input_organism(self.kind, genome, grid)

    def predict(self, genome: bytes, grid: ArrayLike) -> Grid:
        """Return the colours on which the program settles for an input grid."""
        return prediction.predict_grid(self.kind, genome, grid, self.settings.steps)

    def get_step_limit(self, grid: Grid) -> int:
        """Return the steps after which a prediction is taken, if it has no fixed point."""
        return prediction.get_step_limit(grid, self.settings.steps)

    def is_exact(self, genome: bytes, pair: Pair) -> bool:
        return np.array_equal(self.predict(genome, pair.input), pair.output)

    def evaluate_held_out(self, genome: bytes) -> float | None:
        results = [self.is_exact(genome, pair) for pair in self.iter_held_out_pairs()]
        return sum(results) / len(results) if results else None

    def build_artifacts(self, best_genome: bytes, genomes: Sequence[bytes]) -> dict[str, Any]:
        """Keep a few generated pairs, so that the run can be shown without its generator."""
        if not self.generator:
            return {}
        pairs = self.training_pairs[-STORED_PAIR_COUNT:]
        return {"pairs": [[pair.input.tolist(), pair.output.tolist()] for pair in pairs]}

    @functools.cached_property
    def displayed_pairs(self) -> list[Pair]:
        """Pairs to show, which an archive gives without running its code. It may have none."""
        if not (self.generator and self.experiment.stored):
            return self.training_pairs
        stored_pairs = self.experiment.stored.artifacts.get("pairs", [])
        return [convert_pair(pair[0], pair[1], "a stored pair") for pair in stored_pairs]

    @property
    def _displayed_pair(self) -> Pair:
        blank = np.zeros((1, 1), np.uint8)
        return self.displayed_pairs[-1] if self.displayed_pairs else Pair(blank, blank)

    @property
    def shape(self) -> tuple[int, int]:  # type: ignore[override]
        return self._displayed_pair.input.shape[0], self._displayed_pair.input.shape[1]

    @property
    def steps(self) -> int:  # type: ignore[override]
        return self.settings.steps or get_training_step_count(self.shape)

    def create_organism(self, genome: bytes) -> Organism:
        return self.create_input_organism(genome, self._displayed_pair.input)

    def get_program_environment(self) -> ProgramEnvironment:
        return prediction.get_program_environment(self.settings.steps)

    def render_target(self) -> Picture:
        return Picture(self._displayed_pair.output, self.palette)

    def get_summary_fields(self, genome: bytes) -> dict[str, str]:
        origins = [gene.origin for gene in self.kind.unpack(genome).genes]
        return {"genes": f"{len(origins):,}, of which {origins.count('library')} are the library's"}
