"""Serialises the state and the messages of a scheme that is written in Python.

The format is typed MessagePack. Unlike a pickle, it is the same bytes for the same state, and
decoding a checkpoint from someone else's archive cannot run code.
"""

import io
from collections.abc import Callable
from typing import Any, get_origin

import msgspec
import numpy as np

from islands.errors import IslandsError

# The MessagePack extension type of an array in NumPy's .npy format, which preserves its memory
# order. Linear algebra can round differently for another order.
ARRAY_EXTENSION_CODE = 1


class StateCodec:
    """Encodes and decodes values of one type.

    Args:
        value_type: Any type that msgspec supports. It may contain `numpy.ndarray`.
        label: What error messages call the type, such as "MapElites.message_type".
        encode_object: Converts an object of any other type to supported values.
        decode_object: Its inverse, which also receives the declared type.
    """

    def __init__(
        self,
        value_type: Any,
        label: str,
        encode_object: Callable[[Any], Any],
        decode_object: Callable[[Any, Any], Any],
    ) -> None:
        self._label = label
        self._encode_object = encode_object
        self._decode_object = decode_object
        self._encoder = msgspec.msgpack.Encoder(enc_hook=self._encode_custom_value)
        self._decoder = msgspec.msgpack.Decoder(
            value_type, dec_hook=self._decode_custom_value, ext_hook=_decode_array
        )

    def encode(self, value: Any) -> bytes:
        """Return the bytes of `value`. Raises IslandsError if it contains an unsupported type."""
        try:
            return self._encoder.encode(value)
        except (TypeError, ValueError, OverflowError) as error:
            raise IslandsError(f"cannot encode a value of {self._label}: {error}") from None

    def decode(self, data: bytes) -> Any:
        """Return the value in `data`. Raises IslandsError if it is not of the declared type."""
        try:
            return self._decoder.decode(data)
        except (msgspec.DecodeError, ValueError) as error:
            raise IslandsError(f"a value does not match {self._label}: {error}") from None

    def _encode_custom_value(self, value: Any) -> Any:
        if isinstance(value, np.ndarray):
            buffer = io.BytesIO()
            np.save(buffer, value, allow_pickle=False)
            return msgspec.msgpack.Ext(ARRAY_EXTENSION_CODE, buffer.getvalue())
        return value.item() if isinstance(value, np.generic) else self._encode_object(value)

    def _decode_custom_value(self, declared_type: Any, value: Any) -> Any:
        if (get_origin(declared_type) or declared_type) is np.ndarray:
            return value
        return self._decode_object(declared_type, value)


def _decode_array(code: int, data: memoryview) -> np.ndarray:
    if code != ARRAY_EXTENSION_CODE:
        raise ValueError(f"unknown extension type {code}")
    return np.lib.format.read_array(io.BytesIO(data), allow_pickle=False)
