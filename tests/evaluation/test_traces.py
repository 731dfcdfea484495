"""The trace that a genome kind takes from a phenotype after a Python fitness function used it."""

import contextlib
from pathlib import Path

import pytest

from islands.config.experiment import Experiment
from islands.evaluation.consistency import ConsistencyChecker
from islands.loading.components import ExperimentComponents
from islands.user_code.importer import IMPORTER

SOURCE = """
from islands.genomes.cells import CellsKind

class TracedKind(CellsKind):
    def create_phenotype(self, genome):
        return []

    def create_phenotypes(self, population, start, stop):
        return [[] for _ in range(start, stop)]

    def get_trace(self, phenotype):
        return bytes(phenotype * self.native.trace_size) or None

def record(phenotype):
    phenotype.append(7)
    return 1

def record_nothing(phenotype):
    return 1

def record_and_fail(phenotype):
    phenotype.append(7)
    return float("nan")

def record_batch(phenotypes):
    results = list(map(record, phenotypes))
    phenotypes.clear()
    return results
"""


@pytest.mark.parametrize("worker", [False, True])
@pytest.mark.parametrize(
    ("function", "expected_byte"),
    [("record", 7), ("record_batch", 7), ("record_nothing", 0), ("record_and_fail", 0)],
)
def test_trace_is_copied_to_the_individual(function, expected_byte, worker):
    Path("traced.py").write_text(SOURCE)
    problem = {"name": "python", "function": f"traced.py:{function}", "worker": worker}
    sections = {
        "problem": problem | {"batch": function == "record_batch"},
        "genome": {"kind": "traced.py:TracedKind"},
    }
    with contextlib.ExitStack() as stack:
        stack.callback(IMPORTER.uninstall)
        components = ExperimentComponents(Experiment("test", sections, str(Path.cwd())))
        stack.callback(components.problem.close)
        kind = components.kind.native
        [genome] = ConsistencyChecker(components.problem, bool).create_random_genomes(1, seed=1)
        individual = components.problem.create_evaluator().evaluate(kind, genome)
    assert kind.trace_size > 0
    assert individual.trace == bytes([expected_byte]) * kind.trace_size
