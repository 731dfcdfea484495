"""Checks the manual: writes the files that a page shows, and runs its commands and its Python."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from support import TIMEOUT_SECONDS

ROOT = Path(__file__).parents[1]
# These need a cluster, show what another test runs, or take hours.
SKIPPED_PAGES = {"architecture", "archive", "clusters", "performance", "results", "settings"}
PAGES = sorted(ROOT.glob("docs/*.md"))


def read_code_blocks(page):
    return re.findall(r"(?ms)^```(\w+)\n(.*?)^```", page.read_text())


@pytest.mark.parametrize(
    "page", [page for page in PAGES if page.stem not in SKIPPED_PAGES], ids=lambda page: page.stem
)
def test_page_examples_run(page):
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    for language, code in read_code_blocks(page):
        if filename_match := re.match(r"# (\S+\.\w+)\n", code):
            Path(filename_match[1]).write_text(code[filename_match.end() :])
        elif runner := {"sh": ["bash", "-e"], "python": [sys.executable]}.get(language):
            Path("block").write_text(code)
            result = subprocess.run(
                [*runner, "block"], env=env, capture_output=True, text=True, timeout=TIMEOUT_SECONDS
            )
            assert result.returncode == 0, f"{code}\n{result.stderr}"


@pytest.mark.parametrize("page", [ROOT / "README.md", *PAGES], ids=lambda page: page.stem)
def test_links_resolve(page):
    for file, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text())
            assert anchor in [
                re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings
            ]
