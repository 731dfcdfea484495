"""The base class of problems that are written in plain Python."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

from islands.config.experiment import Experiment
from islands.config.settings import Settings, SettingsT, parse_settings
from islands.problems.python import CallableProblem, PythonSettings
from islands.user_code.loader import UserFunction


class PythonProblem(CallableProblem[SettingsT]):
    """A problem with its own settings and inputs, whose fitness function is a method.

    A subclass implements `compute_score`. It is called as the built-in problem "python" calls a
    fitness function, by default in a worker process that has its own instance of the class.

    Attributes:
        evaluation_settings: Settings of the problem "python" other than `function` and `held_out`,
            such as `{"goal": "minimize", "solved_at": 0}`. `load_inputs` may set it.
        genome_defaults: Values for the keys that the `[genome]` section omits. `load_inputs` may
            set it.
    """

    settings_type: type[Any] = Settings
    supported_kinds: ClassVar[tuple[str, ...]] = ()
    evaluation_settings: Mapping[str, Any] = {}
    genome_defaults: Mapping[str, Any] = {}

    def __init__(self, section: Mapping[str, Any], experiment: Experiment) -> None:
        super().__init__(section, experiment)
        self.load_inputs()
        self.choose_kind(**self.genome_defaults)
        function = _BoundMethod(experiment, self.compute_score)
        options = {**self.evaluation_settings, "function": function.display_name}
        held_out = None
        if type(self).compute_held_out_score is not PythonProblem.compute_held_out_score:
            held_out = _BoundMethod(experiment, self.compute_held_out_score)
            options["held_out"] = held_out.display_name
        section_name = f"{type(self).__name__}.evaluation_settings"
        self.configure_evaluation(
            parse_settings(PythonSettings, options, section_name), function, held_out
        )

    def load_inputs(self) -> None:
        """Prepare what evaluations need, from `self.settings`.

        Read files with `self.experiment.read_file` or `read_text`. They are then archived, sent to
        the other ranks, and compared on a resume.

        Raises:
            InputError: A setting or an input file is invalid.
        """

    @abstractmethod
    def compute_score(self, *arguments: Any) -> Any:
        """Return the score of a phenotype, or NaN for a failed evaluation.

        The result must depend only on the arguments, the settings and the inputs.

        Args:
            *arguments: The phenotype, or with the setting `batch` a sequence of them. With the
                setting `noisy`, a seeded NumPy generator follows.
        """

    def compute_held_out_score(self, *arguments: Any) -> Any:
        """Return the score on data that the search never uses. Overriding this is optional."""
        raise NotImplementedError


class _BoundMethod(UserFunction):
    """A method of a plug-in that is already loaded, in the role of a named function."""

    def __init__(self, experiment: Experiment, method: Callable[..., Any]) -> None:
        self.experiment = experiment
        self.name = method.__name__
        self.display_name = method.__qualname__
        self.is_pickled = False
        self.source_file = None
        self._method = method

    def load(self) -> Callable[..., Any]:
        return self._method
