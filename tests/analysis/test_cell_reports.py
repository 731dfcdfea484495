"""The report's views of cell programs, against the oracle and, in Chromium, against the kernel."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from cells_oracle import Oracle
from cells_support import create_problem, record_cells
from playwright.sync_api import expect, sync_playwright
from support import run_cli_in_process

import islands
from islands.analysis.report import page
from islands.analysis.report.views import create_view
from islands.analysis.report.views.cells import accuracy, knockouts, network
from islands.genomes.cells import POSITIONAL_GENES, CellsKind
from islands.problems.pattern import robustness

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
STORED_DIRECTORY = Path(__file__).parents[1] / "archive/stored"
TARGET = ".......\n" + ".11122.\n" * 3 + ".......\n"
# Each site reads its column, so this heals any wound, on any grid and in any order of updates.
HEALING_GENOME = f"""frontier true
{POSITIONAL_GENES}
gene 11
  do if r0 >= -2; unless r0 >= 3; if r1 >= -1; unless r1 >= 2; colour 1; if r0 >= 1; colour 2
"""
# This grows only in the first four steps, by a counter that daughters inherit. It cannot heal.
COUNTER_GENOME = """frontier false
gene 1
  do unless r0 >= 4; r0 += 1; if r0 == 1; divide north south
gene 2
  do if r0 >= 2; unless r0 >= 4; divide east west
gene 3
  do if r0 >= 2; unless r0 >= 4; if west is 1; colour 2
"""
# The message reaches the threshold late, so the picture changes long after the last step.
UNSTABLE_GENES = """message m0 range 0 retention 1
gene 12
  produces m0 30
gene 13
  requires m0 >= 2000
  do unless self is empty; colour 1
"""
DROP_GENOME = "gene 1\n  do if self is 0; colour north\n"
DROP_TASK = {
    "train": [
        {"input": [[0, 2, 0], [0, 0, 3], [0, 0, 0]], "output": [[0, 2, 0], [0, 2, 3], [0, 2, 3]]},
        {"input": [[4, 0], [0, 0]], "output": [[4, 0], [4, 0]]},
    ],
    # The program is wrong on one of these four sites.
    "test": [{"input": [[7], [0], [0], [0]], "output": [[7], [7], [7], [0]]}],
}
# The program is right only up to size 6.
GENERATOR = """import pathlib
import numpy as np
pathlib.Path("marker").touch()
def make_pair(rng, size):
    grid = np.zeros((size, size), int)
    grid[0] = rng.integers(1, 10, size)
    output = np.repeat(grid[:1], size, axis=0)
    output[6:] = 0
    return grid, output
"""


def run_genome(problem, text, evaluation_count=1, **sections):
    """Return a run whose first evaluation is of the genome `text`."""
    Path("genome.txt").write_text(text)
    experiment = {"problem": problem, "search": {"founders": ["genome.txt"]}, **sections}
    islands.run(experiment, evaluations=evaluation_count, islands=1, seed=1, out="run").close()
    return islands.open("run")


def run_pattern(text, target=TARGET, **settings):
    Path("target.txt").write_text(target)
    return run_genome({"name": "pattern", "target": "target.txt", "steps": 12, **settings}, text)


def run_drop_task():
    Path("drop.json").write_text(json.dumps(DROP_TASK))
    return run_genome({"name": "grids", "examples": "drop.json", "modules": False}, DROP_GENOME)


def build_parts(run):
    """Return the parts of the section "Champion", by name, title or type."""
    parts = page.build_parts(page.Section("", create_view(run).build_parts()))
    return {getattr(part, "name", getattr(part, "title", part.macro)): part for part in parts}


def list_texts(plot):
    return [text.get_text() for text in plot.create_figure().axes[0].texts]


def measure_genome(text, **settings):
    Path("target.txt").write_text(TARGET)
    problem = create_problem("pattern", target="target.txt", steps=12, **settings)
    genome = problem.kind.parse_genome(text)
    results = robustness.measure_robustness(problem, genome)
    return problem, genome, {result.condition.name: result for result in results}


# Robustness.


@pytest.mark.parametrize(
    "text",
    [HEALING_GENOME, COUNTER_GENOME, HEALING_GENOME + UNSTABLE_GENES],
    ids=["healing", "counter", "unstable"],
)
def test_robustness_matches_oracle(text, monkeypatch):
    monkeypatch.setattr(robustness, "HELD_OUT_COUNT", 5)
    monkeypatch.setattr(robustness, "STEP_FACTOR", 10)
    problem, genome, results = measure_genome(text)
    assert list(results) == ["steps", "wounds", "asynchrony", "noise", "larger grid"]
    perturbations = {"asynchrony": {"update_rate": 0.5}, "noise": {"noise": 0.01}}
    for name, result in results.items():
        target = np.pad(problem.target.sites, [(3, 3), (4, 4)] if name == "larger grid" else 0)
        first_cell = np.zeros((1, *target.shape), int)
        first_cell[0, len(target) // 2, target.shape[1] // 2] = 1
        exact_count, accuracies, last_states = 0, [], []
        for step_count, hold, seed, wound_step, wound in result.condition.scenarios:
            options = perturbations.get(name, {})
            oracle = Oracle(problem.kind.unpack(genome), first_cell, seed=seed, **options)
            if wound_step:
                record_cells(oracle, wound_step)
                oracle.erase(wound)
            states = record_cells(oracle, step_count - wound_step)[-hold:, 0]
            is_exact = (states == target).all()
            if is_exact and not options:
                is_exact = (record_cells(oracle, 70) == target).all()
            exact_count += is_exact
            accuracies.append((states[-1] == target)[states[-1] + target > 0].mean())
            last_states.append(states[-1].tolist())
        assert (name, result.exact_count) == (name, exact_count)
        assert result.accuracy == pytest.approx(np.mean(accuracies))
        assert accuracies[last_states.index(result.median_cells.tolist())] == np.median(accuracies)


def test_robustness_distinguishes_genomes_and_matches_held_out_score():
    problem, genome, results = measure_genome(HEALING_GENOME, wounds=1, update_rate=0.5)
    assert [name for name, item in results.items() if item.condition.is_trained] == [
        "steps",
        "wounds",
        "asynchrony",
    ]
    assert results["steps"].condition.scenarios[0].step_count == 1200
    assert (results["steps"].exact_count, results["larger grid"].exact_count) == (1, 1)
    assert results["wounds"].exact_count / 200 == problem.evaluate_held_out(genome) > 0.5
    assert (problem.shape, problem.settings.noise) == ((5, 7), 0)
    assert measure_genome(HEALING_GENOME + UNSTABLE_GENES)[2]["steps"].exact_count == 0


def test_robustness_work_is_bounded(monkeypatch):
    monkeypatch.setattr(robustness, "MAX_WORK", 1)
    results = measure_genome("gene\n  do r0 += 1; if r0 >= 999; colour 2")[2]
    assert [len(item.condition.scenarios) for item in results.values()] == [1] * 5
    assert results["steps"].condition.description == "2 times as many: 24"


# Patterns.


def test_pattern_view_omits_silent_genes_and_names_supplied_ones():
    with run_pattern(HEALING_GENOME + "gene 99\n  do if r0 == 50; colour 2") as run:
        parts = build_parts(run)
        assert run.best.solved
        assert "An empty grid scores 0.5714" in parts["summary"].fields["organism"]
        assert "gene 99" not in parts["Genome"].text
        assert "colour 2" in parts["The whole genome"].text.rpartition("gene")[2]
        assert parts["Genome"].caption.startswith("5 genes. Supplied to evolution")
        assert len(list_texts(parts["knockouts"])) == 6
        titles = [panel.title for panel in parts["development"].panels]
        assert titles == ["target", "cells", "r0, -3 to 3", "r1, -2 to 2"]
        assert "steps\n1 of 1 exact\n100.0% right" in list_texts(parts["robustness"])


def test_timeout_of_gene_removal_is_reported(monkeypatch):
    monkeypatch.setattr(knockouts, "TIMEOUT_SECONDS", -1)
    with run_pattern(HEALING_GENOME) as run:
        parts = build_parts(run)
        assert "timed out" in parts["Genome"].caption
        assert "first 1 of\n5 genes" in list_texts(parts["knockouts"])


def test_healing_counts_every_site_of_subsampled_grid():
    with run_pattern(COUNTER_GENOME, "\n".join(["1" * 2 + "2" * 299] * 3)) as run:
        problem, view = run.components.problem, create_view(run)
        scenario, frames, outcome = view.healings[0]
        organism = problem.create_organism(run.genome)
        organism.step(scenario.wound_step)
        organism.erase(scenario.wound)
        organism.step(scenario.step_count - scenario.wound_step)
        assert frames.cells[-1].tolist() == organism.cells[::2, ::2].tolist()
        assert outcome == f"{np.count_nonzero(organism.cells != problem.target.sites):,} wrong"


def test_network_links_tests_only_to_later_effects():
    kind = CellsKind({})
    text = "gene\ninhibited m1 >= 5\ndo r0 = north.r1; if east is 2; divide west\nproduces m0 -3"
    links = network.find_links(kind.unpack(kind.parse_genome(text)).genes[0])
    edges = {" ".join(map(network.format_variable, edge)) for edge in links.edges}
    assert edges == {"m1 r0", "r1 r0", "m1 divide", "colour divide", "m1 m0", "colour m0"}
    assert {network.format_variable(variable): role for variable, role in links.roles} == {
        "m1": network.INHIBITS,
        "r1": network.READS,
        "r0": network.WRITES,
        "colour": network.REQUIRES,
        "divide": network.WRITES,
        "m0": network.CONSUMES,
    }


# Example grids.


def test_grids_view_shows_each_pair_and_its_accuracy():
    with run_drop_task() as run:
        parts = build_parts(run)
        assert list_texts(parts["pairs"])[-3:] == ["test 1: input", "expected", "actual: 1 wrong"]
        first, _, test = parts["predictions"].panels
        assert first.frames[0].tolist() == DROP_TASK["train"][0]["input"]
        assert first.frames[-1].tolist() == DROP_TASK["train"][0]["output"]
        assert test.title == "test 1: 1 wrong"
        lines = parts["accuracy"].create_figure().axes[0].lines
        assert {line.get_label(): line.get_xydata().tolist() for line in lines} == {
            "training, exact: 2": [[9, 1], [4, 1]],
            "test, not exact: 1": [[4, 0.75]],
        }


@pytest.mark.parametrize("file_name", ["own.py", "generators.py"])
def test_generator_runs_only_if_trusted(file_name, monkeypatch):
    monkeypatch.setattr(accuracy, "MAX_PAIRS_PER_SIZE", 2)
    Path(file_name).write_text(GENERATOR.replace("make_pair", "make_fill_pair"))
    settings = {"min_size": 3, "max_size": 5, "held_out": 2, "modules": False}
    problem = {"name": "grids", "generator": f"{file_name}:make_fill_pair", **settings}
    with run_genome(problem, DROP_GENOME) as run:
        Path("marker").unlink()
        parts = build_parts(run)
        assert "accuracy" not in parts
        assert "--trust-code" in parts["note"].text
        assert len(list_texts(parts["pairs"])) == 3 * 4
        parts["knockouts"].create_figure()
        assert not Path("marker").exists()
    with islands.open("run", trust_code=True) as run:
        sizes, fractions = run.figure("accuracy").axes[0].lines[0].get_data()
        assert (sizes[0], sizes[-1]) == (3, 11)
        assert fractions.tolist() == [size <= 6 for size in sizes]


def test_builtin_generator_needs_no_trust(monkeypatch):
    monkeypatch.setattr(accuracy, "MAX_PAIRS_PER_SIZE", 1)
    problem = {"max_size": 5, "held_out_size": 9, "held_out": 1, "modules": False}
    islands.run("fill", problem=problem, evaluations=1, islands=1, seed=1, out="run").close()
    # As for an archive from another machine.
    monkeypatch.setattr("islands.loading.stored.is_code_on_disk", lambda _: False)
    with islands.open("run") as run:
        assert not run.can_evaluate
        assert list(run.figure("accuracy").axes[0].lines[0].get_xdata()) == [5, 6, 7, 8, 9]


@pytest.mark.parametrize("source", ["task", "generator", "pattern"])
def test_anonymous_report_embeds_no_input(source):
    Path("own.py").write_text(GENERATOR)
    problem = {"name": "grids", "generator": "own.py:make_pair", "max_size": 5, "modules": False}
    {
        "task": run_drop_task,
        "generator": lambda: run_genome(problem, DROP_GENOME),
        "pattern": lambda: run_pattern(HEALING_GENOME),
    }[source]().close()
    run_cli_in_process("export", "run", "archive", "--anonymous", "--out", "anonymous.h5")
    with islands.open("anonymous.h5") as run:
        parts = build_parts(run)
        assert not {"pairs", "predictions", "accuracy", "healing", "wound"} & parts.keys()
        if "draw" in parts:
            assert not any(example.grid.any() for example in parts["draw"].examples)
        if "development" in parts:
            assert "target" not in [panel.title for panel in parts["development"].panels]
        assert page.render_page("", "", [page.Section("", parts.values())])


# Other problems.


@pytest.mark.parametrize("name", ["0.1-swiss", "0.2-swiss", "0.2-lamp", "0.2-label-mask"])
def test_stored_run_shows_development_and_diversity(name):
    with islands.open(STORED_DIRECTORY / f"{name}.h5") as run:
        cells = next(
            item for item in build_parts(run)["development"].panels if item.title == "cells"
        )
        assert cells.frames.tolist() == run.development().cells[: len(cells.frames)].tolist()
        outcome = run.components.problem.render_genome(run.genome)
        assert cells.frames[-1].tolist() == outcome.sites.tolist()
        # Release 0.2 changed what happens to the daughters of a cell that dies.
        assert run.has_current_kind(-1) == bool(len(run.diversity)) == name.startswith("0.2")


@pytest.mark.parametrize(
    "problem",
    [
        {"name": "density", "cells": 19, "held_out": 10},
        {"name": "synchronisation", "cells": 19, "held_out": 10},
        {"name": "wall-defects"},
        {"name": "python", "function": "fitness.py:score"},
    ],
    ids=lambda problem: problem["name"],
)
def test_other_cell_problems_render(problem):
    Path("fitness.py").write_text("def score(organism):\n    return organism.cells.sum()\n")
    text = "gene\n  do if west is 1; colour 2; divide east\n  produces m0 99\n"
    with run_genome(problem, text, 300, genome={"kind": "cells"}) as run:
        parts = build_parts(run)
        assert {"development", "strip", "network", "knockouts"} <= parts.keys()
        assert page.render_page("", "", [page.Section("", parts.values())])


# The live programs.


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM:
        pytest.skip("needs Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


class LiveFigure:
    """A run's live program, alone on a page."""

    def __init__(self, browser, run, name):
        self.part, self.page, self.errors = build_parts(run)[name], browser.new_page(), []
        Path("live.html").write_bytes(page.render_page("", "", [page.Section("", [self.part])]))
        self.page.on("pageerror", lambda error: self.errors.append(error))
        self.page.goto(Path("live.html").resolve().as_uri())
        self.canvases = self.page.locator(".live canvas")

    def read_grid(self, canvas_index):
        """Wait until the program has finished, and return the site values that a canvas shows."""
        expect(self.page.locator(".live")).to_have_attribute(
            "data-state", "finished", timeout=30_000
        )
        width, pixels = self.canvases.nth(canvas_index).evaluate(
            "canvas => [canvas.width, [...canvas.getContext('2d')"
            ".getImageData(0, 0, canvas.width, canvas.height).data]]"
        )
        colours = [[*colour, 255] for colour in self.part.colours]
        values = [colours.index(pixel) for pixel in np.reshape(pixels, (-1, 4)).tolist()]
        assert not self.errors
        return np.reshape(values, (-1, width))

    def drag_mouse(self, canvas_index, start_site, end_site):
        row_count, column_count = self.read_grid(canvas_index).shape
        self.canvases.nth(canvas_index).scroll_into_view_if_needed()
        box = self.canvases.nth(canvas_index).bounding_box()
        mouse = self.page.mouse
        for (row, column), switch_button in ((start_site, mouse.down), (end_site, mouse.up)):
            mouse.move(
                box["x"] + (column + 0.5) / column_count * box["width"],
                box["y"] + (row + 0.5) / row_count * box["height"],
            )
            switch_button()


@pytest.mark.parametrize(("text", "heals"), [(HEALING_GENOME, True), (COUNTER_GENOME, False)])
def test_mouse_wound_develops_as_in_kernel(browser, text, heals):
    with run_pattern(text) as run:
        figure, organism = LiveFigure(browser, run, "wound"), run.phenotype
        organism.step(12)
        grown = organism.cells
        assert np.array_equal(figure.read_grid(1), grown)
        figure.page.fill(".live input", "1")
        figure.drag_mouse(1, (1, 1), (1, 4))
        wound = np.zeros(grown.shape, bool)
        wound[:3, 1:5] = wound[1, :6] = True
        organism.erase(wound)
        organism.step(48)
        assert np.array_equal(figure.read_grid(1), organism.cells)
        assert np.array_equal(organism.cells, grown) == heals
        status = figure.page.inner_text(".live output")
        assert status.endswith("exact") == heals
        assert status.startswith("fixed point after 0 steps") != heals
        figure.page.click(".live button")
        assert np.array_equal(figure.read_grid(1), grown)


def test_mouse_drawing_develops_as_in_kernel(browser):
    with run_drop_task() as run:
        figure = LiveFigure(browser, run, "draw")
        assert figure.read_grid(1).tolist() == DROP_TASK["train"][0]["output"]
        figure.page.select_option(".live select", "blank, 8 × 8")
        expected = np.zeros((8, 8), int)
        for colour, row, first, last in ((3, 1, 0, 5), (9, 4, 2, 7), (0, 1, 1, 1)):
            figure.page.click(f"[title='colour {colour}']")
            figure.drag_mouse(0, (row, first), (row, last))
            expected[row, first : last + 1] = colour
        assert np.array_equal(figure.read_grid(0), expected)
        output = run.components.problem.predict(run.genome, expected)
        assert np.array_equal(figure.read_grid(1), output)
        assert output[-1].tolist() == [3, 0, 9, 9, 9, 9, 9, 9]
