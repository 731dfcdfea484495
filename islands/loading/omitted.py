"""Opens an anonymous archive, in which placeholders stand for the user's code and data."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NoReturn

from msgspec import Struct, convert

from islands.archive.reader import Archive
from islands.config.experiment import CODE_SUFFIXES, Experiment, StoredContext
from islands.errors import InputError
from islands.genomes import create_kind
from islands.loading.components import ExperimentComponents
from islands.problems import PROBLEMS, Problem, create_problem

# A file is a placeholder if its name has this prefix and its content has this header.
PLACEHOLDER_PREFIX = "omitted-"
PLACEHOLDER_HEADER = b"# This input was left out of an anonymous archive.\n"
# The key in `RunMetadata.artifacts` of the `ProblemSummary`.
SUMMARY_KEY = "problem_summary"
# The key of a regression's `FitResult`, and the first version of that problem that reads it.
FIT_KEY, FIRST_STORED_FIT_VERSION = "fit", 2


class ProblemSummary(Struct):
    """What reading an archive needs from a problem that cannot be built without its data."""

    maximize: bool
    objective_signs: tuple[float, ...]
    work_unit: str
    logged_fitness: str
    # The result of `Problem.get_summary_fields` for the best individual.
    summary_fields: dict[str, str]


def list_omitted_inputs(archive: Archive) -> list[str]:
    """Return the names of the inputs that are placeholders."""
    files = {item for phase in archive.metadata.phases for item in phase.files.items()}
    return sorted(
        name
        for name, digest in files
        if name.startswith(PLACEHOLDER_PREFIX)
        and archive.read_file(digest).startswith(PLACEHOLDER_HEADER)
    )


def raise_omitted_inputs_error() -> NoReturn:
    """Raise the InputError for an operation that needs the omitted inputs."""
    raise InputError(
        "this anonymous archive does not include the run's code and data, so it can be read but "
        "not run. Its author can export it again with --include-inputs."
    )


class SummarizedProblem(Problem[Any]):
    """Replaces a problem whose data is omitted. It has a genome kind, but cannot evaluate."""

    runs_user_code = True

    def __init__(self, experiment: Experiment, summary: Mapping[str, Any]) -> None:
        section = experiment.get_section("problem")
        name = section.pop("name")
        problem_type = PROBLEMS.load_class(name, experiment)
        self.name, self.settings_type = name, problem_type.settings_type
        super().__init__(section, experiment)
        stored = convert(summary, ProblemSummary)
        self.maximize, self.objective_signs = stored.maximize, stored.objective_signs
        vars(self).update(work_unit=stored.work_unit, logged_fitness=stored.logged_fitness)
        self._summary_fields = stored.summary_fields
        genome = experiment.get_section("genome")
        # A tree problem may have a subclass of the kind, with primitives of its own.
        if genome["kind"] == "tree" and hasattr(problem_type, "kind_type"):
            del genome["kind"]
            self.kind = problem_type.kind_type(genome, experiment)
        else:
            self.kind = create_kind(genome, experiment)

    def create_evaluator(self) -> NoReturn:
        raise_omitted_inputs_error()

    def get_summary_fields(self, genome: bytes) -> dict[str, str]:
        return dict(self._summary_fields)


class AnonymousComponents(ExperimentComponents):
    """The components of a phase whose inputs are omitted. They can be read, but not run."""

    def __init__(self, experiment: Experiment, archive: Archive) -> None:
        assert experiment.stored
        self._versions = experiment.stored.versions
        experiment = replace(experiment, trusted=False)
        if FIT_KEY in archive.metadata.artifacts:
            # A fit is read from its result alone, which the export stored in the current form.
            versions = self._versions | {"problem": FIRST_STORED_FIT_VERSION}
            stored = StoredContext(versions, archive.metadata.artifacts)
            problem = create_problem(replace(experiment, stored=stored))
        elif all(name.endswith(CODE_SUFFIXES) for name in list_omitted_inputs(archive)):
            problem = create_problem(experiment)
        else:
            problem = SummarizedProblem(experiment, archive.metadata.artifacts[SUMMARY_KEY])
        super().__init__(experiment, problem)

    @property
    def versions(self) -> dict[str, int]:
        return self._versions

    def run_startup_checks(self) -> NoReturn:
        raise_omitted_inputs_error()
