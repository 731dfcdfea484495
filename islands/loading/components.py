"""The validated components of an experiment: its problem, genome kind, scheme and limits."""

from collections.abc import Mapping
from typing import Annotated, Any

from msgspec import Meta, Struct, to_builtins

from islands.archive.metadata import ConfigSections
from islands.config.durations import parse_duration
from islands.config.experiment import Experiment
from islands.config.settings import Settings, convert_to_dict, parse_settings
from islands.errors import InputError
from islands.genomes import KINDS
from islands.loading.initial_genomes import read_genome
from islands.model import ENGINE_VERSION
from islands.model.termination import MAX_EVALUATIONS
from islands.problems import PROBLEMS, Problem, create_problem
from islands.registry import Registry
from islands.schemes import SCHEMES, Scheme, create_scheme
from islands.user_code.loader import UserFunction

MAX_ISLAND_BYTES = 8 << 30
WORKER_MODULE = "islands.loading.worker_main"
# For each component, the section and the key that name it, and the registry of such names.
COMPONENT_SETTINGS: dict[str, tuple[str, str, Registry[Any]]] = {
    "kind": ("genome", "kind", KINDS),
    "problem": ("problem", "name", PROBLEMS),
    "scheme": ("search", "scheme", SCHEMES),
}


class StopSettings(Settings, frozen=True):
    """The `[stop]` section."""

    evaluations: Annotated[
        Annotated[int, Meta(ge=1, le=MAX_EVALUATIONS)] | None,
        Meta(description="The limit over all islands, counted from the run's start."),
    ] = None
    when_solved: Annotated[bool, Meta(description="End as soon as the problem is solved.")] = True
    stagnation: Annotated[
        Annotated[int, Meta(ge=1, le=MAX_EVALUATIONS)] | None,
        Meta(description="End after this many evaluations without a new best individual."),
    ] = None
    time: Annotated[
        str | float | None,
        Meta(description='The time limit, summed over all jobs, such as "12h".'),
    ] = None


class ArchiveSettings(Settings, frozen=True):
    """The `[archive]` section."""

    checkpoint: Annotated[
        str | float,
        Meta(description="The time between checkpoints, which bounds the work lost to a kill."),
    ] = "60s"


class PluginDescription(Struct):
    """The attributes of a run's components that a reader needs if it cannot load a plug-in."""

    operators: tuple[str, ...]
    maximize: bool
    objective_signs: tuple[float, ...]
    work_unit: str
    logged_fitness: str
    derived_settings: tuple[str, ...]


class ExperimentComponents:
    """An experiment that is validated and ready to run.

    The constructor imports the plug-ins that the experiment names, but none of its functions.

    Args:
        experiment: The settings and the input files.
        problem: Replaces the problem that the experiment describes.
        scheme: Replaces the scheme that the experiment describes.

    Raises:
        InputError: A setting or an input file is invalid, or a plug-in cannot be loaded.
    """

    def __init__(
        self,
        experiment: Experiment,
        problem: Problem[Any] | None = None,
        scheme: Scheme[Any] | None = None,
    ) -> None:
        self.experiment = experiment
        self.problem = problem or create_problem(experiment)
        self.problem.worker_module = WORKER_MODULE
        self.kind = self.problem.kind
        self.scheme = scheme or create_scheme(self.problem)

        stop_section = {**self.problem.default_stop, **experiment.get_section("stop")}
        self.stop_settings = parse_settings(StopSettings, stop_section, "stop")
        self.archive_settings = parse_settings(
            ArchiveSettings, experiment.get_section("archive"), "archive"
        )
        time_limit, checkpoint_interval = self.stop_settings.time, self.archive_settings.checkpoint
        self.time_limit_seconds = (
            None if time_limit is None else parse_duration(time_limit, "stop.time")
        )
        self.checkpoint_seconds = parse_duration(checkpoint_interval, "archive.checkpoint")
        self.initial_genomes = [
            read_genome(self.kind, experiment, name) for name in self.scheme.settings.founders
        ]

        population_size, capacity = self.scheme.settings.population, self.kind.native.capacity
        if 2 * population_size * capacity > MAX_ISLAND_BYTES:
            raise InputError(
                f"a population of {population_size:,} genomes of {capacity:,} bytes, with its "
                f"children, exceeds the limit of {MAX_ISLAND_BYTES >> 30} GiB an island"
            )

    def run_startup_checks(self) -> None:
        """Load the user's functions, so that their errors are raised before the run starts."""
        for function in (*_list_user_functions(self.problem), *_list_user_functions(self.scheme)):
            function.load()
        self.problem.run_startup_checks()
        self.scheme.run_startup_checks()

    @property
    def runs_user_code(self) -> bool:
        """Whether the search calls a Python function that the settings name."""
        return self.problem.runs_user_code or bool(_list_user_functions(self.scheme))

    @property
    def names(self) -> dict[str, str]:
        """The settings values that select the components, by the keys of `COMPONENT_SETTINGS`."""
        problem_name = self.experiment.get_section("problem")["name"]
        return {"kind": self.kind.name, "problem": problem_name, "scheme": self.scheme.name}

    @property
    def versions(self) -> dict[str, int]:
        """The version of each component whose code determines what the run computes."""
        return {
            "engine": ENGINE_VERSION,
            "kind": self.kind.version,
            "problem": self.problem.version,
            "scheme": self.scheme.version,
        }

    @property
    def package_versions(self) -> dict[str, str]:
        """The version of each installed distribution that provides one of the plug-ins."""
        versions: dict[str, str] = {}
        for component, (_, _, registry) in COMPONENT_SETTINGS.items():
            versions |= registry.get_package_versions(self.names[component])
        return versions

    def describe_version_changes(self, stored_versions: Mapping[str, int]) -> str:
        """Name the components whose version differs from a stored phase's. Empty if none does."""
        descriptions = {"engine": "the engine"} | {
            component: f"the {registry.noun} {self.names[component]!r}"
            for component, (_, _, registry) in COMPONENT_SETTINGS.items()
        }
        return ", ".join(
            f"{descriptions[component]} (version {stored_versions[component]}, now {version})"
            for component, version in self.versions.items()
            if stored_versions[component] != version
        )

    def describe_plugins(self) -> dict[str, Any]:
        """Return a `PluginDescription` for the archive. Empty if all components are built in."""
        if all(
            registry.is_builtin(self.names[component])
            for component, (_, _, registry) in COMPONENT_SETTINGS.items()
        ):
            return {}
        description = PluginDescription(
            operators=self.kind.operators,
            maximize=self.problem.maximize,
            objective_signs=self.problem.objective_signs,
            work_unit=self.problem.work_unit,
            logged_fitness=self.problem.logged_fitness,
            derived_settings=self.problem.derived_settings,
        )
        return to_builtins(description)

    def get_section_settings(self) -> dict[str, tuple[dict[str, Any], Settings]]:
        """Return, for each section, the key that names its component (if any) and its settings."""
        return {
            "problem": ({"name": self.names["problem"]}, self.problem.settings),
            "genome": ({"kind": self.kind.name}, self.kind.settings),
            "search": ({"scheme": self.scheme.name}, self.scheme.settings),
            "stop": ({}, self.stop_settings),
            "archive": ({}, self.archive_settings),
        }

    def resolve_config(self) -> ConfigSections:
        """Return the experiment's sections with every default filled in."""
        return {
            section: name_setting | convert_to_dict(settings)
            for section, (name_setting, settings) in self.get_section_settings().items()
        }


def _list_user_functions(component: object) -> list[UserFunction]:
    return [value for value in vars(component).values() if isinstance(value, UserFunction)]
