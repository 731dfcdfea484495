"""Measures rank 0's cost per report, from decoding it to encoding the reply, by island count.

The islands are simulated: each sends reports recorded from one real island, under its own number.
"""

import time

from msgspec.structs import replace

from islands._native.core.search_loop import ISLAND_LIMIT
from islands.archive.tables import TABLE_DTYPES
from islands.config.experiment import load_experiment
from islands.loading.components import ExperimentComponents
from islands.model.checkpoint import Checkpoint
from islands.model.events import EventBuffer
from islands.model.island import Island, IslandState
from islands.model.messages import Report, ReportReply, SelectionResult
from islands.model.ooopse import Ooopse
from islands.model.transition import PhaseTransition
from islands.runtime import protocol
from islands.runtime.protocol import RoutedMessage

SEED = 1
RECORDED_REPORT_COUNT = 32
TIMED_REPORT_COUNT = 16_384
UNLIMITED = 2**60
COMPONENTS = ExperimentComponents(
    load_experiment("french-flag").apply_overrides(
        {"stop.when_solved": False, "stop.evaluations": UNLIMITED}
    )
)


def record_reports() -> tuple[list[Report], float]:
    """Return the last reports of a real island, and the seconds per epoch of maximum length."""
    island = Island(COMPONENTS, SEED, IslandState(0))
    search_loop = island.search_loop
    island.begin_epoch(None, [])
    reports, start_time = [], time.process_time()
    while search_loop.evaluation_count < 300_000:
        reports += island.begin_epoch(ReportReply(0, UNLIMITED, SelectionResult(), [], []), [])
        island.advance(2**40)
    seconds_per_evaluation = (time.process_time() - start_time) / search_loop.evaluation_count
    max_epoch_length = COMPONENTS.scheme.get_epoch_length(search_loop, UNLIMITED)
    return reports[-RECORDED_REPORT_COUNT:], seconds_per_evaluation * max_epoch_length


def encode_report(template: Report, island: int, number: int) -> bytes:
    """Give every island distinct gene ids, which is the worst case for the gene pool."""
    report = replace(
        template,
        island=island,
        number=number,
        evaluations=1000 * number,
        requested_limit=1000 * number + 4000,
        individuals=[replace(reported, island=island) for reported in template.individuals],
        census={gene + island % ISLAND_LIMIT: entry for gene, entry in template.census.items()},
    )
    return protocol.encode(RoutedMessage(0, 0, report))


def measure_seconds_per_report(templates: list[Report], island_count: int) -> float:
    """Return the mean CPU time of a report, with the islands reporting round-robin."""
    state = Checkpoint()
    PhaseTransition(state, COMPONENTS, SEED).apply(None, island_count)
    ooopse = Ooopse(COMPONENTS, SEED, state.ooopse, EventBuffer(TABLE_DTYPES, time.perf_counter))
    messages = []
    for index in range(TIMED_REPORT_COUNT):
        round_number, island = divmod(index, island_count)
        template = templates[(round_number + island) % RECORDED_REPORT_COUNT]
        messages.append(encode_report(template, island, round_number + 1))
    start_time = time.process_time()
    for data in messages:
        protocol.encode(RoutedMessage(0, 0, ooopse.process_report(protocol.decode(data).message)))
    return (time.process_time() - start_time) / TIMED_REPORT_COUNT


def main() -> None:
    templates, epoch_seconds = record_reports()
    costs = {count: measure_seconds_per_report(templates, count) for count in (4, 64, 1024, 4096)}
    print(f"an epoch of maximum length takes {epoch_seconds:.2f} s")
    for island_count, seconds in costs.items():
        print(
            f"{island_count:>5} islands: {seconds * 1e6:4.0f} µs per report, "
            f"{seconds / costs[64]:.2f}x that of 64, "
            f"{island_count * seconds / epoch_seconds:.1%} of rank 0"
        )


if __name__ == "__main__":
    main()
