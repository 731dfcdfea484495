"""The problem `grids`: task files, generators, its shortcuts, and what it learns."""

import json
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
from cells_oracle import Oracle
from cells_support import create_problem, evaluate_text, load_components, record_cells
from scipy import ndimage

import islands
from islands.builtin.generators import make_fill_pair, make_maze_pair
from islands.errors import InputError
from islands.genomes.cells.layout import FIRST_MODULE_REGISTER
from islands.problems.grids import modules
from islands.problems.grids.task_files import Pair
from islands.problems.grids.training import get_training_step_count, pack_pairs

QUICK = {"shrink": 2000}


def make_shadow_pair(rng, shape, colours):
    """Return a pair in which each coloured site is extended to the bottom edge."""
    grid = np.zeros(shape, int)
    for column in rng.choice(shape[1], 3, replace=False):
        grid[rng.integers(shape[0] - 1), column] = rng.choice(colours)
    return {"input": grid.tolist(), "output": np.maximum.accumulate(grid).tolist()}


def write_task(path="task.json", **sections):
    rng = np.random.default_rng(0)
    task = {
        "train": [make_shadow_pair(rng, (5 + size, 9 - size), [1, 2, 3, 4]) for size in range(3)],
        "test": [make_shadow_pair(rng, (25, 12), [7, 8, 9])],
    } | sections
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_text(json.dumps(task))
    return task


def run_task(path, **options):
    return islands.run({"problem": {"name": "grids", "examples": path, **QUICK}}, seed=1, **options)


def test_program_generalises_to_new_sizes_and_colours():
    pair = write_task()["test"][0]
    with run_task("task.json") as run:
        assert (run.best.solved, run.best.score, run.best.held_out) == (True, 1, 1)
        kind, text = run.components.kind, run.best.text
    # The printed program, in the oracle.
    oracle = Oracle(
        kind.unpack(kind.parse_genome(text)), np.array([pair["input"]]).choose([10, *range(1, 10)])
    )
    assert record_cells(oracle, 40)[-1, 0].tolist() == pair["output"]
    assert text.count("gene") <= 3


def test_test_pairs_do_not_affect_search():
    task = write_task()
    write_task("other.json", test=[{"input": [[5, 6]], "output": [[6, 6]]}, {"input": [[1]]}])
    write_task("none.json", test=[])
    results = []
    for path in ("task.json", "other.json", "none.json"):
        with run_task(path, reproducible=True) as run:
            results.append((run.best.id, run.best.text, run.best.held_out))
    assert len({result[:2] for result in results}) == 1
    assert [result[2] for result in results] == [len(task["test"]), 0, None]


def test_packed_evaluation_matches_separate_development():
    """Packing, module values and batches are shortcuts. Each genome must score as without them."""
    write_task()
    for settings in (
        {"generator": None, "examples": str(Path("task.json").resolve())},
        {"max_size": 6},
    ):
        components = load_components("fill", problem=settings)
        problem = components.problem
        search_loop = components.scheme.create_search_loop(problem.create_evaluator(), 2, 0)
        stable_count = 0
        for _ in range(25):
            search_loop.advance(8, 10**6)
            genome, error_count, is_stable = search_loop.population.get_genome_bytes(0), 0, True
            for pair in problem.training_pairs:
                organism = problem.create_input_organism(genome, pair.input)
                is_stable &= organism.settle(get_training_step_count(pair.input.shape))
                error_count += np.count_nonzero(organism.cells != pair.output)
            if is_stable:
                assert problem._example_set.count_errors(genome) == error_count
            stable_count += is_stable
        assert stable_count > 15


def test_program_without_fixed_point_is_not_solved():
    write_task(train=[{"input": [[0, 1]], "output": [[2, 2]]}])
    problem = create_problem("grids", examples="task.json")
    assert evaluate_text(problem, "gene\ndo colour 2").solved
    late_change = "gene\ndo colour 2; r0 += 1; if r0 >= 500; colour 1"
    assert not evaluate_text(problem, late_change).solved


def test_score_only_search_applies_no_error_directed_operator():
    write_task()

    def list_operators(**genome):
        with run_task("task.json", genome=genome, evaluations=500) as run:
            return set(run.operators["operator"])

    assert {"error_covering", "error_refitting"} <= list_operators()
    assert not any("error" in name for name in list_operators(error_covering=0, error_refitting=0))


def test_run_ends_without_limit_on_contradictory_pairs():
    write_task(train=[{"input": [[1, 1]], "output": [[colour, 1]]} for colour in (2, 3)], test=[])
    assert create_problem("grids", examples="task.json").default_stop["stagnation"]
    with run_task("task.json", stop={"stagnation": 2000}) as run:
        assert (run.status.reason, run.best.solved, run.best.score) == ("stagnation", False, 0.75)


def test_directory_pools_pairs_and_replays():
    first, second = write_task("tasks/a.json"), write_task("tasks/B.JSON", test=[])
    Path("tasks/notes.txt").write_text("not a task")
    with run_task("tasks", out="run") as run:
        pairs, digest = run.components.problem.training_pairs, run.status.digest
    assert len(pairs) == len(first["train"] + second["train"])
    Path("tasks").rename("moved")
    assert islands.replay("run").digest == digest


@pytest.mark.parametrize(
    ("pair", "cause"),
    [
        ({"input": [[1, 2]], "output": [[1], [2]]}, "train pair 1: the output is 2 × 1 and the"),
        ({"input": [[1, 2], [1]], "output": [[1]]}, "the input is ragged: row 2 has 1 values"),
        ({"input": [[1]], "output": [[10]]}, "the output: row 1 has 10, which is not a colour"),
        ({"input": [[1.5]], "output": [[1]]}, "has 1.5"),
        ({"input": [[1]]}, "the output is missing"),
        ({"input": [[1] * 1025], "output": [[1] * 1025]}, "more than 1,024"),
        ([[1]], "must be a list of"),
    ],
)
def test_malformed_pair_is_rejected(pair, cause):
    write_task(train=[pair])
    with pytest.raises(InputError, match=cause):
        create_problem("grids", examples="task.json")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_task_file_variants_read_alike(encoding):
    text = '{"Train": [\r\n{"INPUT": [[1.0, 0]], "Output": [[0, 1]]}], "name": "x"}'
    Path("task.json").write_text(text, encoding)
    (pair,) = create_problem("grids", examples="task.json").training_pairs
    assert (pair.input.tolist(), pair.output.tolist()) == ([[1, 0]], [[0, 1]])


def test_user_generator_is_trained_small_and_judged_large():
    Path("pairs.py").write_text(
        "import numpy as np\n"
        "def make_pair(rng, size):\n"
        "    grid = rng.integers(1, 10, (size, size)) * (rng.random((size, size)) < 0.3)\n"
        "    return grid, np.pad(grid, ((0, 0), (1, 0)))[:, :-1]\n"
    )
    problem = {"name": "grids", "generator": "pairs.py:make_pair", "held_out": 5, **QUICK}
    with islands.run({"problem": problem}, seed=1, evaluations=50_000) as run:
        assert (run.best.solved, run.best.held_out) == (True, 1)
    problem = create_problem(**problem)
    assert {len(pair.input) for pair in problem.training_pairs} == set(range(5, 16))
    assert {len(pair.input) for pair in problem.iter_held_out_pairs()} == {31}


@pytest.mark.parametrize(
    ("condition", "settings", "cause"),
    [
        ("size == 9", {}, "at size 9: the output is 8 × 9"),
        ("size > 15", {}, "at size 31: the output is 30 × 31"),
        ("False", {"max_size": 30}, "the limit is 30,000"),
    ],
)
def test_generator_is_checked_before_run_is_created(condition, settings, cause, monkeypatch):
    monkeypatch.setattr("islands.problems.grids.MAX_TRAINING_SITES", 30_000)
    Path("pairs.py").write_text(
        "import numpy as np\n"
        "def make_pair(rng, size):\n"
        "    grid = np.ones((size, size), int)\n"
        f"    return grid, grid[{condition}:]\n"
    )
    problem = {"name": "grids", "generator": "pairs.py:make_pair", "held_out_size": 31, **settings}
    with pytest.raises(InputError, match=cause):
        islands.run({"problem": problem}, out="run")
    assert not Path("run").exists()


def test_pairs_that_exceed_one_grid_are_packed_separately():
    grid = np.ones((800, 800), np.uint8)
    canvases = pack_pairs([Pair(grid, grid)] * 2)
    assert [canvas.inputs.shape for canvas in canvases] == [(800, 800, 1)] * 2


def test_library_is_cut_short_by_work_limit(monkeypatch):
    write_task()

    def count_modules():
        problem = create_problem("grids", examples="task.json")
        counter = Mock(wraps=modules.compile_template)
        with monkeypatch.context() as patch:
            patch.setattr(modules, "compile_template", counter)
            problem.create_evaluator()
        return counter.call_count

    assert count_modules() > 1000
    canvas = pack_pairs(create_problem("grids", examples="task.json").training_pairs)[0]
    monkeypatch.setattr(modules, "MAX_LIBRARY_WORK", 50 * canvas.inputs.size * canvas.step_count)
    assert count_modules() == 50


@pytest.mark.parametrize("seed", range(10))
def test_builtin_generators_match_connected_components(seed):
    rng = np.random.default_rng(seed)
    grid, output = make_fill_pair(rng, 15)
    assert np.array_equal(output > 0, ndimage.binary_fill_holes(grid))
    grid, output = make_maze_pair(rng, 15)
    # A perfect maze is a tree: connected, with one edge fewer than it has sites.
    is_open, path = grid != 1, output > 1
    edge_count = (is_open[1:] & is_open[:-1]).sum() + (is_open[:, 1:] & is_open[:, :-1]).sum()
    assert (ndimage.label(is_open)[1], edge_count) == (1, is_open.sum() - 1)
    degrees = ndimage.convolve(path * 1, [[0, 1, 0], [1, 0, 1], [0, 1, 0]], mode="constant")
    assert ndimage.label(path)[1] == 1
    assert np.array_equal(degrees[path], np.where(grid == 2, 1, 2)[path])


def test_fill_is_learnt_exactly_for_large_grids():
    with islands.run("fill", problem={"held_out": 3, **QUICK}, seed=1) as run:
        assert (run.best.solved, run.best.held_out) == (True, 1)


def test_rescoring_detaches_genomes_from_changed_library():
    """A module's index in the old library may name another module in the new one."""

    def has_module_registers(genome):
        genes = run.components.kind.unpack(genome).genes
        return any(item.a.variable >= FIRST_MODULE_REGISTER for gene in genes for item in gene.code)

    rng = np.random.default_rng(0)
    grids = [make_fill_pair(rng, size) for size in range(9, 13)]
    pairs = [{"input": grid.tolist(), "output": output.tolist()} for grid, output in grids]
    write_task(train=pairs[:3], test=[])
    write_task("other.json", train=pairs, test=[])
    with run_task("task.json", out="run") as run:
        assert has_module_registers(run.read_checkpoint().get_best_individual().genome)
        same_library = create_problem("grids", examples="task.json", shrink=1)
        assert not same_library.needs_genome_conversion(run.components.problem)
    with run_task("other.json", out="run", resume=True, rescore=True, evaluations=10_000) as run:
        (island,) = run.read_checkpoint(run.metadata.phases[-1].first_checkpoint).islands
        assert island.initial_genomes
        assert not any(map(has_module_registers, island.initial_genomes))
        assert run.best.solved
        assert islands.replay("run").digest == run.status.digest
