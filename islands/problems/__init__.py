"""Problems: how genomes are scored, and what counts as a solution."""

import math
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar, Generic, Literal

from msgspec import to_builtins

from islands._native.core.evaluator import Evaluator
from islands.config.experiment import Experiment
from islands.config.settings import SettingsT, parse_settings
from islands.errors import InputError
from islands.genomes import KINDS, GenomeKind, create_kind
from islands.individual import Individual
from islands.picture import Picture
from islands.registry import Component, Registry

# The default of a problem that can score any kind.
DEFAULT_KIND = "bits"


class Problem(Component, Generic[SettingsT]):
    """Scores the genomes of one kind. To write a problem in Python, subclass `PythonProblem`.

    The constructor validates the settings, reads every input through `experiment`, and sets `kind`,
    usually with `choose_kind`. Commands that only read an archive construct problems too, so it
    must not load the functions that the settings name.

    Inside the engine a higher score is always better, and a failed evaluation scores -infinity.

    Args:
        section: The experiment's `[problem]` section, without `name`.
        experiment: The whole experiment, with its input files.

    Attributes:
        settings: The validated section.
        kind: The genome kind.
        supported_kinds: The names of the kinds that can be scored, the default first. If it is
            empty, any kind can.
        maximize: Whether the user's score is to be maximised.
        objective_signs: With several objectives, 1 for each that is maximised and -1 for each that
            is minimised. Otherwise empty.
        work_unit: The unit of the evaluator's `work_count`.
        needs_joint_evaluation: Whether a score depends on the rest of the generation, which must
            then be evaluated as one batch.
        needs_case_errors: Set by a scheme that selects on per-case errors, before any evaluator is
            created. While it is false, an evaluator need not record them.
        logged_fitness: The field of `Individual` that the tables show: "score", or
            "reported_score" if the score is shaped for selection.
        annealing_defaults: Defaults for `[search]` under the scheme "default".
        uses_kind_search_defaults: Whether the kind's defaults for `[search]` apply.
        default_stop: Defaults for `[stop]`.
        simplification_evaluations: If positive, a solved run continues until this many evaluations
            have passed without an improvement.
        input_directories: Directories whose listing decides the input files, each as the prefix
            of those files' names. A resume detects files that were added or removed.
        derived_settings: Settings that the problem derives from its input files, such as
            "genome.inputs". A resume derives them again, since another release may read the same
            files differently.
        worker_module: The module whose `main` runs a fitness worker process. It imports the
            problems and the schemes, so the layer above both sets it.
    """

    settings_type: type[SettingsT]
    kind: GenomeKind[Any]
    supported_kinds: ClassVar[tuple[str, ...]]
    maximize = True
    objective_signs: tuple[float, ...] = ()
    work_unit: ClassVar[str] = "evaluations"
    needs_joint_evaluation: ClassVar[bool] = False
    needs_case_errors = False
    logged_fitness: Literal["score", "reported_score"] = "score"
    annealing_defaults: ClassVar[Mapping[str, Any]] = {}
    uses_kind_search_defaults: ClassVar[bool] = True
    default_stop: ClassVar[Mapping[str, Any]] = {}
    simplification_evaluations: int = 0
    input_directories: tuple[str, ...] = ()
    derived_settings: ClassVar[tuple[str, ...]] = ()
    worker_module: str

    def __init__(self, section: Mapping[str, Any], experiment: Experiment) -> None:
        self.experiment = experiment
        self.settings = parse_settings(self.settings_type, section, "problem")

    @classmethod
    def find_defects(cls) -> Iterator[str]:
        yield from super().find_defects()
        if not isinstance(getattr(cls, "supported_kinds", None), tuple):
            yield "its supported_kinds must be a tuple of names, or () for any kind"

    def choose_kind(self, **defaults: Any) -> Any:
        """Create, set and return `kind`.

        Args:
            **defaults: Values for the keys that the `[genome]` section omits.

        Raises:
            InputError: The section is invalid, or its kind is neither one of `supported_kinds` nor
                a subclass of one.
        """
        names = self.supported_kinds
        section = {"kind": names[0] if names else DEFAULT_KIND, **defaults}
        self.kind = create_kind(section | self.experiment.get_section("genome"), self.experiment)
        if names and self.kind.name not in names:
            classes = tuple(KINDS.load_class(name, self.experiment) for name in names)
            if not isinstance(self.kind, classes):
                raise InputError(
                    f"this problem scores {' or '.join(names)} genomes, not {self.kind.name}"
                )
        return self.kind

    def get_preferred_scheme(self) -> str | None:
        """Return the scheme to use if the user names none, or None to leave that to the kind."""
        return None

    def get_search_defaults(
        self, scheme: str, user_settings: Mapping[str, Any]
    ) -> Mapping[str, Any]:
        """Return this problem's defaults for `[search]`, which `create_scheme` merges.

        Args:
            scheme: The name of the scheme that will run.
            user_settings: The user's `[search]` section, without `scheme`.

        Raises:
            InputError: The scheme or the settings do not suit this problem.
        """
        return self.annealing_defaults if scheme == "default" else {}

    @abstractmethod
    def create_evaluator(self) -> Evaluator:
        """Return a new evaluator for one island. See native/core/evaluator.pxd."""

    @property
    def runs_user_code(self) -> bool:
        """Whether an evaluation calls a Python function of the user's."""
        return bool(self.kind.user_functions)

    def run_startup_checks(self) -> None:
        """Load the user's code, so that its errors are raised before the run starts."""

    def close(self) -> None:
        """Release the resources that the evaluators share, such as a worker process."""

    def needs_genome_conversion(self, previous: "Problem[Any]") -> bool:
        """Return whether a rescoring must pass the genomes of `previous` to `convert_genome`."""
        # Values are compared, since an edited plug-in has a new settings class.
        return to_builtins(previous.kind.settings) != to_builtins(self.kind.settings)

    def convert_genome(self, genome: bytes, previous: "Problem[Any]") -> bytes:
        """Convert a genome of the `previous` phase's problem, by default through its text.

        Raises:
            InputError: The genome exceeds a limit of the current settings.
        """
        return previous.kind.export_genome(genome, self.kind)

    def explain_mismatch(self, individuals: Sequence[Individual]) -> str:
        """Return a likely cause of a replay mismatch, or "" if none is known.

        Args:
            individuals: Individuals with the scores that they had in the original run.
        """
        return ""

    def evaluate_held_out(self, genome: bytes) -> float | None:
        """Return the user's score on cases that the search never uses, or None without any."""
        return None

    def passes_held_out(self, genome: bytes, held_out: float | None) -> bool:
        """Return whether a genome that solves the training cases solves the held-out ones too.

        Args:
            genome: The genome that solves the training cases.
            held_out: Its result from `evaluate_held_out`.

        Returns:
            True if there are no held-out cases.
        """
        return True

    def build_artifacts(self, best_genome: bytes, genomes: Sequence[bytes]) -> dict[str, Any]:
        """Return JSON-compatible results to store when a job ends, such as a fitted model.

        A problem constructed from the archive finds them in `experiment.stored.artifacts`, so they
        do not depend on the release that opens the run.

        Args:
            best_genome: The genome of the run's best individual.
            genomes: Those of the scored individuals in the last checkpoint.
        """
        return {}

    def get_summary_fields(self, genome: bytes) -> dict[str, str]:
        """Return extra labelled lines for the summary of a run. Must not run the user's code."""
        return {}

    def render_target(self) -> Picture | None:
        """Return a picture of the goal for the terminal and the report, if there is one."""
        return None

    def render_genome(self, genome: bytes) -> Picture | None:
        """Return a picture of what `genome` produces, if there is one."""
        return None

    def to_user_score(self, score: float) -> float:
        """Convert an engine score to the problem's own direction. A failure becomes NaN."""
        if score == -math.inf:
            return math.nan
        return score if self.maximize else 0.0 - score


PROBLEMS: Registry[Problem[Any]] = Registry("islands.problems", "problem", Problem)


def create_problem(experiment: Experiment) -> Problem[Any]:
    """Return the problem that the `[problem]` section of `experiment` describes.

    Raises:
        InputError: The problem cannot be loaded, or rejects the settings or an input file.
    """
    section = experiment.get_section("problem")
    if "name" not in section:
        choices = ", ".join(PROBLEMS.list_names())
        raise InputError(f"[problem] needs the key 'name', one of: {choices}")
    name = section.pop("name")
    problem = PROBLEMS.load_class(name, experiment)(section, experiment)
    if not hasattr(problem, "kind"):
        raise InputError(
            f"the problem {name!r} is malformed: its constructor must call choose_kind"
        )
    problem.name = name
    return problem
