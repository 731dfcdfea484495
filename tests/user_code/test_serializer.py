"""Stored pickles of live functions, across releases and Python versions."""

import contextlib
import sys
from pathlib import Path

import pytest

import islands
from islands.archive.reader import Archive
from islands.errors import InputError
from islands.loading.stored import load_components
from islands.user_code import serializer

# Release 0.2.0 wrote it on Python 3.11, for a function that calls a `functools.cache` function.
STORED_RUN = Path(__file__).with_name("0.2-cached-function.h5")


def test_stored_pickle_loads_on_its_python_version_only():
    if sys.version_info[:2] == (3, 11):
        assert islands.replay(STORED_RUN, trust_code=True).verified
    else:
        with pytest.raises(InputError, match=r"pickled by Python 3\.11"):
            islands.replay(STORED_RUN, trust_code=True)


def test_unversioned_pickle_uses_python_version_of_its_phase():
    with Archive(STORED_RUN) as archive:
        archive.metadata.phases[0].package_versions["python"] = "3.9.18"
        components = load_components(archive, trust_code=True)
    with (
        contextlib.closing(components.problem),
        pytest.raises(InputError, match=r"by Python 3\.9,"),
    ):
        components.run_startup_checks()


def test_run_of_another_python_version_opens_and_continues_with_a_new_function(monkeypatch):
    options = {"genome": {"length": 4}, "out": "run", "seed": 1, "resume": True}
    with monkeypatch.context() as patch:
        patch.setattr(serializer, "PYTHON_VERSION", "3.9")
        islands.run(lambda x: x.sum(), problem={"worker": False}, evaluations=60, **options)
    serializer._originals.clear()
    assert islands.open("run").phenotype.tolist() == [1, 1, 1, 1]
    with pytest.raises(InputError, match=r"pickled by Python 3\.9.*Use Python 3\.9"):
        islands.replay("run", trust_code=True)
    with pytest.raises(InputError, match=r"pickled by Python 3\.9"):
        islands.resume("run", evaluations=90, trust_code=True)
    run = islands.run(lambda x: x.sum() + 1, evaluations=90, rescore=True, **options)
    assert run.best.score == 5
