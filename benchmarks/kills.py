"""Repeatedly kills a random rank at a random time, and checks that no checkpoint is lost.

Usage: python benchmarks/kills.py [KILL_COUNT]. Checkpoints are so frequent that most kills
interrupt a write.
"""

import os
import random
import signal
import sys
import time
from collections import Counter
from pathlib import Path

from support import (
    NO_STOP_ARGUMENTS,
    create_temporary_run,
    list_rank_pids,
    start_cli,
    wait_for_exit,
    wait_until,
)

import islands
from islands.archive.live import LiveDirectory
from islands.archive.reader import Archive, is_run

KILLS_PER_RUN = 10
CHECKPOINT_INTERVAL_SECONDS = 0.02


def read_last_checkpoint(run_directory: Path) -> int:
    """Return the number of the last checkpoint, or -1 if the run does not exist yet."""
    if not is_run(run_directory):
        return -1
    with Archive(run_directory) as archive:
        return archive.last_checkpoint


def start_and_kill_job(run_directory: Path, arguments: list[object], rng: random.Random) -> str:
    """Start or resume the run, kill one rank, and return what the job was doing."""
    initial_checkpoint, rank_count = read_last_checkpoint(run_directory), rng.randint(1, 3)
    # Some jobs have a short time limit, so that kills also interrupt the final merge.
    stage = rng.choice(["starting", "running", "running", "ending"])
    limit = ("--time", "0.2") if stage == "ending" else ()
    with start_cli(
        "--out", run_directory, "--continue", *arguments, *limit, ranks=rank_count
    ) as job:
        pid = rng.choice(wait_until(lambda: list_rank_pids(job)))
        if stage != "starting":
            wait_until(lambda: read_last_checkpoint(run_directory) > initial_checkpoint)
        time.sleep(rng.uniform(0, 0.8 if stage == "starting" else 0.3))
        checkpoint_before_kill = read_last_checkpoint(run_directory)
        try:
            os.kill(pid, signal.SIGKILL)
        except ProcessLookupError:
            return "already ended"
        wait_for_exit(job, None)
    final_checkpoint = read_last_checkpoint(run_directory)
    assert final_checkpoint >= checkpoint_before_kill, "a committed checkpoint was lost"
    if final_checkpoint == initial_checkpoint:
        return "starting"
    with Archive(run_directory) as archive:
        committed_paths = {segment.path for segment in archive.segments}
    uncommitted_paths = set(LiveDirectory(run_directory).path.glob("*.h5")) - committed_paths
    return "writing" if uncommitted_paths else "searching"


def main() -> None:
    kill_count = int(sys.argv[1]) if sys.argv[1:] else 200
    rng, run_count = random.Random(1), 0
    activity_counts: Counter[str] = Counter()
    while activity_counts.total() - activity_counts["already ended"] < kill_count:
        arguments = [*NO_STOP_ARGUMENTS, "--islands", 3]
        arguments.append(f"--set=archive.checkpoint={CHECKPOINT_INTERVAL_SECONDS}")
        if run_count % 3 == 2:
            arguments.append("--set=search.scheme=ooops")
        if run_count % 2:
            arguments.append("--reproducible")
        with create_temporary_run() as run_directory:
            for _ in range(KILLS_PER_RUN):
                activity_counts[start_and_kill_job(run_directory, arguments, rng)] += 1
            digest = islands.resume(run_directory, time=0.05).status.digest
            result = islands.replay(run_directory)
            assert result.verified and result.digest == digest, result
        run_count += 1
        print(
            f"{run_count} runs opened, resumed and replayed; kills by activity: "
            f"{dict(activity_counts)}",
            flush=True,
        )


if __name__ == "__main__":
    main()
