"""Runs a million random Push programs, and fuzzes the parser of every genome kind.

Run it on a build with bounds checks: ISLANDS_CHECKED=1 pip install .
"""

import random
import re
import resource

import numpy as np

from islands._native.core.evaluator import Evaluator
from islands._native.core.search_loop import SearchLoop
from islands._native.push.evaluators import ExamplesEvaluator
from islands.errors import InputError
from islands.genomes import KINDS, create_kind
from islands.genomes.push import PushKind
from islands.genomes.push.instructions import EPHEMERAL_ATOMS, INSTRUCTIONS

BATCH_COUNT = 100
PROGRAMS_PER_BATCH = 10_000
TEXT_COUNT = 20_000
SAMPLE_COUNT = 100
SPECIAL_TOKENS = ["(", ")", "\n", ";", "nan", "1e999", "-0", "9" * 30, "\0", "é", *'"#:=']


def get_peak_megabytes() -> float:
    """Return the peak resident memory of this process."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def run_random_programs() -> None:
    """Execute random programs of all instructions, and report whether memory grows."""
    kind = PushKind({"instructions": [*INSTRUCTIONS, *EPHEMERAL_ATOMS], "initial_size": 100})
    example = np.zeros((1, 0), np.uint64), np.zeros((1, 1)), np.zeros(1, np.int32)
    evaluator, peaks = ExamplesEvaluator(kind.language, *example, 0, 1), []
    for seed in range(BATCH_COUNT):
        search_loop = SearchLoop(kind.native, evaluator, seed, 0, PROGRAMS_PER_BATCH)
        search_loop.advance(PROGRAMS_PER_BATCH, PROGRAMS_PER_BATCH)
        peaks.append(get_peak_megabytes())
    print(
        f"{BATCH_COUNT * PROGRAMS_PER_BATCH:,} Push programs, {evaluator.work_count:,} steps. Peak "
        f"memory {peaks[BATCH_COUNT // 10]:.0f} MB after a tenth, {peaks[-1]:.0f} MB after all."
    )


def fuzz_parser(kind_name: str) -> None:
    """Parse valid genomes with some tokens replaced, which reach more code than random text."""
    kind, rng, accepted_count = create_kind({"kind": kind_name}), random.Random(1), 0
    population = SearchLoop(kind.native, Evaluator(), 1, 0, SAMPLE_COUNT).population
    samples = [
        re.split(r"(\W)", kind.format_genome(population.get_genome_bytes(slot)))
        for slot in range(SAMPLE_COUNT)
    ]
    for _ in range(TEXT_COUNT):
        tokens = list(rng.choice(samples))
        for _ in range(rng.choice([1, 2, len(tokens)])):
            replacements = rng.choice([SPECIAL_TOKENS, *samples[:2]])
            tokens[rng.randrange(len(tokens))] = rng.choice(replacements)
        try:
            genome = kind.parse_genome("".join(tokens))
        except InputError:
            continue
        assert kind.parse_genome(kind.format_genome(genome)) == genome
        accepted_count += 1
    print(
        f"{kind_name}: {accepted_count:,} of {TEXT_COUNT:,} texts accepted, the rest rejected. "
        f"Peak memory {get_peak_megabytes():.0f} MB."
    )


if __name__ == "__main__":
    run_random_programs()
    for name in KINDS.list_names():
        fuzz_parser(name)
