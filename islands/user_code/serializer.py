"""Pickles a Python function object as an input file, so that ranks, workers and archives get it."""

import contextlib
import functools
import hashlib
import io
import pickle
import re
import sys
import weakref
from collections.abc import Callable, Iterator
from pathlib import Path
from types import CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

import cloudpickle

from islands.config.experiment import PICKLE_SUFFIX
from islands.config.files import MAX_INPUT_BYTES
from islands.errors import InputError
from islands.user_code.importer import get_source_path, is_library_file

CACHED_FUNCTION_TYPE = type(functools.cache(len))
# The attribute under which `deserialize_into` stores the function.
ROOT_ATTRIBUTE = "__function__"
PYTHON_VERSION = f"{sys.version_info.major}.{sys.version_info.minor}"
# The Python version follows the pickle's STOP opcode, where unpickling ends.
VERSION_TRAILER = re.compile(rb"\nPython (\d+\.\d+)\n\Z")
MAX_TRAILER_BYTES = 32

# The process that serialised a function calls the function itself, and not a copy.
_originals: weakref.WeakValueDictionary[str, Callable[..., Any]] = weakref.WeakValueDictionary()


def serialize_function(function: Callable[..., Any]) -> tuple[str, str, bytes]:
    """Return a file name, the function's name and the file's contents.

    The file name is a fingerprint: it changes if the function's code or data does.

    Raises:
        InputError: The function cannot be pickled, or exceeds the size limit of an input file.
    """
    name = getattr(function, "__name__", type(function).__name__).strip("<>")
    name = name if name.isidentifier() else "function"
    buffer, digest = io.BytesIO(), hashlib.sha256()
    try:
        with _pickle_local_modules_by_value():
            _FunctionPickler(buffer).dump(function)
            _FingerprintPickler(SimpleNamespace(write=digest.update)).dump(function)
    except Exception as error:
        raise InputError(
            f"the function {name!r} cannot be copied to other processes: {error}. Have it open "
            "such resources when it is first called, or name it as 'file.py:function'."
        ) from None
    if buffer.tell() > MAX_INPUT_BYTES:
        raise InputError(f"the function {name!r} holds more data than the limit of 1 GiB")
    file = f"{name}-{digest.hexdigest()[:16]}{PICKLE_SUFFIX}"
    with contextlib.suppress(TypeError):
        _originals[file] = function
    return file, name, buffer.getvalue() + _format_trailer(PYTHON_VERSION)


def get_original(file: str) -> Callable[..., Any] | None:
    """Return the function that this process serialised as `file`, if it is still alive."""
    return _originals.get(file)


def mark_foreign_pickle(data: bytes, python_version: str) -> bytes:
    """Add the trailer to a pickle without one, if `python_version` is not this interpreter's."""
    version = ".".join(python_version.split(".")[:2])
    if version == PYTHON_VERSION or _read_python_version(data):
        return data
    return data + _format_trailer(version)


def check_python_version(data: bytes, description: str) -> None:
    """Raise InputError for a pickle of another Python version, whose bytecode would crash this."""
    if (version := _read_python_version(data)) not in (None, PYTHON_VERSION):
        raise InputError(
            f"{description} was pickled by Python {version}, and cannot run on Python "
            f"{PYTHON_VERSION}. Use Python {version} on every host, or pass the function to "
            "islands.run again, with resume=True and rescore=True."
        )


def deserialize_into(module: ModuleType, data: bytes) -> None:
    """Unpickle a function as `module`'s ROOT_ATTRIBUTE.

    The top-level functions and classes that came with it become members of `module`, since
    multiprocessing pickles them by name, and the script that defined them is not running here.
    """
    check_python_version(data, "the function")
    unpickler = _FunctionUnpickler(io.BytesIO(data))
    setattr(module, ROOT_ATTRIBUTE, unpickler.load())
    for _, value in sorted(unpickler.memo.copy().items()):
        if not isinstance(value, FunctionType | type | CACHED_FUNCTION_TYPE):
            continue
        name = getattr(value, "__qualname__", "")
        defining_module = sys.modules.get(getattr(value, "__module__", ""))
        if name.isidentifier() and getattr(defining_module, name, None) is not value:
            while hasattr(module, name):
                name += "_"
            # Built-in types are immutable.
            with contextlib.suppress(TypeError):
                value.__module__, value.__qualname__ = module.__name__, name
                setattr(module, name, value)


def _format_trailer(version: str) -> bytes:
    return f"\nPython {version}\n".encode()


def _read_python_version(data: bytes) -> str | None:
    match = VERSION_TRAILER.search(data[-MAX_TRAILER_BYTES:])
    return match[1].decode() if match else None


@contextlib.contextmanager
def _pickle_local_modules_by_value() -> Iterator[None]:
    """Include the modules beside the script, with whatever the script has set in them."""
    registered = cloudpickle.list_registry_pickle_by_value()
    modules = [
        module
        for name, module in list(sys.modules.items())
        if name not in registered and _is_beside_script(name, module)
    ]
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        yield
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)


def _is_beside_script(name: str, module: ModuleType) -> bool:
    path = get_source_path(module)
    if path is None or name.partition(".")[0] == "islands" or is_library_file(path):
        return False
    script = Path(getattr(sys.modules["__main__"], "__file__", ""))
    return name == module.__name__ and (
        path.is_relative_to(Path.cwd()) or path.is_relative_to(script.parent.resolve())
    )


class _FunctionPickler(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, CACHED_FUNCTION_TYPE):
            # It would be pickled by name, and another process has no such name.
            return _create_cached_function, (value.__wrapped__, value.cache_parameters())
        return super().reducer_override(value)


def _create_cached_function(
    function: Callable[..., Any], parameters: dict[str, Any]
) -> Callable[..., Any]:
    """Stored pickles refer to this function by its module and name."""
    return functools.lru_cache(**parameters)(function)


class _FunctionUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        # The name in the pickles of release 0.2.0.
        if (module, name) == ("islands.packing", "_cached"):
            return _create_cached_function
        return super().find_class(module, name)


class _FingerprintPickler(cloudpickle.Pickler):
    """Omits what differs between two runs of one script: paths, line numbers, ids and set order."""

    def persistent_id(self, value: Any) -> Any:
        if isinstance(value, str | CodeType | set | frozenset):
            return _format_canonically(value).encode(errors="replace")
        # Compiled and cached functions carry ids and results of their own.
        if callable(value) and not isinstance(value, FunctionType | type):
            wrapped = getattr(value, "__dict__", {}).get("__wrapped__")
            return wrapped and (type(value).__name__, wrapped)
        return None

    def reducer_override(self, value: Any) -> Any:
        reduced = super().reducer_override(value)
        if isinstance(value, type) and isinstance(reduced, tuple):
            constructor, arguments, *rest = reduced
            return (
                constructor,
                tuple(argument for argument in arguments if not _is_class_id(argument)),
                *rest,
            )
        return reduced


def _is_class_id(value: object) -> bool:
    return isinstance(value, str) and bool(re.fullmatch("[0-9a-f]{32}", value))


def _format_canonically(value: Any) -> str:
    if isinstance(value, CodeType):
        names = value.co_names, value.co_varnames, value.co_freevars
        return _format_canonically((value.co_code, value.co_exceptiontable, value.co_consts, names))
    if isinstance(value, set | frozenset):
        return str(sorted(map(_format_canonically, value)))
    return str(list(map(_format_canonically, value))) if isinstance(value, tuple) else repr(value)
