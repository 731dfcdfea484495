"""Phenotypic diversity, within islands and between them.

The archive logs only the distance between genomes, which neutral drift keeps high even among
individuals with the same phenotype.
"""

import functools
import itertools
import math
import statistics
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from islands.analysis.derived.populations import IslandSample, PopulationSample, collect_samples
from islands.analysis.derived.timeline import Timeline
from islands.analysis.run import Run
from islands.analysis.sampling import sample_items
from islands.errors import InputError
from islands.genomes.bits import Bits
from islands.individual import Individual
from islands.loading.components import ExperimentComponents
from islands.problems.cellular import CellsProblem
from islands.problems.grids import Grids
from islands.problems.pattern import Pattern

MAX_ISLAND_COUNT, MAX_INDIVIDUALS_PER_ISLAND = 16, 8
# Samples are dropped until decoding the rest takes about this long, at the run's evaluation rate.
MAX_DECODING_SECONDS, MIN_SAMPLE_COUNT = 5.0, 4

Phenotype = NDArray[Any]


class Metric(NamedTuple):
    """A distance between phenotypes, from 0 to 1, with its axis label and its caption."""

    label: str
    description: str
    decode_genome: Callable[[bytes], Phenotype]
    compute_distance: Callable[[Phenotype, Phenotype], float]


def get_metric(components: ExperimentComponents) -> Metric | None:
    """Return the distance between phenotypes, or None if the problem and kind define none."""
    problem, kind = components.problem, components.kind
    if isinstance(problem, Grids) and not problem.displayed_pairs:
        return None
    if isinstance(problem, CellsProblem):
        return Metric(
            "differing sites",
            "The fraction of grid sites in which two developed organisms differ"
            + ", on one case" * (not isinstance(problem, Pattern)),
            lambda genome: problem.render_genome(genome).sites,
            _compute_hamming_distance,
        )
    if not isinstance(kind, Bits):
        return None
    if not kind.is_real:
        return Metric(
            "differing positions",
            "The fraction of positions in which two strings differ",
            kind.create_phenotype,
            _compute_hamming_distance,
        )
    ranges = np.ptp(kind.bounds, axis=1)
    return Metric(
        "normalised difference",
        "The mean absolute difference between two individuals' parameters, each as a fraction of "
        "its range",
        lambda genome: kind.create_phenotype(genome) / np.where(ranges, ranges, 1),
        lambda first, second: float(np.abs(first - second).mean()),
    )


def _compute_hamming_distance(first: Phenotype, second: Phenotype) -> float:
    return np.count_nonzero(first != second) / first.size


def build_diversity_table(run: Run) -> pd.DataFrame:
    """Return the table `Run.diversity`."""
    if not get_metric(run.components):
        raise InputError(
            f"{run.path} has no distance between phenotypes, which needs a cell problem or a "
            "bits genome. The column `diversity` of `epochs` and `history` compares genomes."
        )
    get_phase_metric = functools.cache(lambda index: get_metric(run.load_components(index)))
    rows = [
        (sample.evaluations, *_measure_sample(sample, metric))
        for sample in _select_samples(run)
        if (metric := get_phase_metric(sample.phase_index))
    ]
    dtypes = {"evaluations": int, "within_islands": float, "between_islands": float}
    frame = pd.DataFrame(rows, columns=list(dtypes)).astype(dtypes)
    frame.insert(1, "seconds", Timeline(run.archive).to_seconds(frame["evaluations"].to_numpy()))
    return frame


def _select_samples(run: Run) -> list[PopulationSample]:
    """Return as many samples as can be decoded within `MAX_DECODING_SECONDS`."""
    samples = [
        sample for sample in collect_samples(run) if run.has_current_kind(sample.phase_index)
    ]
    genome_count = sum(
        len(island.individuals) for sample in samples for island in _select_islands(sample)
    )
    seconds = genome_count * run.ranks["breeding"].sum() / max(run.metadata.status.evaluations, 1)
    sample_count = len(samples) * min(MAX_DECODING_SECONDS / max(seconds, 1e-9), 1)
    return sample_items(samples, max(int(sample_count), MIN_SAMPLE_COUNT))


def _select_islands(sample: PopulationSample) -> list[IslandSample]:
    islands = sample_items([island for island in sample.islands if island.best], MAX_ISLAND_COUNT)
    return [
        island._replace(individuals=sample_items(island.individuals, MAX_INDIVIDUALS_PER_ISLAND))
        for island in islands
    ]


def _measure_sample(sample: PopulationSample, metric: Metric) -> tuple[float, float]:
    """Return the mean pairwise distance within islands, and between their best individuals."""
    decode_genome = functools.cache(metric.decode_genome)

    def compute_mean_distance(individuals: Sequence[Individual]) -> float:
        phenotypes = [decode_genome(individual.genome) for individual in individuals]
        pairs = itertools.combinations(phenotypes, 2)
        return _compute_mean([metric.compute_distance(*pair) for pair in pairs])

    islands = _select_islands(sample)
    island_distances = [
        compute_mean_distance(island.individuals)
        for island in islands
        if len(island.individuals) > 1
    ]
    best_individuals = [island.best for island in islands if island.best]
    return _compute_mean(island_distances), compute_mean_distance(best_individuals)


def _compute_mean(values: Sequence[float]) -> float:
    return statistics.fmean(values) if values else math.nan
