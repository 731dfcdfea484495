"""`islands replay`: recomputes a run from its log, and compares the two."""

from argparse import ArgumentParser, Namespace

import msgspec

from islands.cli.options import add_run_argument, add_trust_code_option, parse_count
from islands.errors import IslandsError
from islands.runtime.coordinator import Coordinator, run_collective


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add_run_argument(parser)
    add(
        "--from", type=parse_count, default=0, dest="first", metavar="CHECKPOINT", help="default: 0"
    )
    add("--until", type=parse_count, metavar="EPOCH", help="stop each island before this epoch")
    add_trust_code_option(parser)
    add_exclusive = parser.add_mutually_exclusive_group().add_argument
    add_exclusive("--migrations", action="store_true", help="print the migrations as they happen")
    add_exclusive("--json", action="store_true", help="print one JSON object")


def execute_command(arguments: Namespace) -> None:
    run_collective(lambda coordinator: _run_root(coordinator, arguments))


def _run_root(coordinator: Coordinator, arguments: Namespace) -> str:
    from islands.archive.reader import Archive
    from islands.cli.migration_printer import MigrationPrinter
    from islands.log_replay.runner import Replay
    from islands.runtime.distributed_replay import DistributedExecutor

    with Archive(arguments.run) as archive:
        observer = MigrationPrinter(archive) if arguments.migrations else None
        replay = Replay(archive, arguments.first, arguments.until, arguments.trust_code, observer)
        result = replay.run(DistributedExecutor(coordinator))
    if arguments.json:
        print(msgspec.json.encode(result).decode())
    elif result.verified:
        print(f"verified: {result.evaluations:,} evaluations, digest {result.digest}")
    if not result.verified:
        raise IslandsError(f"the replay differs from the log: {result.difference}")
    return ""
