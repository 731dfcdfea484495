import re
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright
from support import NO_STOP_ARGUMENTS, run_cli, run_cli_in_process, start_cli, wait_until

from islands.archive.reader import is_run

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")


@pytest.fixture(scope="module")
def pattern_report(pattern_run):
    run_cli_in_process("report", pattern_run, "--out", pattern_run.parent / "report.html")
    return pattern_run.parent / "report.html"


@pytest.fixture
def wave_report():
    """The report of a function of one parameter, whose player has a scatter panel."""
    run_cli_in_process("wave", "--islands", 2, "--seed", 1, "--out", "run")
    run_cli_in_process("report", "run")
    return Path("run-report.html").resolve()


def test_page_is_self_contained_and_escapes_names(pattern_report):
    text = pattern_report.read_text()
    assert not re.search(r"""(src|href)=["'](?!data:|#)""", text)
    assert "<script>alert" not in text
    assert "=1+1&lt;script&gt;alert(1)" in text


@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")
@pytest.mark.parametrize(
    ("name", "min_image_count", "player_count"), [("pattern_report", 9, 3), ("wave_report", 4, 1)]
)
def test_images_load_and_players_animate(name, min_image_count, player_count, request):
    path, errors = request.getfixturevalue(name), []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=CHROMIUM).new_page()
        for event in ("pageerror", "dialog", "requestfailed"):
            page.on(event, lambda error: errors.append(error))
        page.goto(path.as_uri())
        assert page.inner_text("h1") in ("=1+1<script>alert(1)", "wave")
        widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
        assert len(widths) >= min_image_count
        assert all(widths)
        players = page.locator(".player").all()
        assert len(players) == player_count
        for player in players:
            # The label is set once the player has been initialised.
            expect(player.locator("output")).not_to_be_empty()
            slider, screenshots = player.locator("input"), set()
            # Migration can look the same in the first frame and the last.
            for frame in range(int(slider.get_attribute("max")) + 1):
                slider.fill(str(frame))
                screenshots.add(player.locator(".panels").screenshot())
                if len(screenshots) == 2:
                    break
            assert len(screenshots) == 2
            slider.fill("0")
            player.locator("button").click()
            expect(slider).not_to_have_value("0")
    assert not errors


def test_report_states_that_run_is_live_or_killed():
    with start_cli("--out", "run", *NO_STOP_ARGUMENTS):
        wait_until(lambda: is_run(Path("run")))
        run_cli("report", "run", "--out", "live.html")
    run_cli("report", "run", "--out", "killed.html")
    assert "This run is still running" in Path("live.html").read_text()
    assert "This run was interrupted" in Path("killed.html").read_text()


def test_report_does_not_execute_archived_code():
    source = "import pathlib\npathlib.Path('marker').touch()\ndef score(x): return x.sum()\n"
    Path("fitness.py").write_text(source)
    Path("own.toml").write_text('[problem]\nname = "python"\nfunction = "fitness.py:score"\n')
    run_cli("own.toml", "--evaluations", 200, "--out", "run")
    Path("marker").unlink()
    Path("fitness.py").unlink()
    run_cli("report", "run/archive.h5")
    assert Path("run-report.html").exists()
    assert not Path("marker").exists()
