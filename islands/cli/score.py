"""`islands score`: evaluates one genome."""

import contextlib
import math
from argparse import ArgumentParser, Namespace
from dataclasses import replace
from pathlib import Path

import msgspec

from islands.archive.metadata import REASON_DESCRIPTIONS
from islands.archive.reader import Archive, is_run
from islands.cli.options import add_set_option, add_trust_code_option
from islands.config.experiment import Experiment, load_experiment
from islands.config.toml_parser import parse_overrides
from islands.errors import IslandsError
from islands.loading.components import ExperimentComponents
from islands.loading.initial_genomes import read_genome
from islands.loading.stored import load_runnable_experiment


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("experiment", help="a TOML file, a built-in name, or a run")
    add("genome", type=Path, help="a genome as `show` prints it, or a run for its best")
    add("--json", action="store_true", help="print one JSON object")
    add_set_option(parser)
    add_trust_code_option(parser)


def execute_command(arguments: Namespace) -> None:
    experiment = _load_experiment_or_run(arguments.experiment, arguments.trust_code)
    components = ExperimentComponents(experiment.apply_overrides(parse_overrides(arguments.set)))
    # The genome's path is relative to the working directory, not to the experiment.
    local_experiment = replace(experiment, directory=".", files={})
    genome = read_genome(components.kind, local_experiment, str(arguments.genome))
    with contextlib.closing(components.problem) as problem:
        problem.run_startup_checks()
        with contextlib.closing(problem.create_evaluator()) as evaluator:
            individual = evaluator.evaluate(components.kind.native, genome)
        score = problem.to_user_score(individual.reported_score)
        held_out = problem.evaluate_held_out(genome)
        is_solved = individual.solved and problem.passes_held_out(genome, held_out)
    if math.isnan(score):
        raise IslandsError(f"the evaluation of {arguments.genome} failed, so it has no score")
    if arguments.json:
        result = {"score": score, "solved": is_solved, "held_out": held_out}
        print(msgspec.json.encode(result).decode())
        return
    outcome = "yes" if is_solved else "no"
    if individual.solved and not is_solved:
        outcome += f": it {REASON_DESCRIPTIONS['overfit']}"
    print(f"score     {score!r}\nsolved    {outcome}")
    if held_out is not None:
        print(f"held out  {held_out!r}")


def _load_experiment_or_run(name: str, trust_code: bool) -> Experiment:
    if not is_run(Path(name)):
        return load_experiment(name)
    with Archive(name) as archive:
        return load_runnable_experiment(archive, archive.metadata.phases[-1], trust_code)
