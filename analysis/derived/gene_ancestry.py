"""Traces each of the champion's genes back to its creation."""

from typing import NamedTuple

import pandas as pd

from islands.analysis.derived.dataframes import get_birthplace
from islands.analysis.run import Run

# The number of past champions whose genes' stored ancestors supplement those of a replay.
MAX_CHAMPION_COUNT = 2000


class GeneLineage(NamedTuple):
    """A gene and its known ancestors."""

    # The gene's id, followed by its ancestors' ids from the nearest to the oldest.
    ids: list[int]
    # Whether the last id is known to have no parent.
    is_complete: bool


def trace_champion_genes(run: Run) -> list[GeneLineage]:
    """Return the lineage of each of the champion's genes, in genome order."""
    if not run.has_gene_ancestry:
        return []
    kind, replayed_parents = run.components.kind.native, run.observation.gene_parents
    stored_parents: dict[int, int] = {}
    champions = run.sample_champions(MAX_CHAMPION_COUNT) if run.has_current_kind(-1) else []
    # Oldest first, because recording stops at a gene that is already known.
    for genome in (*(champion.genome for champion in champions), run.genome):
        kind.record_gene_parents(genome, stored_parents)
    # On an island that a resume added, a gene without ancestors may be a copy from an initial
    # genome. Only a replay can distinguish it from a new gene.
    initial_island_count = run.metadata.phases[0].island_count
    lineages = []
    for gene_id in kind.get_gene_ids(run.genome):
        ids = [gene_id]
        while parent_id := replayed_parents.get(ids[-1], stored_parents.get(ids[-1])):
            ids.append(parent_id)
        is_certain = get_birthplace(ids[-1]) < initial_island_count or ids[-1] in replayed_parents
        lineages.append(GeneLineage(ids, parent_id == 0 and is_certain))
    return lineages


def get_champion_ancestors(run: Run) -> set[int] | None:
    """Return the ids of the champion's genes and their ancestors, or None if some are unknown."""
    lineages = run.gene_lineages
    if not lineages or not all(lineage.is_complete for lineage in lineages):
        return None
    return {gene_id for lineage in lineages for gene_id in lineage.ids}


def build_ancestry_table(run: Run) -> pd.DataFrame:
    """Return the table `Run.gene_ancestry`."""
    rows = [
        (lineage.ids[0], depth, gene_id, get_birthplace(gene_id), lineage.is_complete)
        for lineage in run.gene_lineages
        for depth, gene_id in enumerate(lineage.ids)
    ]
    return pd.DataFrame(rows, columns=["gene", "depth", "id", "birthplace", "complete"])
