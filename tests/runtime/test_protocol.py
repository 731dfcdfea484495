"""The wire format, which jobs of different releases may share through `islands join`."""

import msgspec
import pytest
from support import wait_until

from islands.archive.channel import FileChannel
from islands.errors import InputError
from islands.remote_error import RemoteError
from islands.runtime import protocol
from islands.runtime.join.server import REQUEST_FILE_NAME, JoinRegistry

# By protocol version: each message's tag and number of fields.
FIELD_COUNTS = {
    2: {
        "routed": 3,
        "experiment": 1,
        "file": 3,
        "start": 9,
        "ready": 2,
        "probe": 2,
        "probe_result": 3,
        "snapshot_request": 2,
        "snapshot": 7,
        "in_flight": 2,
        "log_flush": 3,
        "progress": 2,
        "stop": 1,
        "Failure": 2,
        "Dismissal": 2,
    }
}


def test_messages_match_protocol_version():
    field_counts = {
        message.__struct_config__.tag: len(message.__struct_fields__)
        for message in protocol.ControlMessage.__args__
    }
    assert field_counts == FIELD_COUNTS[protocol.PROTOCOL_VERSION]


def test_shutdown_has_encoding_of_version_1():
    data = protocol.encode(protocol.Shutdown("", RemoteError("no", 2)))
    assert msgspec.msgpack.decode(data) == ["Dismissal", "", ["Failure", "no", 2]]


def test_join_request_of_other_protocol_version_is_rejected(tmp_path):
    directory = tmp_path / "job"
    directory.mkdir()
    # Release 0.2.0 writes no version.
    (directory / REQUEST_FILE_NAME).write_text('{"ranks": 1, "islands": 1, "hosts": ["node1"]}')
    channel, registry = FileChannel(directory, "guest"), JoinRegistry(first_rank=1)
    try:
        registry.poll_join_requests(tmp_path)
        assert not registry.has_changes
        _, data = wait_until(lambda: channel.inbox)[0]
    finally:
        channel.close()
    with pytest.raises(InputError, match=r"uses protocol version \d+, and this job version 1\."):
        protocol.decode(data).get_result()
