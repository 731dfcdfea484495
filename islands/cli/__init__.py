"""The command line.

Each command is a module of this package with two functions: `add_arguments(parser)`, and
`execute_command(arguments)`, which raises IslandsError on failure. Only the selected command's
module is imported.
"""

import argparse
import contextlib
import gc
import importlib
import os
import signal
import sys
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType
from typing import NoReturn

from islands import __version__, launcher, signals
from islands.errors import InputError, IslandsError, build_unknown_name_error, translate_errors
from islands.streams import OutputError, guard_streams

COMMAND_SUMMARIES = {
    "run": "evolve an experiment (the default command)",
    "resume": "continue a run from its last checkpoint",
    "join": "add this job's islands to a live run",
    "stop": "ask a live run to checkpoint and end",
    "status": "show a live or ended run",
    "replay": "recompute a run from its log, and check every digest",
    "show": "print the best genome, or other individuals and genes",
    "score": "score a genome text file",
    "report": "write an HTML report of a run or a study",
    "export": "save a run's tables, figures, movie, program or archive",
    "study": "run conditions x replicates, skipping those that are done",
    "compare": "statistics over runs or a study",
    "fit": "find a formula for one column of a table",
    "predict": "apply a run's formula to a table, or its program to grids",
    "list": "list the built-in experiments and the installed plug-ins",
    "init": "write an experiment into this directory, for editing",
}
# Commands in which the ranks cooperate. `export births` is also one.
COLLECTIVE_COMMANDS = ("run", "resume", "join", "replay", "study", "fit")
# Commands that may print for a long time, and therefore end as soon as standard output fails.
STREAMING_COMMANDS = ("export", "replay", "status")
HELP_OPTIONS = {"-h", "--help"}
THREAD_COUNT_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


class CommandParser(argparse.ArgumentParser):
    """Raises InputError instead of exiting, so that only one rank prints the message."""

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See '{self.prog} --help'.")


def main(argv: Sequence[str] | None = None) -> int:
    """Execute a command line, print any error as one message, and return the exit status."""
    # Importing the command `list` shadows the built-in function in this module.
    invocation = Invocation([*(sys.argv[1:] if argv is None else argv)], owns_process=argv is None)
    # There is one rank per core, so numerical libraries must not start threads.
    for name in THREAD_COUNT_VARIABLES:
        os.environ.setdefault(name, "1")
    try:
        is_streaming = invocation.command in STREAMING_COMMANDS
        with guard_streams(stops_on_error=is_streaming), translate_errors():
            invocation.execute_command()
    except IslandsError as error:
        return invocation.report_error(error)
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    return 0


class Invocation:
    """Executes a command line in one process, which may be one of many ranks."""

    def __init__(self, argv: Sequence[str], owns_process: bool = False) -> None:
        self.argv = argv
        # Whether the process ends with the command.
        self.owns_process = owns_process
        self.has_command = bool(argv) and argv[0] in COMMAND_SUMMARIES
        self.command = argv[0] if self.has_command else "run"
        self.command_arguments = argv[1:] if self.has_command else argv
        # This process's rank, once it has connected to the other ranks.
        self.rank: int | None = None

    def execute_command(self) -> None:
        """Run the command, or raise IslandsError."""
        is_informational = bool(HELP_OPTIONS & {*self.argv}) or self.argv[:1] == ["--version"]
        is_collective = self.command in COLLECTIVE_COMMANDS or (
            self.command == "export" and "births" in self.command_arguments[1:]
        )
        if is_collective and not is_informational:
            # Catch signals from the start, so that an early one stops the run cleanly.
            with signals.catch_signals():
                self._execute_on_all_ranks()
        elif not launcher.is_duplicate_of_rank_0(self.argv):
            self._parse_and_execute()

    def report_error(self, error: IslandsError) -> int:
        """Print the error unless rank 0 does, and return the exit status."""
        is_closed_pipe = (isinstance(error, OutputError) and error.is_closed_pipe) or (
            self.command not in COLLECTIVE_COMMANDS and isinstance(error.__cause__, BrokenPipeError)
        )
        if is_closed_pipe:
            # This is not an error, but for a replay the status 0 would mean "verified".
            return 128 + signal.SIGPIPE if self.command == "replay" else 0
        if self.rank is None and launcher.is_duplicate_of_rank_0(self.argv):
            # Rank 0 has the same error. After a nonzero exit here, some launchers would kill it
            # before it prints.
            return 0
        # A connected rank waits in MPI_Finalize until rank 0 has printed the error that they share.
        if not self.rank or isinstance(error, OutputError):
            with contextlib.suppress(OutputError), guard_streams():
                print(f"islands: error: {error}", file=sys.stderr)
        return error.exit_status

    def _execute_on_all_ranks(self) -> None:
        if not launcher.is_parallel():
            self._parse_and_execute()
            return
        from islands.runtime.transport import abort_at_exit, build_mismatch_error, compare_ranks

        try:
            _import_command(self.command)
            self.rank, are_equal = compare_ranks(repr(self.argv))
            if not are_equal:
                raise build_mismatch_error("command lines")
            self._parse_and_execute()
        except Exception as error:
            if not isinstance(error, IslandsError):
                # The other ranks do not share this error, so this rank prints it and aborts them.
                if self.rank:
                    abort_at_exit(1)
                self.rank = 0
            raise

    def _parse_and_execute(self) -> None:
        if self.argv[:1] in (["-h"], ["--help"], ["--version"]):
            print(f"islands {__version__}" if self.argv[0] == "--version" else _format_usage())
            return
        if self.argv and not self.has_command:
            _check_experiment_name(self.argv[0])
        module = _import_command(self.command)
        if self.owns_process:
            # Garbage collections, including those at exit, then skip the libraries' objects. The
            # user's code is loaded later, so its files are still flushed.
            gc.freeze()
        parser = CommandParser(
            prog=f"islands {self.command}",
            description=COMMAND_SUMMARIES[self.command],
            allow_abbrev=False,
        )
        module.add_arguments(parser)
        try:
            arguments = parser.parse_args(self.command_arguments)
        except SystemExit:
            # The parser has printed the help.
            return
        try:
            module.execute_command(arguments)
        except SystemExit as error:
            raise IslandsError(f"the user's code called sys.exit({error.code!r})") from None


def _check_experiment_name(name: str) -> None:
    """Raise InputError if `name` looks like a misspelt command or built-in experiment."""
    if name.replace("-", "").isalnum() and not name.startswith("-"):
        from islands.config.experiment import list_builtin_names

        if name not in list_builtin_names() and not Path(name).exists():
            choices = [*COMMAND_SUMMARIES, *list_builtin_names()]
            raise build_unknown_name_error("command or experiment", name, choices)


def _import_command(command: str) -> ModuleType:
    try:
        return importlib.import_module(f"islands.cli.{command}")
    except ModuleNotFoundError as error:
        if not (error.name or "").startswith("islands._native"):
            raise
        raise IslandsError(
            f"the package in {Path(__file__).parents[1]} is not compiled. If you installed Islands "
            "with pip, this checkout shadows it: work in another directory, or run `islands` "
            "itself."
        ) from None


def _format_usage() -> str:
    commands = "\n".join(f"  {name:<9}{summary}" for name, summary in COMMAND_SUMMARIES.items())
    return (
        "usage: [mpirun -n N] islands [COMMAND] ...\n\n"
        f"Evolves multicellular programs on asynchronous MPI islands.\n\ncommands:\n{commands}\n\n"
        "With no arguments it grows the French flag. See also: islands COMMAND --help"
    )
