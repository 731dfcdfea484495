"""Base classes of the built-in problems for tree programs."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Annotated, Any, ClassVar

from msgspec import Meta

from islands._native.tree.cases import CaseEvaluator
from islands._native.tree.interpreter import TreeInterpreter
from islands.config.settings import SettingsT
from islands.errors import InputError, IslandsError
from islands.genomes.tree import Tree
from islands.problems import Problem
from islands.user_code.loader import UserFunction
from islands.user_code.results import convert_to_float

ResampleInterval = Annotated[
    int,
    Meta(ge=0, le=2**53, description="Draw new cases after this many evaluations, if not 0."),
]


class ProgramProblem(Problem[SettingsT]):
    """A problem that runs tree programs in the native interpreter.

    Attributes:
        kind_type: The class that `choose_kind` instantiates.
    """

    supported_kinds = ("tree",)
    kind_type: ClassVar[type[Tree]] = Tree
    kind: Tree

    def choose_kind(self, **defaults: Any) -> Tree:
        """Create the tree kind. The user may rename `defaults["inputs"]`, but not add any."""
        section = defaults | self.experiment.get_section("genome")
        if str(name := section.pop("kind", "tree")).lower() != "tree":
            raise InputError(f"this problem scores tree genomes, not {name}")
        self.kind = self.kind_type(section, self.experiment)
        if len(self.kind.settings.inputs) != (input_count := len(defaults["inputs"])):
            raise InputError(f"genome.inputs must have a length of {input_count} for this problem")
        if self.kind.settings.actions:
            raise InputError("genome.actions need a world, which only a Python fitness can give")
        return self.kind

    def run_startup_checks(self) -> None:
        for user_function in self.kind.user_functions.values():
            user_function.load()

    def create_callables(self) -> list[Callable[..., float]]:
        """Load and return the Python primitives, in the order of the kind's `callables`."""
        user_functions = self.kind.user_functions
        return [
            _wrap_user_function(user_functions[index]) if index in user_functions else function
            for index, function in enumerate(self.kind.callables)
        ]

    def create_interpreter(self) -> TreeInterpreter:
        """Return a new interpreter for this problem's programs."""
        return TreeInterpreter(self.kind.settings, self.create_callables())


class CaseProblem(ProgramProblem[SettingsT]):
    """A program problem whose evaluator is a CaseEvaluator, which holds the held-out cases."""

    @abstractmethod
    def create_evaluator(self) -> CaseEvaluator:
        """Return a new evaluator for one island."""

    def evaluate_held_out(self, genome: bytes) -> float | None:
        score = self.create_evaluator().evaluate_held_out(genome)
        return None if score is None else self.to_user_score(score)

    def passes_held_out(self, genome: bytes, held_out: float | None) -> bool:
        return held_out is None or self.create_evaluator().solves_held_out(genome)


def _wrap_user_function(user_function: UserFunction) -> Callable[..., float]:
    """Return a callable that converts the result to a float, and errors to IslandsError."""
    function = user_function.function

    def call_function(*arguments: float) -> float:
        try:
            result = function(*arguments)
        except (Exception, SystemExit) as error:
            raise user_function.build_error(error) from None
        try:
            return convert_to_float(result)
        except (TypeError, ValueError):
            raise IslandsError(
                f"{user_function.display_name} returned {result!r:.80}, not a number"
            ) from None

    return call_function
