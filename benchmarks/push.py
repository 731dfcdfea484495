"""Compares the Push interpreter with pyshgp, and times Harrington's whole experiment.

Run it as `python benchmarks/push.py [interpreter] [experiment]`.
"""

import statistics
import sys
import time

import numpy as np
from support import measure_cpu_seconds

# isort: split
# Importing `support` has added the repository to sys.path.
from islands._native.core.search_loop import SearchLoop
from islands._native.push.evaluators import ExamplesEvaluator
from islands.genomes.push import PushKind
from tests.pyshgp_peer import PYSHGP_NAMES, PyshgpPeer

LITERALS = ["INTEGER.ERC", "FLOAT.ERC", "BOOLEAN.ERC"]
# A flush of EXEC would end most programs within a few steps.
INSTRUCTION_NAMES = [name for name in PYSHGP_NAMES if name != "EXEC.FLUSH"]
WORKLOADS = {
    "arithmetic": [name for name in INSTRUCTION_NAMES if not name.startswith(("CODE", "EXEC"))]
    + 8 * LITERALS,
    "all shared": INSTRUCTION_NAMES + 12 * LITERALS,
}
MAX_STEPS, PROGRAM_COUNT, PEER_STEP_COUNT, ROUND_COUNT = 1000, 5000, 30_000, 3


def benchmark_interpreter(name: str, size: int) -> None:
    """Each program runs once per round, so that the branch predictor cannot learn it."""
    section = {"instructions": WORKLOADS[name], "max_size": size, "initial_size": size}
    kind, peer = PushKind({**section, "steps": MAX_STEPS}), PyshgpPeer(MAX_STEPS)
    example = np.zeros((1, 0), np.uint64), np.zeros((1, 1)), np.zeros(1, np.int32)
    ratios, rates = [], []
    for seed in range(1000, 1000 + ROUND_COUNT):
        evaluator = ExamplesEvaluator(kind.language, *example, 0, 1)
        search_loop = SearchLoop(kind.native, evaluator, seed, 0, PROGRAM_COUNT)
        search_loop.advance(0, PROGRAM_COUNT)
        start_time = time.process_time()
        search_loop.advance(PROGRAM_COUNT, PROGRAM_COUNT)
        rate = evaluator.work_count / (time.process_time() - start_time)

        # pyshgp runs only the first programs. It takes the same number of steps.
        evaluator.work_count, programs = 0, []
        while evaluator.work_count < PEER_STEP_COUNT:
            genome = search_loop.population.get_genome_bytes(len(programs))
            evaluator.evaluate(kind.native, genome)
            programs.append(peer.parse_program(kind.format_genome(genome)))
        start_time = time.process_time()
        for program in programs:
            peer.run_program(program)
        peer_rate = evaluator.work_count / (time.process_time() - start_time)
        ratios.append(rate / peer_rate)
        rates.append((rate, peer_rate))
    rate, peer_rate = np.median(rates, axis=0)
    print(
        f"{name:11} up to {size:3} points: {rate / 1e6:5.0f} million steps a second, "
        f"pyshgp {peer_rate / 1e3:4.0f} thousand, {statistics.median(ratios):5.0f}x"
    )


def benchmark_experiment(problem: str, variation: str) -> None:
    """Time all 1,001 generations through the command line, including start-up and the archive."""
    settings = ["--set", f"genome.variation={variation}", "--set", "stop.when_solved=false"]
    seconds = measure_cpu_seconds(problem, "--seed", 1000, *settings)
    print(f"{problem:9} {variation:21} {seconds:5.1f} core-seconds", flush=True)


def main(parts: list[str]) -> None:
    if "interpreter" in parts:
        for name in WORKLOADS:
            for size in (20, 100, 500):
                benchmark_interpreter(name, size)
    if "experiment" in parts:
        for problem in ("order", "majority"):
            for variation in ("gp", "self-composition", "asymmetric-collision", "collision"):
                benchmark_experiment(problem, variation)


if __name__ == "__main__":
    main(sys.argv[1:] or ["interpreter", "experiment"])
