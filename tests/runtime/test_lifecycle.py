"""Every rank of a job ends with rank 0's result or error."""

import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from simulation import create_transports

from islands.errors import InputError, IslandsError
from islands.runtime.coordinator import run_collective


def run_on_three_ranks(run_root):
    with ThreadPoolExecutor(3) as pool:
        return [pool.submit(run_collective, run_root, rank) for rank in create_transports(3)]


def build_failing_root(error):
    def raise_error(coordinator):
        raise error

    return raise_error


def test_all_ranks_return_root_result():
    futures = run_on_three_ranks(lambda coordinator: f"{coordinator.size} ranks")
    assert [future.result() for future in futures] == ["3 ranks"] * 3


def test_input_error_keeps_type_and_message_on_all_ranks():
    futures = run_on_three_ranks(build_failing_root(InputError("bad seed")))
    errors = [future.exception() for future in futures]
    assert [(type(error), str(error)) for error in errors] == [(InputError, "bad seed")] * 3


def test_unexpected_exception_reaches_workers_with_traceback():
    root, *workers = run_on_three_ranks(build_failing_root(KeyError("slot")))
    assert type(root.exception()) is KeyError
    for worker in workers:
        assert type(worker.exception()) is IslandsError
        assert str(worker.exception()).startswith("rank 0 failed:\nTraceback")
        assert str(worker.exception()).endswith("KeyError: 'slot'")


@pytest.mark.parametrize("rank", [0, 1])
def test_exit_with_status_0_is_an_error(rank):
    futures = run_on_three_ranks(lambda coordinator: sys.exit(0))
    with pytest.raises(IslandsError, match="SystemExit: 0"):
        futures[rank].result()
