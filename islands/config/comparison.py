"""Compares two configurations, to find out whether a resumed run's scores are still valid."""

from collections.abc import Iterable, Mapping
from typing import Any

# The sections that determine scores. A change in one of them requires `--rescore`.
SEARCH_SECTIONS = ("problem", "genome", "search")


def list_changed_settings(
    old: Mapping[str, Mapping[str, Any]],
    new: Mapping[str, Mapping[str, Any]],
    sections: Iterable[str],
) -> list[str]:
    """Return "section.key" for each setting in `sections` that was added, removed or changed."""
    return [
        f"{section}.{key}"
        for section in sections
        for key in {**old.get(section, {}), **new.get(section, {})}
        if old.get(section, {}).get(key) != new.get(section, {}).get(key)
    ]
