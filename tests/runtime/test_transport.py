"""`MpiTransport` on real ranks. The first test runs the others under mpirun."""

import contextlib
import time

import pytest
from support import run_cli

from islands.runtime import transport as transport_module


def test_mpi_tests_pass_on_four_ranks():
    # Without `-m mpi4py`, a failure on one rank would hang the others.
    program = ("-m", "mpi4py", "-m", "pytest", "--only-mpi", "-p", "no:cacheprovider")
    assert run_cli(__file__, program=program, ranks=4).stdout.count("2 passed") == 4


def create_transport():
    from mpi4py import MPI

    return transport_module.MpiTransport(MPI)


@pytest.mark.mpi(min_size=2)
def test_messages_of_any_size_arrive_intact_and_in_order(monkeypatch):
    monkeypatch.setattr(transport_module, "PART_BYTES", 1 << 20)
    sizes = [1, 3 << 20, 2, 1 << 20, 70_000, *range(3, 2 * transport_module.MAX_SENDS_IN_FLIGHT)]
    with contextlib.closing(create_transport()) as transport:
        other_ranks = [rank for rank in range(transport.size) if rank != transport.rank]
        for size in sizes:
            for rank in other_ranks:
                transport.send(rank, bytes([transport.rank]) * size)
        received = []
        while len(received) < len(sizes) * len(other_ranks):
            received += transport.receive()
            time.sleep(0.001)
    for rank in other_ranks:
        expected = [bytes([rank]) * size for size in sizes]
        assert [data for data in received if data[0] == rank] == expected


@pytest.mark.mpi(min_size=2)
def test_close_drains_unread_messages(monkeypatch):
    transport, drained = create_transport(), []
    receive = transport.receive
    monkeypatch.setattr(transport, "receive", lambda: drained.extend(receive()))
    # More than can be in flight at once, so that `close` must also start the queued sends.
    sizes = [1 << 22, *[1] * transport_module.MAX_SENDS_IN_FLIGHT]
    for size in sizes:
        transport.send((transport.rank + 1) % transport.size, bytes(size))
    assert transport.is_sending
    transport.close()
    assert not transport.is_sending
    assert [len(data) for data in drained] == sizes
