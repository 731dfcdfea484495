"""Every number of the report, the data frames and the CSV exports, against the raw archive."""

import io
import re
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from analysis_oracle import (
    GENOME,
    REPORTED_SCORE,
    SCORE,
    RawArchive,
    Report,
    assert_line_averages_rows,
    compute_mean_distance,
)
from phylotrackpy import systematics
from support import NO_STOP_ARGUMENTS, run_cli_in_process, start_cli, wait_for_exit, wait_until

import islands
from islands.analysis.report.series import RunSeries
from islands.analysis.run import find_last_rescoring
from islands.archive.reader import is_run

STORED_DIRECTORY = Path(__file__).parents[1] / "archive/stored"
TARGET = "..1......\n.1122.3..\n.113322..\n.1122.3..\n..3.1.22.\n.........\n"
PATTERN = '[problem]\nname = "pattern"\ntarget = "target.txt"\nsteps = 12\nstart = [2, 2]\n'
SPHERE = "def score(x):\n    return float('nan') if x[0] > 4 else float((x**2).sum())\n"
NO_EARLY_STOP = {"when_solved": False}


def write_pattern(directory):
    (directory / "target.txt").write_text(TARGET)
    (directory / "pattern.toml").write_text(PATTERN)
    return directory / "pattern.toml"


def run_experiment(directory, experiment, evaluations, island_count=3, **sections):
    options = {"stop": NO_EARLY_STOP, "seed": 1, "out": directory / "run", **sections}
    islands.run(experiment, evaluations=evaluations, islands=island_count, **options).close()


def wait_for_evaluations(run_directory, count):
    """Request checkpoints until every island has made `count` evaluations."""

    def has_count():
        with islands.open(run_directory, fresh=True) as run:
            return run.read_table("marks").groupby("island")["evaluations"].max().min() >= count

    wait_until(lambda: is_run(run_directory) and has_count())


def make_stopped_run(directory):
    options = "--islands", 4, "--out", directory / "run", *NO_STOP_ARGUMENTS
    with start_cli(write_pattern(directory), *options, ranks=2) as process:
        wait_for_evaluations(directory / "run", 5_000)
        run_cli_in_process("stop", directory / "run")
        wait_for_exit(process)


def make_killed_run(directory):
    options = (
        "--islands",
        3,
        "--out",
        directory / "run",
        "--set",
        "genome.length=200000",
        *NO_STOP_ARGUMENTS,
    )
    with start_cli("onemax", *options, "--set", "search.population=20", ranks=2):
        wait_for_evaluations(directory / "run", 1_000)


def make_resized_run(directory):
    run_experiment(directory, write_pattern(directory), 9_000)
    islands.resume(directory / "run", islands=9, evaluations=30_000).close()
    islands.resume(directory / "run", islands=2, evaluations=36_000).close()


def make_rescored_run(directory):
    search = {"scheme": "ooops", "population": 8}
    genome = {"order_mutation": 0.1}
    run_experiment(directory, write_pattern(directory), 2_000, search=search, genome=genome)
    settings = {"problem.steps": 6}
    islands.resume(directory / "run", evaluations=4_000, settings=settings, rescore=True).close()


def make_minimized_run(directory):
    (directory / "sphere.py").write_text(SPHERE)
    problem = {"name": "python", "function": f"{directory}/sphere.py:score", "goal": "minimize"}
    sections = {"genome": {"length": 3, "bounds": [-5, 5]}, "search": {"population": 8}}
    sections["search"]["scheme"] = "steady-state"
    run_experiment(directory, {"problem": problem | {"worker": False}}, 3_000, **sections)


def copy_stored_run(name):
    def copy_archive(directory):
        (directory / "run").mkdir()
        shutil.copy(STORED_DIRECTORY / f"{name}.h5", directory / "run/archive.h5")

    return copy_archive


RUN_FACTORIES = {
    "cells-stopped": make_stopped_run,
    "cells-resized": make_resized_run,
    "cells-ooops-rescored": make_rescored_run,
    "bits-killed": make_killed_run,
    "reals-minimized": make_minimized_run,
    "tree": lambda path: run_experiment(path, "quadratic", 4_000, search={"population": 50}),
    "push": lambda path: run_experiment(path, "order", 4_000, search={"population": 50}),
    "critter": lambda path: run_experiment(path, "critters", 600, 2),
    **{path.stem: copy_stored_run(path.stem) for path in STORED_DIRECTORY.glob("0.2-*.h5")},
}


@pytest.fixture(scope="module", params=sorted(RUN_FACTORIES))
def case(request, tmp_path_factory):
    directory = tmp_path_factory.mktemp(request.param)
    RUN_FACTORIES[request.param](directory)
    # Plain h5py cannot read the segments of a killed run as one table.
    run_cli_in_process("export", directory / "run", "archive", "--out", directory / "whole.h5")
    with islands.open(directory / "run", trust_code=True) as run:
        run.replay_limit_seconds = np.inf
        raw = RawArchive(directory / "whole.h5")
        yield SimpleNamespace(name=request.param, run=run, raw=raw, report=Report(run))


def export_table(run, name):
    text = run_cli_in_process("export", run.path, name, "--trust-code")
    return pd.read_csv(io.StringIO(text))


def parse_compact(text):
    return float(text.translate(str.maketrans({"k": "e3", "M": "e6", "G": "e9"})))


def test_summary_fields_match_tables(case):
    raw, fields = case.raw, case.report.fields
    evaluations = raw.marks.groupby("island")["evaluations"].max()
    present = raw.marks[raw.marks["checkpoint"] == raw.status["checkpoint"]]["island"]
    scores = raw.improvements[raw.improvements["island"].isin(present)]["score"]
    seconds = raw.checkpoints["seconds"].iloc[-1]
    assert fields["evaluations"] == f"{evaluations.sum():,}"
    assert fields["islands"] == str(len(present))
    assert fields.get("islands in total", fields["islands"]) == str(len(evaluations))
    assert fields["ranks"] == str(raw.ranks["rank"].nunique())
    best = scores.max() if case.run.components.problem.maximize else scores.min()
    assert float(fields["best score"]) == pytest.approx(best, rel=1e-5)
    assert float(fields["time"].removesuffix(" s")) == pytest.approx(seconds, rel=0.01, abs=3e-4)
    speed = evaluations.sum() / raw.status["seconds"]
    assert parse_compact(fields["evaluations per second"]) == pytest.approx(speed, rel=0.01)
    fraction = raw.ranks["breeding"].sum() / raw.ranks["total"].sum()
    assert fields["time spent breeding"] == f"{fraction:.0%}"
    phases = case.report.get_table("Phases")
    first_rows = raw.checkpoints.drop_duplicates("span")
    assert phases["evaluations"].tolist() == [f"{count:,}" for count in first_rows["evaluations"]]
    island_counts = raw.marks.groupby("checkpoint").size()[first_rows["checkpoint"]]
    assert phases["islands"].tolist() == island_counts.tolist()


def test_rank_time_fractions_match_table(case):
    sums = case.raw.ranks.groupby("rank").sum()
    tops = {
        patch.get_label(): patch.get_data().values[::2]
        for patch in case.report["ranks"].create_figure().axes[0].patches
    }
    assert tops["breeding"] == pytest.approx(sums["breeding"] / sums["total"], abs=0.01)
    assert 1 - tops["overhead"] == pytest.approx(sums["waiting"] / sums["total"], abs=0.01)


def test_fitness_curves_match_champions_and_history(case):
    raw, run = case.raw, case.run
    history = raw.history[raw.history["evaluations"] > 0]
    assert run.champions["id"].iloc[-1] == run.best.id
    # The text omits dead code, and `run.genome` is parsed from it.
    champion, format_genome = run.sample_champions(5)[-1], run.components.kind.format_genome
    assert champion.score == run.best.score
    assert format_genome(champion.genome) == format_genome(run.genome)
    for column, lines in zip(
        ("evaluations", "seconds"), case.report.get_lines("fitness"), strict=True
    ):
        expected = raw.champions[[column, "score"]].to_numpy()
        assert lines["best"][: len(expected)].tolist() == expected.tolist()
        assert lines["best"][-1].tolist() == [raw.status[column], raw.status["best"]["score"]]
        assert_line_averages_rows(lines["mean"], history[column], history["mean"])
    is_separate = "not comparable" in case.report["fitness"].caption
    assert is_separate == ("critter" in case.name)


def test_island_curves_match_epochs(case):
    epochs = case.raw.epochs[case.raw.epochs["evaluations"] > 0]
    for name, value in (("island-fitness", "best"), ("island-diversity", "diversity")):
        if name not in case.report:
            assert not epochs[value].any()
        elif epochs["island"].nunique() > 7:
            mesh = case.report[name].create_figure().axes[1].collections[0].get_array()
            for island, rows in epochs.groupby("island"):
                assert rows[value].min() - 1e-9 <= mesh[island].min()
                assert mesh[island].max() <= rows[value].max() + 1e-9
        else:
            for column, lines in zip(
                ("evaluations", "seconds"), case.report.get_lines(name), strict=True
            ):
                for island, rows in epochs.groupby("island"):
                    assert_line_averages_rows(lines[str(island)], rows[column], rows[value])


def test_genome_distance_between_islands_omits_pairs_from_one_island(case):
    history, frame = case.raw.history, case.run.history
    measured = history.dropna(subset="diversity")
    is_same_island = measured["island"].diff() == 0
    assert frame["diversity"][measured.index[is_same_island]].isna().all()
    kept = measured[~is_same_island]["diversity"][1:]
    assert frame["diversity"][kept.index].equals(kept)
    name = "genome-distance" if "genome-distance" in case.report else "diversity"
    if kept.empty:
        return
    lines = case.report.get_lines(name)[0]
    assert lines["between islands"][:, 1].min() >= frame["diversity"].min() - 1e-6
    assert lines["between islands"][:, 1].max() <= frame["diversity"].max() + 1e-6


def test_phenotype_diversity_matches_last_checkpoint(case):
    run, populations = case.run, case.raw.get_last_populations()
    kind, problem = run.components.kind, run.components.problem
    if kind.name not in ("cells", "bits"):
        with pytest.raises(islands.InputError, match="no distance between phenotypes"):
            run.diversity  # noqa: B018
        return

    def decode_individual(individual):
        if kind.name == "cells":
            genome, version = individual[GENOME], run.metadata.phases[-1].component_versions["kind"]
            if version != kind.version:
                genome = kind.upgrade_genome(genome, version)
            return problem.render_genome(genome).sites
        return kind.create_phenotype(individual[GENOME])

    def compute_distance(first, second):
        if kind.name == "bits" and kind.is_real:
            return np.mean(abs(first - second) / (kind.bounds[:, 1] - kind.bounds[:, 0]))
        return np.mean(first != second)

    last = run.diversity.iloc[-1]
    assert last["evaluations"] == case.raw.status["evaluations"]
    best_phenotypes = [
        decode_individual(max(individuals, key=lambda item: item[SCORE]))
        for individuals in populations
    ]
    between = (
        compute_mean_distance(best_phenotypes, compute_distance)
        if len(best_phenotypes) > 1
        else np.nan
    )
    assert last["between_islands"] == pytest.approx(between, nan_ok=True)
    if 1 < (size := max(map(len, populations))) <= 8:
        within = [
            compute_mean_distance(map(decode_individual, population), compute_distance)
            for population in populations
            if len(population) > 1
        ]
        assert last["within_islands"] == pytest.approx(np.mean(within))
    assert np.isnan(last["within_islands"]) == (size == 1)
    expected = run.diversity[["evaluations", "between_islands"]].dropna().to_numpy()
    if len(expected):
        lines = case.report.get_lines("diversity")[0]
        assert lines["between islands"].tolist() == expected.tolist()
    assert run.diversity["seconds"].is_monotonic_increasing
    assert len(run.diversity) >= 4 or not run.can_replay


def test_operator_counts_match_births(case):
    run = case.run
    if not run.can_replay:
        pytest.skip("this release computes the run differently")
    assert run.observation.error is None
    births = run.births()
    assert len(births) == case.raw.status["evaluations"]
    used = births["operators"].astype(str).str.split().explode().dropna()
    totals = export_table(run, "operators").groupby("operator")[["tries", "wins"]].sum()
    assert totals["tries"].to_dict() == used.value_counts().to_dict()
    if case.name in ("bits-killed", "reals-minimized", "tree", "push"):
        scores = (births["score"] * (1 if run.components.problem.maximize else -1)).fillna(-np.inf)
        has_won = scores > births["parent"].map(dict(zip(births["id"], scores, strict=True)))
        assert (
            totals["wins"].to_dict() == has_won[used.index].groupby(used.to_numpy()).sum().to_dict()
        )
    if case.name == "reals-minimized":
        assert case.report.fields["failed"] == str(births["score"].isna().sum())
    bars = case.report["operators"].create_figure().axes[0]
    totals = totals.loc[[label.get_text().replace(" ", "_") for label in bars.get_yticklabels()]]
    assert len(totals) == used.nunique()
    assert [bar.get_width() for bar in bars.patches] == pytest.approx(
        100 * totals["wins"] / totals["tries"]
    )
    labels = [[*map(parse_compact, label.get_text().split(" of "))] for label in bars.texts]
    assert np.array(labels) == pytest.approx(totals[["wins", "tries"]].to_numpy(), rel=0.006)


@pytest.mark.parametrize("block_size", [7, 100_000])
def test_operator_counts_are_spread_over_their_intervals(case, block_size, monkeypatch):
    run, read_blocks = case.run, case.run.archive.iter_blocks

    def read_small_blocks(name):
        for block in read_blocks(name):
            yield from np.split(block, range(block_size, len(block), block_size))

    monkeypatch.setattr(run.archive, "iter_blocks", read_small_blocks)
    edges, tries, _ = RunSeries(run).operators
    expected = np.zeros((len(tries), len(edges)))
    for island, rows in run.operators.groupby("island"):
        first = case.raw.marks[case.raw.marks["island"] == island]["seconds"].min()
        rows = rows.assign(seconds=rows["seconds"].clip(upper=edges[-1]))
        starts = rows.groupby("epoch")["seconds"].last().shift(fill_value=first)
        for row in rows.itertuples():
            interval = [min(starts[row.epoch], row.seconds - 1e-12), row.seconds]
            cumulative = np.interp(edges, interval, [0, row.tries])
            expected[run.components.kind.operators.index(row.operator), 1:] += cumulative[1:]
    assert tries.cumsum(axis=1) == pytest.approx(expected[:, 1:], abs=1e-3)


def test_migration_counts_match_tables(case):
    raw, report = case.raw, case.report
    if not len(raw.migrations):
        assert "migration" not in report
        return
    stayed_rows = raw.find_stayed_rows()
    for frame in (case.run.migrations, export_table(case.run, "migrations")):
        assert np.flatnonzero(frame["stayed"]).tolist() == stayed_rows
    flows = {
        "donors": raw.migrations.query("cargo < 2"),
        "retained donors": raw.migrations.loc[stayed_rows],
        "whole individuals": raw.migrations.query("cargo >= 2"),
    }
    flows = {name: rows for name, rows in flows.items() if len(rows)}
    local_count = len(raw.migrations.query("source == island"))
    assert report.fields.get("donors to their own island", "0") == f"{local_count:,}"
    matrices, timelines = (
        [axes for axes in report[name].create_figure().axes if axes.get_title("left")]
        for name in ("migration", "arrivals")
    )
    for (name, rows), matrix, timeline in zip(flows.items(), matrices, timelines, strict=True):
        assert matrix.get_title("left") == timeline.get_title("left") == name
        assert report.fields[name] == f"{len(rows):,}"
        counts = matrix.collections[0].get_array()
        drawn = {(source, target): counts[source, target] for source, target in np.argwhere(counts)}
        assert drawn == rows.groupby(["source", "island"]).size().to_dict()
        rates, edges, _ = timeline.patches[0].get_data()
        expected = np.histogram(rows["seconds"].clip(upper=edges[-1]), edges)[0]
        assert rates * np.diff(edges) == pytest.approx(expected)
    traffic, *genes = report["spread"].panels[0].tracks
    counts = [
        int(re.search(r"([\d,]+) arrivals", label)[1].replace(",", "")) for label in traffic.labels
    ]
    assert sum(counts) == len(raw.migrations)
    for track in genes:
        gene, count = map(int, re.match(r"gene (\d+): retained on (\d+)", track.name).groups())
        assert count == raw.stays[raw.stays["id"] == gene]["island"].nunique()
        assert track.labels[-1].endswith(f"retained on {count}")
    if stayed_rows:
        listed = report.get_table("Retained donors")[["gene", "from", "to", "epoch"]]
        stays = flows["retained donors"][["id", "source", "island", "epoch"]]
        assert len(listed.drop_duplicates()) == min(len(stays), 200)
        assert {*map(tuple, listed.to_numpy())} <= {*map(tuple, stays.to_numpy())}


def test_ancestry_matches_improvements(case):
    lineage, report = case.raw.trace_lineage(), case.report
    columns = ["id", "ancestor", "island", "evaluations", "score"]
    assert case.run.lineage[columns].to_numpy().tolist() == lineage[columns].to_numpy().tolist()
    move_count = (lineage["island"].diff()[1:] != 0).sum()
    caption = report["ancestry"].caption
    assert f"from {len(lineage) - 1:,} improvements" in caption
    assert f"islands at {move_count:,} of" in caption
    assert ("added later" in caption) == (
        lineage["island"][0] >= case.raw.metadata["spans"][0]["islands"]
    )
    listed = report.get_table("Ancestors of the champion")
    assert listed["individual"].tolist() == lineage["id"][::-1][:300].tolist()
    assert listed["score"].astype(float).tolist() == pytest.approx(
        lineage["score"][::-1][:300].tolist(), rel=1e-5
    )


def test_phylogeny_export_has_same_tree_in_phylotrackpy(case):
    run_cli_in_process("export", case.run.path, "phylogeny", "--out", "tree.csv")
    table, improvements = pd.read_csv("tree.csv"), case.raw.improvements
    assert table["id"].tolist() == list(range(1, improvements["id"].nunique() + 1))
    individuals = dict(zip("[" + table["id"].astype(str) + "]", table["individual"], strict=True))
    ancestors = table["ancestor_list"].map(individuals | {"[NONE]": 0})
    expected = dict(zip(improvements["id"], improvements["ancestor"], strict=True))
    assert dict(zip(table["individual"], ancestors, strict=True)) == expected
    loaded = systematics.Systematics(lambda taxon: taxon)
    loaded.load_from_file("tree.csv", "id", True, False)
    assert loaded.get_num_taxa() == len(table)
    assert loaded.get_num_roots() == (ancestors == 0).sum()


def test_gene_trait_and_parent_figures_match_tables(case):
    raw, report = case.raw, case.report
    assert ("genes" in report, "traits" in report) == (len(raw.genes) > 0, len(raw.traits) > 0)
    if "genes" in report:
        listed = report.get_table("Fittest genes")
        expected = raw.genes[-len(listed) :]
        assert listed["gene"].is_unique
        assert 0 < len(listed) <= 32
        assert listed["gene"].tolist() == expected["id"].tolist()
        assert listed["carriers"].tolist() == expected["hosts"].tolist()
        assert listed["birthplace"].tolist() == [int(str(gene)[-4:]) for gene in expected["id"]]
        points = {*map(tuple, report.get_lines("genes")[0]["gene"])}
        assert points <= {*map(tuple, raw.genes[["evaluations", "fitness"]].to_numpy())}
    if "traits" in report:
        layers = report["traits"].create_figure().axes[0].collections
        rows = raw.traits[raw.traits["trait"] == raw.traits["trait"].min()]
        shares = rows.pivot_table("share", "evaluations", "value", aggfunc="sum", fill_value=0)
        expected_tops = shares.cumsum(axis=1).div(shares.sum(axis=1), axis=0)
        for layer, value in zip(layers, expected_tops, strict=True):
            tops = pd.DataFrame(layer.get_paths()[0].vertices).groupby(0)[1].max()
            assert tops.tolist() == pytest.approx(
                expected_tops[value][tops.index].tolist(), abs=1e-6
            )
    if "parents" in report:
        history = raw.history[raw.history["evaluations"] > 0]
        axes = report["parents"].create_figure().axes
        assert_line_averages_rows(
            axes[0].lines[0].get_xydata(), history["evaluations"], history["parents"]
        )
        periods = history["checkpoint"] >= find_last_rescoring(case.run.metadata)
        if newcomer_count := history.groupby(periods)["newcomers"].max().sum():
            rates, edges, _ = axes[1].patches[0].get_data()
            assert rates @ np.diff(edges) / 100 == pytest.approx(newcomer_count)


def test_champion_view_matches_scores(case):
    run, report, raw = case.run, case.report, case.raw
    kind, problem = run.components.kind, run.components.problem
    if kind.name == "bits":
        best = max(
            individual[SCORE]
            for individuals in raw.get_last_populations()
            for individual in individuals
        )
        label = f"{raw.status['evaluations']:,} evaluations, best {problem.to_user_score(best):.6g}"
        assert report["population"].labels[-1] == label
    elif kind.name == "cells":
        texts = [text.get_text() for text in report["knockouts"].create_figure().axes[0].texts]
        titles = [text.split("\n") for text in texts if text.startswith(("intact", "−"))]
        assert titles[0] == ["intact", f"{run.best.score:.4g}"]
        genome = kind.unpack(kind.parse_genome(report["Genome"].text))
        assert report["Genome"].caption.startswith(f"{len(genome.genes)} genes.")
        for index, (name, score) in enumerate(titles[1:]):
            rest = genome._replace(genes=genome.genes[:index] + genome.genes[index + 1 :])
            result = problem.create_evaluator().evaluate(kind.native, rest.to_bytes())
            reported_score = problem.to_user_score(result.reported_score)
            assert (name, score) == (f"− {genome.genes[index].id}", f"{reported_score:.4g}")
    else:
        champions = [island["breeder"]["champion"] for island in raw.last_state["islands"]]
        champion = max(champions, key=lambda item: (item[0] == run.best.id, item[REPORTED_SCORE]))
        assert kind.parse_genome(report["Genome"].text) == champion[GENOME]
    if kind.name == "critter":
        rows = report.get_table("Food eaten")
        generations = {
            island["evaluations"] // problem.population_size for island in raw.last_state["islands"]
        }
        assert rows["critters"][1] in {f"last: generation {number}" for number in generations}
        settings = problem.settings
        # A critter lives for its initial energy, plus that of each food item.
        eaten = rows["eaten"].str.rstrip("%").astype(float) / 100 * settings.food_count
        expected = settings.start_energy + eaten / problem.population_size * settings.food_energy
        lifetimes = rows["mean lifetime in ticks"].str.replace(",", "").astype(float)
        assert lifetimes.tolist() == pytest.approx(expected.tolist(), abs=2)
    if kind.name == "push":
        exceptions = re.findall(r"\d+", report.notes.partition("except for")[2])
        assert len(exceptions) == (
            problem.settings.size - run.best.score if problem.maximize else run.best.score
        )
