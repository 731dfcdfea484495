"""A pattern run of release 0.2 keeps its target, although the file is now read differently."""

import io
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support import run_cli_in_process

import islands
from islands import problems
from islands.config.experiment import Experiment, StoredContext

# Its target is a 6 × 4 PNG with the labels below, which that release read as one colour.
STORED_RUN = Path(__file__).parents[1] / "archive/stored/0.2-label-mask.h5"
LABELS = [[0, 0, 0, 0, 0, 0], [0, 2, 1, 1, 0, 0], [0, 0, 1, 2, 2, 0], [0, 0, 0, 0, 0, 0]]


def encode_png(pixels):
    stream = io.BytesIO()
    Image.fromarray(np.array(pixels, np.uint8)).save(stream, "PNG")
    return stream.getvalue()


def create_problem(name, data, stored_version=None, **settings):
    tables = {"problem": {"name": "pattern", "target": name, **settings}}
    stored = StoredContext({"problem": stored_version}, {}) if stored_version else None
    return problems.create_problem(Experiment("test", tables, ".", {name: data}, stored=stored))


def get_target(run):
    return run.components.problem.target.sites.tolist()


@pytest.mark.parametrize(
    ("name", "data", "version_1_text", "version_2_text"),
    [
        ("t.csv", b",0,1\n0,2,2\n1,0,3\n", "..1 .22 1.3", "22 .3"),
        ("t.txt", b"1.0 2.0\n", "1..2..", "12"),
        ("t.png", encode_png([[0, 1, 2]]), "111", ".12"),
        ("t.png", encode_png([[(200, 0, 0), (200, 0, 0), (220, 0, 0)]]), "111", "112"),
    ],
    ids=["labels", "floats", "mask", "shades"],
)
def test_stored_version_selects_the_reader(name, data, version_1_text, version_2_text):
    for options, text in [
        ({}, version_2_text),
        ({"stored_version": 2}, version_2_text),
        ({"stored_version": 1}, version_1_text),
        ({"target_reader": "0.2"}, version_1_text),
    ]:
        problem = create_problem(name, data, **options)
        assert problem.target.to_text().split() == text.split()


def test_stored_run_opens_although_its_file_is_now_refused():
    problem = create_problem("t.csv", b"0,1,2\n1,1,0\n", stored_version=1)
    assert problem.target.to_text().split() == [".12", "11."]


def test_unchanged_reading_keeps_settings():
    problem = create_problem("t.txt", b".1\n22\n", stored_version=1)
    assert (problem.settings.target_reader, problem.notes) == (None, [])


def test_stored_run_resumes_on_its_target_until_it_is_rescored():
    Path("run").mkdir()
    shutil.copy(STORED_RUN, "run/archive.h5")
    assert "Read as release 0.2" in run_cli_in_process("status", "run")
    with islands.resume("run", evaluations=500) as run:
        assert get_target(run) == [[1] * 6] * 4
        assert islands.replay("run", first=run.metadata.phases[-1].first_checkpoint).verified
    with islands.resume("run", evaluations=700, rescore=True) as run:
        assert get_target(run) == LABELS
        assert islands.replay("run", first=run.metadata.phases[-1].first_checkpoint).verified


def test_notes_are_logged_and_summarised(caplog):
    Path("mask.png").write_bytes(encode_png(LABELS))
    summary = run_cli_in_process("--set", "problem.target=mask.png", "--evaluations", 10, "--quiet")
    assert "target       Read as a label mask" in summary
    assert "mask.png: Read as a label mask" in caplog.text
