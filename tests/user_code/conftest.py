import sys
import textwrap
from pathlib import Path

import pytest

from islands.user_code.importer import IMPORTER


@pytest.fixture(autouse=True)
def restore_import_path(monkeypatch):
    # An earlier test may have loaded an experiment's code without running it.
    IMPORTER.uninstall()
    monkeypatch.setattr(sys, "path", sys.path.copy())


@pytest.fixture
def write_project():
    """Write source files, and project/e.toml for a fitness of four bits."""

    def write_files(reference, files, problem=""):
        toml = f'[problem]\nname = "python"\nfunction = "{reference}"\n{problem}\n'
        for name, text in {"e.toml": toml + "[genome]\nlength = 4\n", **files}.items():
            path = Path("project", name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(textwrap.dedent(text))
        return Path("project/e.toml")

    return write_files
