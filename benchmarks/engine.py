"""Measures the runtime's overhead, scaling, memory and archive growth on the default experiment.

Usage: python benchmarks/engine.py [PART...], where a part is a key of `PARTS`. Without arguments it
runs all parts, in about seven minutes.
"""

import os
import signal
import statistics
import sys
import time
from pathlib import Path

from support import (
    NO_STOP_ARGUMENTS,
    create_temporary_run,
    list_rank_pids,
    run_and_read_results,
    start_cli,
    wait_for_results,
    wait_until,
)

from islands.archive.reader import Archive, is_run
from islands.archive.tables import RecordArray

SEEDS = range(1001, 1004)


def compute_search_fraction(timings: RecordArray, rank: int | None = None) -> float:
    """Return the fraction of time in the search loop, from rows of the table `ranks`."""
    rows = timings if rank is None else timings[timings["rank"] == rank]
    return rows["breeding"].sum() / rows["total"].sum()


def measure_rates(rank_count: int, seed: int) -> tuple[float, float, float]:
    """Return evaluations/s, site-steps/s, and the fraction of time outside the search loop.

    The run's clock starts before all ranks have, so rates count from the first checkpoint.
    """
    arguments = (*NO_STOP_ARGUMENTS, "--seed", seed, "--time", 11, "--set", "archive.checkpoint=4s")
    with (
        create_temporary_run() as run_directory,
        start_cli("--out", run_directory, "--quiet", *arguments, ranks=rank_count) as job,
    ):
        _, timings = wait_for_results(job, run_directory)
        with Archive(run_directory) as archive:
            first, last = archive.read_table("checkpoints")[[1, -1]]
    seconds = last["seconds"] - first["seconds"]
    return (
        (last["evaluations"] - first["evaluations"]) / seconds,
        timings["work"][timings["checkpoint"] > first["checkpoint"]].sum() / seconds,
        1 - compute_search_fraction(timings),
    )


def measure_scaling() -> None:
    """Compare 1, 2 and 64 ranks. Genomes differ in cost, so rates are averaged over seeds."""
    samples = {rank_count: [] for rank_count in (1, 2, 64)}
    for seed in SEEDS:
        for rank_count, rates in samples.items():
            rates.append(measure_rates(rank_count, seed))
    means = {
        rank_count: list(map(statistics.mean, zip(*rates, strict=True)))
        for rank_count, rates in samples.items()
    }
    for rank_count, (evaluations, steps, overhead) in means.items():
        suffix = f", {overhead:.1%} of the time outside the search loop" if rank_count <= 2 else ""
        print(
            f"{rank_count} ranks: {evaluations:,.0f} evaluations/s, {steps:,.0f} site-steps/s"
            f"{suffix}"
        )
    for more, fewer in ((2, 1), (64, 2)):
        evaluations, steps, _ = (a / b for a, b in zip(means[more], means[fewer], strict=True))
        print(f"{more} ranks against {fewer}: {evaluations:.2f}x, in site-steps {steps:.2f}x")


def measure_reproducible_speedup() -> None:
    """Compare 2 ranks with 1 on a reproducible run, which makes identical evaluations on both."""
    arguments = ("--reproducible", "--islands", 16, *NO_STOP_ARGUMENTS, "--evaluations", 300_000)
    speedups = []
    for seed in SEEDS:
        serial, _ = run_and_read_results(*arguments, "--seed", seed, ranks=1)
        parallel, _ = run_and_read_results(*arguments, "--seed", seed, ranks=2)
        assert serial.digest == parallel.digest
        speedups.append(serial.seconds / parallel.seconds)
    print(f"2 ranks against 1 on the same work: {statistics.median(speedups):.2f}x")


def measure_time_to_solution() -> None:
    """Run the French flag to its solution with 20 seeds."""
    results = [run_and_read_results("--seed", seed, ranks=2) for seed in range(2001, 2021)]
    solved_count = sum(status.best.solved for status, _ in results)
    evaluations = [status.evaluations for status, _ in results]
    print(
        f"french-flag on 2 ranks: {solved_count} of {len(results)} solved; evaluations median "
        f"{statistics.median(evaluations):,.0f}, maximum {max(evaluations):,}; median "
        f"{statistics.median(timings['work'].sum() for _, timings in results):,.0f} site-steps and "
        f"{statistics.median(status.seconds for status, _ in results):.2f} s"
    )


def read_peak_megabytes(pid: int) -> float:
    """Return the peak resident memory of a process."""
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("VmHWM")) / 1024


def measure_growth() -> None:
    """Measure peak memory at 13 s and 130 s, and the archive's growth in the second minute."""
    with (
        create_temporary_run() as run_directory,
        start_cli("--out", run_directory, *NO_STOP_ARGUMENTS, "--time", 135, ranks=2) as job,
    ):
        wait_until(lambda: is_run(run_directory))
        start_time = time.monotonic()
        for seconds in (13, 130):
            time.sleep(seconds - (time.monotonic() - start_time))
            peaks = (f"{read_peak_megabytes(pid):.1f}" for pid in sorted(list_rank_pids(job)))
            print(f"peak memory of the ranks at {seconds} s: {', '.join(peaks)} MB")
        (segment,) = run_directory.glob("live/000002-*.h5")
        megabytes = segment.stat().st_size * 60 / 2 / 1e6
        print(f"archive growth: at most {megabytes:.1f} MB per island-hour")
        wait_for_results(job, run_directory)


def measure_checkpoint_cost() -> None:
    """Compare two checkpoint intervals. On one rank, the interval does not change the search."""
    checkpoint_seconds, overheads = [], []
    for seed in SEEDS:
        arguments = (*NO_STOP_ARGUMENTS, "--evaluations", 150_000, "--islands", 8, "--seed", seed)
        rare, timings = run_and_read_results(*arguments, ranks=None)
        frequent, _ = run_and_read_results(*arguments, "--set=archive.checkpoint=50ms", ranks=None)
        extra_count = frequent.checkpoint - rare.checkpoint
        checkpoint_seconds.append((frequent.seconds - rare.seconds) / extra_count)
        overheads.append(1 - compute_search_fraction(timings))
    fraction = statistics.median(checkpoint_seconds) / 60
    print(f"one checkpoint per minute costs {fraction:.3%} of rank 0's time")
    print(f"logging, messages and the Ooopse together cost {statistics.median(overheads):.1%}")


def throttle_process(pid: int, seconds: float) -> None:
    """Keep a process suspended for 90% of the next `seconds`."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        os.kill(pid, signal.SIGSTOP)
        time.sleep(0.018)
        os.kill(pid, signal.SIGCONT)
        time.sleep(0.002)


def measure_slow_rank_effect() -> None:
    """Throttle one of two ranks, and measure the search time that the other loses."""
    arguments = (*NO_STOP_ARGUMENTS, "--seed", SEEDS[0], "--time", 10)
    _, baseline_timings = run_and_read_results(*arguments, ranks=2)
    for slow_rank, other_rank in ((1, 0), (0, 1)):
        with (
            create_temporary_run() as run_directory,
            start_cli("--out", run_directory, *arguments, ranks=2) as job,
        ):
            wait_until(lambda: is_run(run_directory))
            throttle_process(sorted(list_rank_pids(job))[slow_rank], 9.5)
            _, timings = wait_for_results(job, run_directory)
            with Archive(run_directory) as archive:
                counts = archive.read_commit_rows("marks", archive.last_checkpoint)["evaluations"]
        baseline_fraction = compute_search_fraction(baseline_timings, other_rank)
        loss = 1 - compute_search_fraction(timings, other_rank) / baseline_fraction
        print(
            f"rank {slow_rank} slowed to {counts[slow_rank] / counts[other_rank]:.2f}x the other's "
            f"evaluations: the other loses {loss:.1%} of its search time"
        )


PARTS = {
    "flag": measure_time_to_solution,
    "scaling": measure_scaling,
    "same_work": measure_reproducible_speedup,
    "growth": measure_growth,
    "checkpoints": measure_checkpoint_cost,
    "straggler": measure_slow_rank_effect,
}

if __name__ == "__main__":
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
