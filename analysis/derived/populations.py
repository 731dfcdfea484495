"""Population samples: from a replay as far as it reaches, and then from stored checkpoints."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from islands.analysis.run import Run
from islands.analysis.sampling import sample_items
from islands.individual import Individual

# The number of individuals over all islands. Each island contributes at least two.
MAX_SAMPLE_SIZE = 100


class IslandSample(NamedTuple):
    """Part of one island's population, after `evaluations` evaluations on that island."""

    evaluations: int
    # The individual with the highest selection score, or None if none has a score.
    best: Individual | None
    individuals: list[Individual]


class PopulationSample(NamedTuple):
    """Samples of all islands, after `evaluations` evaluations of the whole run."""

    evaluations: int
    phase_index: int
    islands: Sequence[IslandSample]


def sample_island(
    evaluations: int, population: Sequence[Individual], island_count: int
) -> IslandSample:
    """Sample the scored individuals of one of `island_count` islands, at evenly spaced slots."""
    scored = [individual for individual in population if individual.score > -math.inf]
    best = max(scored, key=lambda individual: individual.score, default=None)
    sample_size = max(MAX_SAMPLE_SIZE // island_count, 2)
    return IslandSample(evaluations, best, sample_items(scored, sample_size))


def collect_samples(run: Run) -> list[PopulationSample]:
    """Return the samples that have a scored individual, in ascending order of evaluations."""
    samples = {sample.evaluations: sample for sample in run.observation.samples}
    totals = run.archive.read_table("checkpoints")["evaluations"].tolist()
    min_total = max(samples, default=0)
    for checkpoint in run.archive.list_checkpoints():
        if (total := totals[checkpoint]) >= min_total:
            min_total = total + 1
            states = run.read_checkpoint(checkpoint).islands
            islands = [
                sample_island(state.evaluations, state.population, len(states))
                for state in states
                if state.search_state
            ]
            phase_index = run.metadata.get_phase_index(checkpoint)
            samples[total] = PopulationSample(total, phase_index, islands)
    return [sample for sample in samples.values() if any(island.best for island in sample.islands)]
