"""Sends an experiment to other ranks in chunks, which bounds the memory that sending takes."""

import io
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from islands.config.experiment import Experiment
from islands.runtime.protocol import ExperimentHeader, FileChunk, encode

CHUNK_BYTES = 1 << 22


def encode_experiment(experiment: Experiment) -> Iterator[bytes]:
    """Yield the encoded messages from which an `ExperimentAssembler` rebuilds the experiment.

    For a file that has been parsed, the parsed arrays are sent instead of its text.
    """
    yield encode(ExperimentHeader(replace(experiment, files={}, parsed_files={})))
    for name, content in experiment.files.items():
        if parsed := experiment.parsed_files.get(name):
            for key, data in parsed.items():
                yield from _encode_chunks(name, key, data)
        else:
            yield from _encode_chunks(name, None, content)


def _encode_chunks(name: str, parsed_key: str | None, data: bytes) -> Iterator[bytes]:
    for start in range(0, len(data) or 1, CHUNK_BYTES):
        yield encode(FileChunk(name, parsed_key, data[start : start + CHUNK_BYTES]))


class ExperimentAssembler:
    """Rebuilds an experiment from the messages of `encode_experiment`."""

    def __init__(self) -> None:
        self._experiment: Experiment | None = None
        self._buffers: dict[tuple[str, str | None], io.BytesIO] = defaultdict(io.BytesIO)

    def add_message(self, message: ExperimentHeader | FileChunk) -> None:
        """Consume the next message."""
        if isinstance(message, ExperimentHeader):
            self._experiment = message.experiment
        else:
            self._buffers[message.name, message.parsed_key].write(message.data)

    def take_experiment(self) -> Experiment | None:
        """Return the experiment received since the last call, if any.

        Messages from one sender arrive in order, so all chunks precede a request that needs them.
        """
        experiment, self._experiment = self._experiment, None
        if experiment:
            for (name, parsed_key), buffer in self._buffers.items():
                if parsed_key is None:
                    experiment.files[name] = buffer.getvalue()
                else:
                    experiment.parsed_files.setdefault(name, {})[parsed_key] = buffer.getvalue()
            self._buffers.clear()
        return experiment
