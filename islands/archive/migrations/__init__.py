"""Converts the metadata of earlier archive formats to the current one, in memory."""

from typing import Any


def migrate_metadata(metadata: dict[str, Any], archive_format: int) -> dict[str, Any]:
    """Upgrade the decoded JSON of the `info` dataset in place, and return it."""
    if archive_format < 2:
        for phase in metadata["spans"]:
            # Format 1 has one version number, and only the `cells` kind ever raised it.
            is_cells = phase["experiment"]["genome"]["kind"] == "cells"
            kind_version = phase["semantics"] if is_cells else 1
            phase["semantics"] = {"engine": 1, "kind": kind_version, "problem": 1, "scheme": 1}
            problem = phase["experiment"]["problem"]
            if problem["name"] in ("cases", "examples"):
                problem["table_version"] = 1
    return metadata
