"""Prints Propulate's evaluations per CPU-second, for benchmarks/fitness.py."""

import random
import sys
import tempfile
import time

from propulate import Propulator
from propulate.utils import get_default_propagator

# Small, since Propulate's cost per evaluation grows with its history.
EVALUATION_COUNT = 1000


def main() -> None:
    length, population_size, crossover_rate = int(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3])
    limits = {f"x{bit}": ("0", "1") for bit in range(length)}
    rng = random.Random(1)
    propagator = get_default_propagator(
        population_size,
        limits,
        crossover_prob=crossover_rate,
        mutation_prob=1,
        random_init_prob=0,
        rng=rng,
    )
    with tempfile.TemporaryDirectory() as directory:
        propulator = Propulator(
            lambda x: -int(x["x0"]),
            propagator,
            rng,
            generations=EVALUATION_COUNT,
            checkpoint_path=directory,
        )
        # Propulate would otherwise write its whole history after every evaluation.
        propulator._dump_checkpoint = lambda: None
        start_time = time.process_time()
        propulator.propulate(logging_interval=EVALUATION_COUNT, debug=0)
        print(EVALUATION_COUNT / (time.process_time() - start_time))


if __name__ == "__main__":
    main()
