"""Times `report` and `status` on the default run, and on an archive of 64 islands × 12 hours.

The large archive repeats the log of a real run on 64 islands, up to four epochs per island-second.
"""

import os
import time
from pathlib import Path

import h5py
import numpy as np
from support import NO_STOP_ARGUMENTS, create_temporary_run, start_cli, wait_for_exit

from islands.archive.segment import append_rows

EPOCH_COUNT = 64 * 12 * 3600 * 4
REPEATED_TABLES = ("epochs", "history", "migrations", "stays", "operators", "genes")
# The columns whose values keep increasing from one repetition to the next.
CUMULATIVE_COLUMNS = ("epoch", "evaluations", "seconds")
REPETITION_BATCH_SIZE = 64


def extend_archive(path: Path) -> None:
    """Repeat the rows of `REPEATED_TABLES` until `epochs` has about `EPOCH_COUNT` rows."""
    with h5py.File(path, "r+") as file:
        repetition_count = EPOCH_COUNT // len(file["epochs"])
        for name in REPEATED_TABLES:
            rows = file[name][:]
            reference = file["epochs" if "epoch" in rows.dtype.names else "history"][:]
            for first in range(1, repetition_count, REPETITION_BATCH_SIZE):
                block = np.tile(rows, (REPETITION_BATCH_SIZE, 1))
                repetitions = np.arange(first, first + REPETITION_BATCH_SIZE)[:, None]
                for column in set(CUMULATIVE_COLUMNS) & set(rows.dtype.names):
                    block[column] += repetitions * reference[column].max()
                append_rows(file[name], block.ravel())


def measure_command(*arguments: object) -> str:
    """Run an `islands` command, and describe its wall time and peak memory."""
    start = time.perf_counter()
    with start_cli(*arguments) as process:
        _, status, usage = os.wait4(process.pid, 0)
        assert not status, process.stderr.read()
    return f"{arguments[0]} {time.perf_counter() - start:.2f} s and {usage.ru_maxrss / 1024:.0f} MB"


def print_costs(title: str, run_directory: Path) -> None:
    """Print the cost of both commands on one run, and the size of its report."""
    page = run_directory.parent / "report.html"
    report_cost = measure_command("report", run_directory, "--out", page)
    status_cost = measure_command("status", run_directory)
    print(f"{title}: {report_cost}, {status_cost}; the page has {page.stat().st_size / 1e6:.1f} MB")


def main() -> None:
    with create_temporary_run() as run, start_cli("--out", run, "--seed", 1001, ranks=2) as process:
        wait_for_exit(process)
        print_costs("the default run", run)
    # Ranking genes by mean fitness keeps donors migrating after the run has found a solution.
    options = (*NO_STOP_ARGUMENTS, "--islands", 64, "--evaluations", 300_000)
    options += ("--set", "search.gene_fitness=mean", "--set", "search.donors=4")
    with create_temporary_run() as run, start_cli("--out", run, *options) as process:
        wait_for_exit(process)
        extend_archive(run / "archive.h5")
        print_costs("64 islands × 12 hours", run)


if __name__ == "__main__":
    main()
