"""Applies settings from the Python API, whose values may be function objects.

Each function is pickled into an input file of the experiment, and the setting refers to that file.
"""

import contextlib
import inspect
from collections.abc import Callable, Mapping
from typing import Any

from islands.config.arguments import convert_mapping
from islands.config.experiment import Experiment, check_sections, flatten_sections
from islands.errors import InputError


def create_python_experiment(sections: Mapping[str, Any]) -> Experiment:
    """Return `Experiment.from_sections(sections)`, for sections that may hold functions."""
    sections = convert_mapping(sections, "experiment")
    check_sections(sections)
    return apply_python_overrides(Experiment.from_sections({}), flatten_sections(sections))


def apply_python_overrides(experiment: Experiment, settings: Mapping[str, Any]) -> Experiment:
    """Return `experiment.apply_overrides(settings)`, for settings that may hold functions."""
    files: dict[str, bytes] = {}
    references = {name: _replace_functions(value, name, files) for name, value in settings.items()}
    result = experiment.apply_overrides(references)
    result.files.update(files)
    return result


def _replace_functions(value: Any, name: str, files: dict[str, bytes]) -> Any:
    if callable(value):
        return _store_function(value, files)
    if isinstance(value, list | tuple) and any(map(callable, value)):
        # These are tree primitives, whose arity must be known without unpickling them.
        return [
            f"{_store_function(item, files)}/{_get_arity(item, name)}" if callable(item) else item
            for item in value
        ]
    return value


def _store_function(function: Callable[..., Any], files: dict[str, bytes]) -> str:
    """Add the pickled function to `files`, and return its reference, "file:function"."""
    # Imported here so that runs without function objects do not load cloudpickle.
    from islands.user_code.serializer import serialize_function

    file_name, function_name, data = serialize_function(function)
    files[file_name] = data
    return f"{file_name}:{function_name}"


def _get_arity(function: Any, name: str) -> int:
    """Return the number of required arguments. A NumPy ufunc has it in `nin`."""
    if isinstance(getattr(function, "nin", None), int):
        return function.nin
    with contextlib.suppress(TypeError, ValueError):
        parameters = inspect.signature(function).parameters.values()
        if not any(parameter.kind == parameter.VAR_POSITIONAL for parameter in parameters):
            return sum(
                parameter.default is parameter.empty and parameter.kind != parameter.VAR_KEYWORD
                for parameter in parameters
            )
    raise InputError(f"{name}: wrap {function!r:.80} in a function with fixed arguments")
