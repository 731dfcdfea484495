"""The problem `pattern`: its scores against the oracle, permanence, wounds and targets."""

from pathlib import Path

import numpy as np
import pytest
from cells_oracle import Oracle
from cells_support import (
    create_problem,
    evaluate_text,
    load_components,
    record_cells,
    search_best_individual,
)
from PIL import Image, ImageDraw

import islands
from islands.errors import InputError

SPRITE = ".......\n..11...\n.1221.3\n..11...\n...1...\n...11..\n"


def create_oracle(problem, genome, **options):
    cells = np.zeros((1, *problem.shape), int)
    cells[0][problem.start] = 1
    return Oracle(problem.kind.unpack(genome), cells, problem.settings.toroidal, **options)


def create_pattern(text, **settings):
    Path("target.txt").write_text(text)
    return create_problem("pattern", target="target.txt", **settings)


def run_scenario(problem, genome, scenario):
    """Return the oracle's wrong sites in each judged step of a scenario."""
    settings = problem.settings
    options = {"seed": scenario.seed, "update_rate": settings.update_rate, "noise": settings.noise}
    oracle = create_oracle(problem, genome, **options)
    record_cells(oracle, scenario.wound_step)
    if scenario.wound_step:
        oracle.erase(scenario.wound)
    states = record_cells(oracle, scenario.step_count - scenario.wound_step)[-scenario.hold :]
    return (states != problem.target.sites).sum(axis=(1, 2, 3))


def test_score_is_fraction_of_right_sites_in_held_steps():
    components = load_components("french-flag")
    problem, best = components.problem, search_best_individual(components, 3)
    matches = record_cells(create_oracle(problem, best.genome), 32) == problem.target.sites
    assert best.reported_score == pytest.approx(matches[16:].mean())
    assert best.reported_score < 1


def test_any_step_scores_best_step():
    components = load_components("nordic")
    problem, best = components.problem, search_best_individual(components, 4)
    matches = record_cells(create_oracle(problem, best.genome), 30) == problem.target.sites
    assert best.reported_score == pytest.approx(matches.mean(axis=(1, 2, 3)).max())
    assert best.reported_score < 1


@pytest.mark.parametrize("genome", [{}, {"morphogens": False}], ids=["supplied", "evolved"])
def test_solved_pattern_is_permanent_in_oracle(genome):
    Path("target.txt").write_text(".......\n" * 2 + "..123..\n" + ".......\n" * 2)
    problem = {"name": "pattern", "target": "target.txt", "shrink": 0}
    with islands.run({"problem": problem}, genome=genome, seed=1, evaluations=200_000) as run:
        problem, best, genome_bytes = run.components.problem, run.best, run.genome
    assert (best.solved, best.score) == (True, 1)
    origins = {gene.origin for gene in problem.kind.unpack(genome_bytes).genes}
    assert ("supplied" in origins) == (not genome)
    states = record_cells(create_oracle(problem, genome_bytes), 150)
    assert (states[16:] == problem.target.sites).all()


@pytest.mark.parametrize("seed", range(3))
def test_flag_grows_without_supplied_genes(seed):
    components = load_components("french-flag", genome={"morphogens": False})
    problem, best = components.problem, search_best_individual(components, 5000, seed)
    assert best.solved
    assert {gene.origin for gene in problem.kind.unpack(best.genome).genes} == {"evolved"}
    states = record_cells(create_oracle(problem, best.genome), 80)
    assert (states[16:] == problem.target.sites).all()


def test_rule_that_copies_own_colour_is_no_progress():
    """In a forced development every cell already has its target colour."""
    components = load_components("french-flag")
    best = search_best_individual(components, 2)
    text = components.kind.format_genome(best.genome)
    copying = evaluate_text(components.problem, f"{text}\ngene\ndo colour self")
    assert copying.score < evaluate_text(components.problem, text).score < 1


def test_held_out_score_under_noise_counts_surplus_cells():
    problem = create_pattern("...\n.1.\n...\n", noise=0.01)
    genome = problem.kind.parse_genome("frontier true\ngene\ndo colour 1")
    assert problem.evaluate_held_out(genome) == pytest.approx(1 / 9)


def test_random_search_draws_different_genomes():
    with islands.run("nordic", search={"scheme": "random"}, seed=1, evaluations=500) as run:
        assert run.champions["score"].nunique() > 1


def test_picture_that_changes_after_last_step_is_not_solved():
    problem = create_pattern("2\n")
    assert evaluate_text(problem, "gene\ndo colour 2").solved
    assert evaluate_text(problem, "gene\ndo colour 2; r0 += 1; if r0 >= 3; r0 = 0").solved
    for step in (40, 3000, 30000):
        late_change = f"gene\ndo colour 2; r0 += 1; if r0 >= {step}; colour 1"
        assert not evaluate_text(problem, late_change).solved


def test_disconnected_target_is_grown_through_hidden_cells():
    Path("target.txt").write_text(SPRITE)
    problem = {"name": "pattern", "target": "target.txt", "shrink": 0}
    with islands.run({"problem": problem}, seed=1, evaluations=100_000, out="run") as run:
        assert run.best.solved
        organism, problem = run.phenotype, run.components.problem
        assert "1 hidden cell" in problem.get_summary_fields(run.genome)["target"]
    organism.step(1000)
    assert np.array_equal(organism.cells, problem.target.sites)


def test_shrinking_continues_after_solving():
    def count_genes(shrink):
        with islands.run("self-repair", problem={"wounds": 0, "shrink": shrink}, seed=3) as run:
            assert run.best.solved
            genes = run.components.kind.unpack(run.genome).genes
            return len(genes), sum(len(gene.code) for gene in genes)

    assert count_genes(5000) < count_genes(0)


def test_held_out_wounds_differ_from_training_in_time_and_shape():
    source = load_components("self-repair").problem.scenario_source
    training, held_out = source.draw_scenarios(128, False), source.draw_scenarios(200, True)
    steps = [{scenario.wound_step for scenario in group} for group in (training, held_out)]
    assert not steps[0] & steps[1]
    assert min(steps[1]) < source.growth_steps < 3 * source.growth_steps < max(steps[1])
    masks = [{scenario.wound.tobytes() for scenario in group} for group in (training, held_out)]
    assert len(masks[1]) > 100
    assert not masks[0] & masks[1]
    fractions = [scenario.wound[source.living].mean() for scenario in held_out]
    assert 0 < min(fractions) < max(fractions) < 1
    assert np.mean(np.array(fractions) >= 0.45) >= 0.45


def test_wounds_accepts_true():
    problems = [create_pattern(SPRITE, wounds=value) for value in (True, 128, False)]
    assert [len(problem.training_scenarios) for problem in problems] == [129, 129, 1]


@pytest.mark.parametrize("wounds", [0, 1])
def test_wound_step_without_wounds_is_reported(wounds, caplog):
    create_pattern(SPRITE, wounds=wounds, wound_step=5).run_startup_checks()
    assert ("problem.wound_step has no effect" in caplog.text) == (not wounds)


def test_fixed_wound_settings_apply_to_training_only():
    problem = load_components("self-repair", problem={"wound_step": 16, "wound_size": 3}).problem
    training, held_out = (problem.scenario_source.draw_scenarios(40, flag) for flag in (0, 1))
    assert {(scenario.wound_step, scenario.wound.sum()) for scenario in training} == {(16, 9)}
    assert len({scenario.wound_step for scenario in held_out}) > 10


@pytest.mark.parametrize(
    "settings", [{"wounds": 8}, {"update_rate": 0.5}, {"noise": 0.2, "wounds": 8}], ids=str
)
def test_scenario_errors_match_oracle(settings):
    genome = search_best_individual(load_components("french-flag"), 30).genome
    problem = load_components("french-flag", problem=settings).problem
    scenarios = problem.scenario_source.draw_scenarios(3, True)
    _, error_counts = zip(*problem.create_grower(scenarios).evaluate_scenarios(genome), strict=True)
    expected = [run_scenario(problem, genome, scenario).mean() for scenario in scenarios]
    assert error_counts == pytest.approx(expected)


def test_self_repair_heals_held_out_wounds():
    with islands.run("self-repair", problem={"shrink": 0}, seed=1, out="run") as run:
        problem, genome = run.components.problem, run.genome
        assert (run.best.solved, run.best.held_out) == (True, 1)
    for scenario in problem.scenario_source.draw_scenarios(4, True):
        assert not run_scenario(problem, genome, scenario).any()


@pytest.mark.parametrize(
    "data",
    [b".12\n3.1\n", b"\xef\xbb\xbf.12\r\n3.1\r\n\r\n", b",1,2\n3,0,1", b". 1 2\n3 . 1\n"],
)
def test_text_target_variants_read_alike(data):
    Path("target.txt").write_bytes(data)
    problem = create_problem("pattern", target="target.txt")
    assert problem.target.sites.tolist() == [[0, 1, 2], [3, 0, 1]]


def test_antialiased_image_snaps_to_palette():
    logo = Image.new("RGBA", (800, 800))
    ImageDraw.Draw(logo).ellipse((0, 0, 799, 799), fill="navy")
    ImageDraw.Draw(logo).rectangle((300, 100, 499, 699), fill="orange")
    logo.resize((200, 200), Image.Resampling.LANCZOS).save("logo.png")
    target = create_problem("pattern", target="logo.png", margin=2).target
    assert target.sites.shape == (20, 20)
    expected_palette = np.array([(0, 0, 128), (255, 165, 0)])
    assert np.array(target.palette[:2]) == pytest.approx(expected_palette, abs=4)
    assert target.sites[10].tolist() == [0] * 2 + [1] * 6 + [2] * 4 + [1] * 6 + [0] * 2
    assert target.sites[2, 2] == 0


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"steps": 8, "hold": 9}, "more than the 8 steps"),
        ({"start": [9, 0]}, "outside the grid"),
        ({"any_step": True, "wounds": 4}, "any_step excludes wounds"),
        ({"update_rate": 0}, "update_rate"),
    ],
)
def test_contradictory_settings_are_rejected(settings, cause):
    with pytest.raises(InputError, match=cause):
        create_pattern("11111\n" * 5, **settings)
