"""Exports the champion of a run with cells genomes as a program that runs without Islands."""

from pathlib import Path

from islands.analysis.run import Run
from islands.errors import InputError, build_unknown_name_error
from islands.genomes.cells import CellsKind, ProgramEnvironment
from islands.genomes.cells.codegen import Language, generate_program
from islands.problems.cellular import CellsProblem

LANGUAGES: dict[str, Language] = {"c": "c", "js": "js", "mjs": "js", "javascript": "js"}
# For a Python fitness, which steps its organisms itself.
DEFAULT_STEPS = 32


def format_program(run: Run, language_name: str | None, output_path: Path | None) -> str:
    """Return the source in a named language, or else in that of the path's suffix, or else in C.

    Raises:
        InputError: The language is unknown, or the run has no program to export.
    """
    kind, problem = run.components.kind, run.components.problem
    if language_name and language_name.lower() not in LANGUAGES:
        raise build_unknown_name_error("format", language_name, ("c", "js"))
    if not isinstance(kind, CellsKind):
        raise InputError(f"{run.path} has {kind.name} genomes, and only cells have a program")
    if isinstance(problem, CellsProblem):
        environment = problem.get_program_environment()
    elif run.omits_inputs and problem.name != "python":
        raise InputError(f"{run.path} omits its inputs, which decide how the program must run")
    else:
        environment = ProgramEnvironment(DEFAULT_STEPS)
    name = language_name or (output_path.suffix[1:] if output_path else "")
    return generate_program(kind.unpack(run.genome), environment, LANGUAGES.get(name.lower(), "c"))
