"""Runs every benchmark in sequence. It takes about half an hour, and needs an idle machine."""

import argparse
import subprocess
import sys
from pathlib import Path


def list_commands(options: argparse.Namespace) -> list[list[str]]:
    """Return each benchmark's script name, followed by its arguments."""
    return [
        *([name] for name in ("ontogeny", "children")),
        *([name] for name in ("interfaces", "tasks", "engine", "ooopse", "onemax", "slow_fitness")),
        ["fitness", *(["--propulate", options.propulate] if options.propulate else [])],
        *([name] for name in ("trees", "push", "critters", "reports", "kills", "stress")),
        ["regression", "speed"],
        ["regression", "accuracy", *options.tables],
        ["regression", "memory"],
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--propulate", metavar="PYTHON", help="for fitness.py")
    parser.add_argument("--tables", nargs="*", default=[], help="for regression.py")
    has_failed = False
    for name, *arguments in list_commands(parser.parse_args()):
        print(f"\n## {name}", *arguments, flush=True)
        script = Path(__file__).with_name(f"{name}.py")
        has_failed |= subprocess.run([sys.executable, script, *arguments]).returncode != 0
    return int(has_failed)


if __name__ == "__main__":
    sys.exit(main())
