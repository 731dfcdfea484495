"""The plug-ins under test are the examples of docs/extending.md."""

import re
from pathlib import Path

import pytest

MANUAL_PAGE = Path(__file__).parents[2] / "docs" / "extending.md"


@pytest.fixture
def examples(tmp_path):
    """Write the page's files to the working directory, and return their text by name."""
    files = dict(re.findall(r"(?ms)^```\w+\n# (\S+\.\w+)\n(.*?)^```", MANUAL_PAGE.read_text()))
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    return files
