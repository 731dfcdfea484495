import pytest

import islands

# Both a spreadsheet formula and HTML markup, so that every output format has to escape it.
UNSAFE_NAME = "=1+1<script>alert(1)"


@pytest.fixture(scope="session")
def pattern_run(tmp_path_factory):
    """The directory of a finished run on four islands, whose experiment has `UNSAFE_NAME`."""
    directory = tmp_path_factory.mktemp("pattern")
    (directory / "target.txt").write_text("......\n.1122.\n.1133.\n.1122.\n......\n")
    experiment = directory / f"{UNSAFE_NAME}.toml"
    experiment.write_text('[problem]\nname = "pattern"\ntarget = "target.txt"\nsteps = 12\n')
    stop = {"when_solved": False, "evaluations": 40_000}
    islands.run(experiment, stop=stop, islands=4, seed=1, out=directory / "run").close()
    return directory / "run"
