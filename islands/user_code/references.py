"""The settings values that name a Python object: "file.py:name" and "package.module:name"."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from islands.config.experiment import CODE_SUFFIXES, PICKLE_SUFFIX


class Reference(NamedTuple):
    # A file name, or a dotted module name.
    location: str
    # The object's name in that module. It may be dotted, as in "model.score".
    attribute: str

    def __str__(self) -> str:
        return f"{self.location}:{self.attribute}"

    @property
    def is_file(self) -> bool:
        return self.location.endswith(CODE_SUFFIXES)

    @property
    def is_pickle(self) -> bool:
        return self.location.endswith(PICKLE_SUFFIX)


def parse_reference(value: object) -> Reference | None:
    """Return the reference that a settings value spells, or None if it is not one."""
    if not isinstance(value, str):
        return None
    location, _, attribute = value.rpartition(":")
    reference = Reference(location, attribute)
    is_valid = _is_dotted_name(attribute) and (reference.is_file or _is_dotted_name(location))
    return reference if is_valid else None


def find_references(value: object) -> Iterator[Reference]:
    """Yield every reference in nested settings, including primitives such as "math:hypot/2"."""
    if isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from find_references(item)
    elif isinstance(value, str) and (reference := parse_reference(re.sub(r"/\d+$", "", value))):
        yield reference


def _is_dotted_name(text: str) -> bool:
    return all(part.isidentifier() for part in text.split("."))
