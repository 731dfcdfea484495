"""The descent of individuals across islands.

The archive stores only improvements, so an individual's `ancestor` is its nearest ancestor that
was an improvement.
"""

import numpy as np
import pandas as pd

from islands.analysis.derived.dataframes import get_birthplace
from islands.analysis.run import Run


def build_phylogeny(run: Run) -> pd.DataFrame:
    """Return the table `Run.phylogeny`.

    `ancestor` is 0 for an initial individual, and if the ancestor's row was lost with a joined job.
    """
    # A migrant can be an improvement on several islands.
    taxa = run.improvements.sort_values("seconds", kind="stable").drop_duplicates("id")
    parent_rows = pd.Index(taxa["id"]).get_indexer(taxa["ancestor"])
    # Pointer jumping computes each depth, and corrects times that clock skew between ranks has
    # placed before an ancestor's.
    seconds, depths = taxa["seconds"].to_numpy(), (parent_rows >= 0).astype(int)
    ancestor_rows = parent_rows.copy()
    while (rows := np.flatnonzero(ancestor_rows >= 0)).size:
        seconds = np.where(ancestor_rows >= 0, np.maximum(seconds, seconds[ancestor_rows]), seconds)
        depths[rows] += depths[ancestor_rows[rows]]
        ancestor_rows[rows] = ancestor_rows[ancestor_rows[rows]]
    taxa = taxa.assign(
        ancestor=taxa["ancestor"].where(parent_rows >= 0, 0),
        birthplace=get_birthplace(taxa["id"].to_numpy()),
        seconds=seconds,
        depth=depths,
    )
    return taxa.sort_values(["seconds", "depth"], kind="stable", ignore_index=True)


def trace_lineage(run: Run) -> pd.DataFrame:
    """Return the table `Run.lineage`."""
    taxa = run.phylogeny
    ids = pd.Index(taxa["id"])
    parent_rows = ids.get_indexer(taxa["ancestor"])
    # A live run's champion may be newer than the last checkpoint, and so have no row yet.
    candidate_ids = [*([run.best.id] if run.best else []), *run.champions["id"][-1:]]
    row = next((index for index in ids.get_indexer(candidate_ids) if index >= 0), -1)
    rows = []
    while row >= 0:
        rows.append(row)
        row = parent_rows[row]
    return taxa.iloc[rows[::-1]].reset_index(drop=True)


def convert_to_alife_standard(taxa: pd.DataFrame) -> pd.DataFrame:
    """Return `Run.phylogeny` with the columns of the ALife Data Standards, and times in seconds.

    `id` numbers the rows from 1, because phylotrackpy reads ids as 32-bit integers and merges
    those that overflow. `individual` is the id that the run assigned.
    """
    ancestors = pd.Index(taxa["id"]).get_indexer(taxa["ancestor"]) + 1
    standard_columns = {
        "id": np.arange(1, len(taxa) + 1),
        "ancestor_list": [f"[{ancestor or 'NONE'}]" for ancestor in ancestors.tolist()],
        "origin_time": taxa["seconds"],
        "individual": taxa["id"],
    }
    extra_columns = ["island", "birthplace", "epoch", "evaluations", "score", "solved", "operators"]
    return pd.concat([pd.DataFrame(standard_columns), taxa[extra_columns]], axis=1)
