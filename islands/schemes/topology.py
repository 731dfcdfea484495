"""Migration topologies: which islands receive the migrants of a source island."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from typing import Annotated, Literal

from msgspec import Meta

from islands.model.messages import Report

Topology = Annotated[
    Literal["ring", "torus", "complete", "none"],
    Meta(description="Which islands exchange migrants."),
]
MigrantCount = Annotated[
    int, Meta(ge=0, le=1000, description="How many of its best an island sends to a neighbour.")
]

# An island reports this many of its best individuals, or its migrants if there are more of those.
MIN_REPORTED_COUNT = 4
# The complete topology cycles through the other islands, this many per report, which bounds the
# number of messages.
MAX_TARGET_COUNT = 4


def route_best_individuals(
    report: Report, islands: Sequence[int], topology: Topology, migrant_count: int
) -> dict[int, list[int]]:
    """Route the first `migrant_count` reported individuals. See `Scheme.route_migrants`."""
    indices = list(range(min(migrant_count, len(report.individuals))))
    return dict.fromkeys(find_targets(topology, islands, report.island, report.number), indices)


def find_targets(
    topology: Topology, islands: Sequence[int], source: int, report_number: int
) -> list[int]:
    """Return the numbers of the islands that receive migrants from `source`, in ascending order.

    Args:
        topology: The name of the topology.
        islands: The numbers of all working islands, in ascending order, which gives their layout.
        source: The number of the sending island.
        report_number: The number of the report that offers the migrants.
    """
    count, index = len(islands), bisect_left(islands, source)
    if topology == "ring":
        indices = [index + 1]
    elif topology == "torus":
        row_count = max(rows for rows in range(1, math.isqrt(count) + 1) if count % rows == 0)
        column_count = count // row_count
        row_start = index - index % column_count
        indices = [row_start + (index + step) % column_count for step in (1, -1)]
        indices += [index + column_count, index - column_count]
    elif topology == "complete" and count > 1:
        steps = range(report_number * MAX_TARGET_COUNT, (report_number + 1) * MAX_TARGET_COUNT)
        indices = [index + 1 + step % (count - 1) for step in steps]
    else:
        indices = []
    return sorted({islands[target_index % count] for target_index in indices} - {source})
