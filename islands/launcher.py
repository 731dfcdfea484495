"""Reads the MPI launcher's environment, which is available before MPI is initialized."""

import contextlib
import os
import stat
from collections.abc import Sequence
from pathlib import Path

RANK_COUNT_VARIABLES = (
    "OMPI_COMM_WORLD_SIZE",
    "PMI_SIZE",
    "MV2_COMM_WORLD_SIZE",
    "SLURM_STEP_NUM_TASKS",
)
LOCAL_RANK_COUNT_VARIABLES = ("OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS")
RANK_VARIABLES = ("OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK", "PALS_RANKID", "ALPS_APP_PE")
LAUNCHER_NAMES = ("mpirun", "mpiexec", "orterun", "prterun")


def _read_first_integer(variables: tuple[str, ...]) -> int | None:
    values = (os.environ.get(variable, "") for variable in variables)
    return next((int(value) for value in values if value.isdecimal()), None)


def get_rank_count() -> int | None:
    """Return the job's number of ranks, or None if no launcher has set it."""
    return _read_first_integer(RANK_COUNT_VARIABLES)


def get_rank() -> int:
    """Return this process's rank, or 0 without a launcher."""
    slurm_variables = ("SLURM_PROCID",) if get_rank_count() else ()
    return _read_first_integer(RANK_VARIABLES + slurm_variables) or 0


def get_ranks_per_core() -> float:
    """Return the job's ranks on this host per CPU core. Above 1, the host is oversubscribed."""
    return (_read_first_integer(LOCAL_RANK_COUNT_VARIABLES) or 1) / (os.cpu_count() or 1)


def is_parallel() -> bool:
    """Return whether this process may be one of several ranks."""
    if rank_count := get_rank_count():
        return rank_count > 1
    return any(variable in os.environ for variable in (*RANK_VARIABLES, "PMI_ID", "PMI_FD"))


def is_duplicate_of_rank_0(arguments: Sequence[str]) -> bool:
    """Return whether this is a rank above 0, and rank 0 is known to have the same `arguments`.

    The rank alone does not show that: in a task farm, each rank runs a different command. The
    evidence is an ancestor process that is a launcher of these arguments in this directory.
    """
    if not get_rank():
        return False
    with contextlib.suppress(OSError):
        # A launcher collects output through a pipe or a terminal, so a file is the rank's own.
        if stat.S_ISREG(os.fstat(1).st_mode):
            return False
        process = Path(f"/proc/{os.getppid()}")
        while True:
            program, *command = os.fsdecode((process / "cmdline").read_bytes())[:-1].split("\0")
            if Path(program).name.startswith(LAUNCHER_NAMES):
                return (
                    command[len(command) - len(arguments) :] == list(arguments)
                    and ":" not in command
                    and (process / "cwd").samefile(".")
                )
            parent_id = (process / "stat").read_bytes().rpartition(b")")[2].split()[1]
            process = Path(f"/proc/{int(parent_id)}")
    return False


def is_pmix_only() -> bool:
    """Return whether the launcher offers PMIx, and not the older PMI."""
    return "PMIX_RANK" in os.environ and "PMI_RANK" not in os.environ
