"""Output that a fitness function prints in its worker process."""

import subprocess
import sys
from pathlib import Path

from support import TIMEOUT_SECONDS

import islands


def test_print_to_a_full_log_does_not_fail_an_evaluation():
    Path("f.py").write_text("def f(x):\n    print(x, flush=True)\n    return x.sum()\n")
    Path("a.toml").write_text('[problem]\nname="python"\nfunction="f.py:f"\n[genome]\nlength=8')
    arguments = [sys.executable, "-m", "islands", "a.toml", "--evaluations", "20", "--out", "run"]
    with Path("/dev/full").open("w") as log:
        subprocess.run(arguments, stderr=log, check=True, timeout=TIMEOUT_SECONDS)
    status = islands.open("run").status
    assert (status.evaluations, status.failed_evaluations) == (20, 0)
