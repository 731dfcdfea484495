"""Data that the archive does not hold directly: gene ancestry, samples, stays and phenotypes."""

import contextlib
import functools
import itertools
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from analysis_oracle import GENOME, RawArchive, Report, compute_mean_distance
from hypothesis import given
from hypothesis import strategies as st
from phylotrackpy import systematics
from support import run_cli_in_process

import islands
from islands.archive.stays import StayMatcher
from islands.archive.tables import TABLE_DTYPES
from islands.genomes.cells.layout import MAX_ANCESTORS, Genome
from islands.model.island import Island
from islands.model.messages import PayloadType

TARGET = "..1......\n.1122.3..\n.113322..\n.1122.3..\n..3.1.22.\n.........\n"
NO_EARLY_STOP = {"when_solved": False}


def run_pattern(directory=Path(), *, problem=None, target=TARGET, **options):
    (directory / "target.txt").write_text(target)
    problem = {"name": "pattern", "target": str(directory / "target.txt"), "steps": 12} | (
        problem or {}
    )
    return islands.run(
        {"problem": problem}, stop=NO_EARLY_STOP, seed=2, out=directory / "run", **options
    )


@contextlib.contextmanager
def intercept_evaluations(callback):
    """Call `callback(island)` before and after each evaluation of a run in this process."""
    advance = Island.advance

    def advance_by_one(island, count):
        callback(island)
        completed_count = advance(island, min(count, 1))
        callback(island)
        return completed_count

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Island, "advance", advance_by_one)
        yield


@pytest.fixture(scope="module")
def traced_run(tmp_path_factory):
    """A run on 4 islands, with the parent of every gene recorded during the run itself."""
    directory, parents = tmp_path_factory.mktemp("traced"), {}

    @functools.lru_cache(maxsize=8)
    def record_parents(genome):
        for gene in Genome.from_bytes(genome, 4).genes:
            ids = gene.id, *gene.ancestors, *[0] * (len(gene.ancestors) < MAX_ANCESTORS)
            parents.update(itertools.pairwise(ids))

    with intercept_evaluations(
        lambda island: record_parents(island.search_loop.population.get_genome_bytes(0))
    ):
        # A noisy target keeps the champion improving, and frequent culling moves its lineage.
        sites = np.random.default_rng(1).choice([*"123"], (9, 9))
        target = "\n".join(map("".join, sites))
        search = {"patience": 0.0, "mortal_percentage": 75.0}
        # Undirected variation changes a gene many times, which gives long lineages.
        genome = {"error_covering": 0, "frontier": False}
        options = {"islands": 4, "evaluations": 12_000, "search": search, "genome": genome}
        run = run_pattern(directory, target=target, **options)
    with run:
        lineages = {}
        for gene in run.components.kind.unpack(run.genome).genes:
            ids = lineages[gene.id] = [gene.id, *gene.ancestors]
            while parent := parents.get(ids[-1]):
                ids.append(parent)
    return SimpleNamespace(path=directory / "run", lineages=lineages)


def test_gene_ancestry_reaches_creation_of_each_gene(traced_run):
    with islands.open(traced_run.path) as run:
        run.replay_limit_seconds = 1e9
        ancestry, report = run.gene_ancestry, Report(run)
        axes = report["origins"].create_figure().axes[0]
    assert ancestry.groupby("gene")["id"].agg(list).to_dict() == traced_run.lineages
    assert ancestry["complete"].all()
    assert ancestry["depth"].max() > 2 * MAX_ANCESTORS
    assert ancestry.groupby("gene")["birthplace"].nunique().max() > 1
    origins = [f"from {ids[-1] % 10_000}" for ids in traced_run.lineages.values()]
    assert [text.get_text() for text in axes.texts] == origins
    ancestors = {gene for ids in traced_run.lineages.values() for gene in ids}
    for title in ("Retained donors", "Fittest genes"):
        table = report.get_table(title)
        expected = np.where(table["gene"].isin(ancestors), "yes", "no")
        assert table["led to the champion"].tolist() == expected.tolist()
    assert report.get_table("Retained donors")["led to the champion"][0] == "yes"


def test_gene_origin_is_unknown_beyond_replay_limit(traced_run):
    with islands.open(traced_run.path) as run:
        run.replay_limit_seconds = 0
        ancestry, report = run.gene_ancestry, Report(run)
        labels = [text.get_text() for text in report["origins"].create_figure().axes[0].texts]
    for gene, rows in ancestry.groupby("gene"):
        expected = traced_run.lineages[gene]
        assert rows["id"].tolist() == expected[: None if rows["complete"].all() else len(rows)]
    unknown_count = ancestry[~ancestry["complete"]]["gene"].nunique()
    assert labels.count("from ?") == unknown_count > 0
    assert f"The origin of {unknown_count} of" in report.notes
    assert "--replay" in report.notes
    assert "led to the champion" not in report["Retained donors"].columns


def test_partial_replay_matches_start_of_whole_replay(traced_run, monkeypatch):
    # One rank has one clock.
    monkeypatch.setattr("islands.analysis.derived.observation.CLOCK_SKEW_SECONDS", 0)
    with islands.open(traced_run.path) as whole, islands.open(traced_run.path) as partial:
        whole.replay_limit_seconds = np.inf
        partial.replay_limit_seconds = min(whole.ranks["breeding"].sum() / 8, 1)
        observation = partial.observation
        assert observation.error is None
        assert len(observation.samples) > 20
        assert observation.samples[-1].evaluations <= whole.status.evaluations / 8 + 4
        parents, all_parents = observation.gene_parents, whole.observation.gene_parents
    # The genes of a rejected champion are recorded only where a replay happens to pause.
    shared_genes = parents.keys() & all_parents.keys()
    assert 0.9 * len(parents) < len(shared_genes) < len(all_parents)
    assert all(parents[gene] == all_parents[gene] for gene in shared_genes)


def test_listing_figures_replays_nothing(traced_run, monkeypatch):
    monkeypatch.delattr("islands.analysis.derived.observation.observe_run")
    assert "origins" in run_cli_in_process("export", traced_run.path, "figure")


def test_gene_ancestry_continues_across_rescoring():
    run_pattern(islands=2, evaluations=2_000).close()
    settings = {"problem.steps": 13}
    with islands.resume("run", evaluations=2_200, settings=settings, rescore=True) as run:
        run.replay_limit_seconds = 1e9
        birthplaces = run.gene_ancestry.groupby("gene")["birthplace"]
        assert run.gene_ancestry["complete"].all()
    assert set(birthplaces.first()) <= {2, 3}
    # The morphogen genes, at least, are as old as the run.
    assert birthplaces.last().isin([0, 1]).sum() >= 4


def test_replayed_diversity_matches_populations_of_original_run():
    populations = {}

    def record_population(island):
        population = island.search_loop.population
        genomes = [population.get_genome_bytes(slot) for slot in population.rank_scored_slots()]
        populations.setdefault(island.search_loop.evaluation_count, []).append(genomes)

    options = {"search": {"population": 8, "crossover": 0.5}, "genome": {"length": 200}}
    with intercept_evaluations(record_population):
        run = islands.run("onemax", evaluations=800, islands=1, seed=1, **options)
    with run:
        run.replay_limit_seconds = np.inf
        samples = run.diversity
    assert len(samples) > 20
    for sample in samples.itertuples():
        genomes = next(filter(None, populations[sample.evaluations]))
        strings = [int.from_bytes(genome) for genome in genomes]
        expected = compute_mean_distance(strings, lambda a, b: (a ^ b).bit_count() / 200)
        assert sample.within_islands == pytest.approx(expected)


def test_converged_organisms_have_low_diversity(traced_run):
    with islands.open(traced_run.path) as run:
        last_scores = run.epochs.groupby("island")["best"].last()
        # Two organisms differ at most in the sites where either is wrong.
        assert run.diversity["between_islands"].iloc[-1] <= 2 * (1 - last_scores.mean()) + 0.02
        assert run.history["diversity"][-20:].mean() > 2 * run.diversity["between_islands"].iloc[-1]


def test_population_label_has_best_of_all_islands():
    options = {"search": {"population": 300}, "genome": {"length": 2_000}}
    with islands.run("onemax", evaluations=60_000, islands=7, seed=1, **options) as run:
        assert Report(run)["population"].labels[-1].endswith(f"best {run.best.score:g}")


def test_phylogeny_ids_fit_32_bits():
    options = {"genome": {"length": 20_000}, "evaluations": 260_000, "islands": 1, "seed": 1}
    with islands.run("onemax", out="run", **options) as run:
        run_cli_in_process("export", "run", "phylogeny", "--out", "tree.csv")
        table = pd.read_csv("tree.csv")
        assert table["individual"].max() == run.best.id > 2**31 > table["id"].max()
        loaded = systematics.Systematics(lambda taxon: taxon)
        loaded.load_from_file("tree.csv", "id", True, False)
        assert loaded.get_num_taxa() == len(run.improvements)
        assert loaded.get_max_depth() == run.phylogeny["depth"].max()


@pytest.mark.parametrize("problem", [{"start": [1, 2]}, {"toroidal": True, "start": [0, 8]}])
def test_phenotype_grows_on_trained_grid(problem):
    with run_pattern(problem=problem | {"hold": 1}, evaluations=2_000) as run:
        organism, target = run.phenotype, run.components.problem.render_target().sites
        assert np.argwhere(organism.cells).tolist() == [problem["start"]]
        organism.step(12)
        assert (organism.cells == target).mean() == pytest.approx(run.best.score)
        organism.reset()
        assert np.argwhere(organism.cells).tolist() == [problem["start"]]
        assert len(organism.develop(np.uint8(255)).cells) == 256


def test_phenotype_of_task_has_its_grid_and_inputs():
    with islands.run("multiplexer", evaluations=100) as run:
        expected, organism = run.development().cells, run.phenotype
        assert organism.shape == (3, 3)
        assert (organism.develop(len(expected) - 1).cells == expected).all()


def test_phenotype_of_fit_is_its_formula():
    Path("data.csv").write_text("x,y\n" + "".join(f"{x},{3 * x + 7}\n" for x in range(40)))
    run_cli_in_process("fit", "data.csv", "--target", "y", "--evaluations", 2_000, "--out", "run")
    with islands.open("run") as run:
        assert str(run.phenotype) == str(run.formula())


def test_report_of_failed_run_names_exception_without_paths(tmp_path):
    source = "calls = []\ndef score(x):\n    calls.append(x)\n    return 1 / (len(calls) < 200)\n"
    Path("fitness.py").write_text(source)
    problem = {"name": "python", "function": f"{tmp_path}/fitness.py:score"}
    with pytest.raises(islands.IslandsError):
        islands.run({"problem": problem}, evaluations=1_000, out="run")
    with islands.open("run") as run:
        report = Report(run)
    assert "This run failed: ZeroDivisionError: division by zero. The report" in report.notes
    assert str(tmp_path) not in repr([part for part in report.parts if not hasattr(part, "draw")])
    assert report.get_table("Phases")["hosts"].tolist() == ["host 1"]


def test_pareto_front_matches_nondominated_individuals():
    Path("goals.py").write_text("def score(x):\n    return (x**2).sum(), -((x - 1) ** 2).sum()\n")
    problem = {"name": "python", "function": "goals.py:score", "goal": ["minimize", "maximize"]}
    options = {"genome": {"length": 2, "bounds": [-2, 2]}, "islands": 2, "seed": 1}
    with islands.run({"problem": problem}, evaluations=800, out="run", **options) as run:
        raw = RawArchive("run/archive.h5")
        champions = [island["breeder"]["champion"] for island in raw.last_state["islands"]]
        populations = [champions, *raw.get_last_populations()]
        points = [
            run.components.kind.create_phenotype(individual[GENOME])
            for individuals in populations
            for individual in individuals
        ]
        front = run.front[["objective_1", "objective_2"]].to_numpy()
    costs = np.unique([[(x**2).sum(), ((x - 1) ** 2).sum()] for x in points], axis=0)
    is_nondominated = [(costs <= row).all(axis=1).sum() == 1 for row in costs]
    assert front == pytest.approx(costs[is_nondominated] * [1, -1])


EPOCHS = st.lists(
    # The island, its arrivals, whether it evaluates, and which genes it would then hold.
    st.tuples(
        st.integers(0, 2), st.lists(st.integers(1, 3)), st.booleans(), st.sets(st.integers(1, 3))
    ),
    min_size=1,
)


@given(EPOCHS, st.integers(1, 7))
def test_each_stay_matches_first_pending_arrival(epochs, block_size):
    rows, expected = {name: [] for name in ("epochs", "migrations", "stays")}, []
    numbers, evaluations, pending = [0] * 3, [0] * 3, [{}, {}, {}]
    for island, genes, evaluates, held_genes in epochs:
        numbers[island] += 1
        prefix = island, numbers[island]
        rows["epochs"].append((*prefix, evaluations[island], 0, 0, 0, 0, 0, 0, 0))
        for gene in genes:
            pending[island].setdefault(gene, len(rows["migrations"]))
            rows["migrations"].append((*prefix, 0, 0, PayloadType.GENE, gene, 0, 0))
        if evaluates:
            evaluations[island] += 1
            for gene in held_genes & pending[island].keys():
                rows["stays"].append((*prefix, gene, 0, 0))
                expected.append(pending[island][gene])
            pending[island] = {}

    def read_table(name):
        return np.array(rows[name], TABLE_DTYPES[name])

    def read_blocks(name):
        return np.split(read_table(name), range(block_size, len(rows[name]), block_size))

    matcher = StayMatcher(SimpleNamespace(read_table=read_table, iter_blocks=read_blocks))
    stayed = np.concatenate([matcher.match_rows(block) for block in read_blocks("migrations")])
    assert np.flatnonzero(stayed).tolist() == sorted(expected)
