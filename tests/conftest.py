import contextlib
import os

import pytest
from hypothesis import HealthCheck, settings

from islands.cli import THREAD_COUNT_VARIABLES

# Tests start many processes, in each of which NumPy would start a spinning thread for each core.
for name in THREAD_COUNT_VARIABLES:
    os.environ.setdefault(name, "1")

pytest.register_assert_rewrite("support")

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="session")
def leave_checkout(tmp_path_factory):
    """In the checkout, `python -m islands` would import the source, which may not be built."""
    with contextlib.chdir(tmp_path_factory.mktemp("session")):
        yield


@pytest.fixture(autouse=True)
def change_to_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
