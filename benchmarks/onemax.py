"""Compares the command line on OneMax with NumPy genetic algorithms that have the same operators.

All use tournaments of three, crossover with probability 0.9, flips with probability 1/length, and
an elite of one. Run it as `python benchmarks/onemax.py`.
"""

import argparse
import statistics
import time
from collections.abc import Callable

import numpy as np
from support import format_set_options, measure_cpu_seconds

TOURNAMENT_SIZE = 3
CROSSOVER_PROBABILITY = 0.9
# NumPy draws the random numbers of about this many children in one call.
CHILDREN_PER_BLOCK = 6400


def run_numpy_ga(
    length: int, size: int, crossover: str, generation_count: int, packed: bool
) -> int:
    """Return the best score. A packed genome has 64 bits per word, and otherwise one per byte."""
    rng = np.random.Generator(np.random.SFC64(1))
    pair_count, block_generations = size // 2, max(CHILDREN_PER_BLOCK // size, 1)

    def encode_genomes(bits: np.ndarray) -> np.ndarray:
        if not packed:
            return bits.astype(np.uint8)
        padded = np.pad(bits, ((0, 0), (0, -length % 64)))
        return np.packbits(padded, axis=1, bitorder="little").view(np.uint64)

    population = encode_genomes(rng.random((size, length)) < 0.5)
    width = population.shape[1]
    ones = np.ones(width, np.float32)
    prefixes = (
        encode_genomes(np.tri(length, length, -1, bool)) if crossover == "two-point" else None
    )

    def score_genomes(genomes: np.ndarray) -> np.ndarray:
        if packed:
            return np.bitwise_count(genomes).astype(np.float32) @ ones
        return genomes.sum(axis=1, dtype=np.min_scalar_type(length))

    def draw_masks() -> np.ndarray:
        is_crossed = rng.random((block_generations, pair_count)) < CROSSOVER_PROBABILITY
        if prefixes is not None:
            cuts = rng.integers(1, length, (2, block_generations, pair_count)) * is_crossed
            return prefixes.take(cuts[0], axis=0) ^ prefixes.take(cuts[1], axis=0)
        words = rng.bit_generator.random_raw((block_generations, pair_count, -(-length // 64)))
        words[~is_crossed] = 0
        return words if packed else np.unpackbits(words.view(np.uint8), axis=2, count=length)

    def draw_flips() -> tuple[np.ndarray, np.ndarray, list[int]]:
        """Return each flip's array index and mask, and the end of each generation's flips."""
        ends = [0, *rng.binomial(size * length, 1 / length, block_generations).cumsum().tolist()]
        rows, bits = rng.integers(size, size=ends[-1]), rng.integers(length, size=ends[-1])
        if packed:
            return rows * width + (bits >> 6), np.uint64(1) << (bits & 63).view(np.uint64), ends
        return rows * width + bits, np.ones(ends[-1], np.uint8), ends

    scores, slots = score_genomes(population), np.arange(size)
    for generation in range(generation_count):
        if not (block_index := generation % block_generations):
            contestants = rng.integers(size, size=(block_generations, TOURNAMENT_SIZE, size))
            masks, (indices, flips, ends) = draw_masks(), draw_flips()
        # With the slot in the low half of each key, a tournament reduces to a maximum.
        keys = scores.astype(np.int64) << 32 | slots
        children = population.take(
            keys.take(contestants[block_index]).max(axis=0) & 0xFFFFFFFF, axis=0
        )
        first, second = children[:pair_count], children[pair_count:]
        change = first ^ second
        change &= masks[block_index]
        first ^= change
        second ^= change
        flip_range = slice(ends[block_index], ends[block_index + 1])
        children.reshape(-1)[indices[flip_range]] ^= flips[flip_range]
        new_scores = score_genomes(children)
        best, worst = scores.argmax(), new_scores.argmin()
        if scores[best] > new_scores[worst]:
            children[worst], new_scores[worst] = population[best], scores[best]
        population, scores = children, new_scores
    return int(scores.max())


def measure_command_seconds(length: int, size: int, crossover: str, evaluations: int) -> float:
    """Return the CPU time of the whole command, including start-up and writing the archive."""
    settings = {
        "genome.length": length,
        "genome.crossover": crossover,
        "search.population": size,
        "search.tournament": TOURNAMENT_SIZE,
        "search.crossover": CROSSOVER_PROBABILITY,
        "stop.when_solved": False,
        "stop.evaluations": evaluations,
    }
    return measure_cpu_seconds("onemax", "--seed=1", *format_set_options(settings))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--length", type=int, default=1000)
    parser.add_argument("--population", type=int, default=200, help="an even number")
    parser.add_argument("--crossover", choices=("two-point", "uniform"), default="two-point")
    parser.add_argument("--evaluations", type=int, default=200_000_000)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    shape = options.length, options.population, options.crossover

    def measure_numpy_rate(packed: bool) -> float:
        generation_count = max(
            options.evaluations // (40 if packed else 200) // options.population, 1
        )
        start = time.process_time()
        run_numpy_ga(*shape, generation_count, packed)
        return generation_count * options.population / (time.process_time() - start)

    measurements: dict[str, Callable[[], float]] = {
        "Islands": lambda: (
            options.evaluations / measure_command_seconds(*shape, options.evaluations)
        ),
        "NumPy, byte per bit": lambda: measure_numpy_rate(False),
        "NumPy, packed bits": lambda: measure_numpy_rate(True),
    }
    rounds = [[measure() for measure in measurements.values()] for _ in range(options.rounds)]
    for column, name in enumerate(measurements):
        rate = statistics.median(row[column] for row in rounds)
        ratio = statistics.median(row[0] / row[column] for row in rounds)
        print(f"{name:20} {rate:12,.0f} evaluations/s   Islands is {ratio:.1f}x")


if __name__ == "__main__":
    main()
