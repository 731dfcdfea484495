"""Stored genomes and genes of an earlier version of a kind are converted exactly once."""

from pathlib import Path
from types import SimpleNamespace

import msgspec
import pytest
from support import run_cli_in_process

import islands
from islands.archive.checkpoints import read_best_genome, read_champion_genomes, read_checkpoint
from islands.archive.reader import Archive
from islands.genomes import KINDS
from islands.model.messages import MigrationMessage

# Written by version 2 of a kind that has genes.
STORED_RUN = Path(__file__).with_name("stored") / "0.2-swiss.h5"
EXPERIMENT = {"problem": {"name": "onemax"}, "genome": {"length": 200}}


class PrefixKind:
    """A fake kind, whose layout is the stored one with a prefix that names the stored version."""

    def __init__(self, version, gene_size=1):
        self.version = version
        self.native = SimpleNamespace(gene_size=gene_size)

    def parse_genome(self, text):
        return b"parsed"

    def upgrade_genome(self, genome, stored_version):
        return b"genome%d:" % stored_version + genome

    def upgrade_gene(self, gene, stored_version):
        return b"gene%d:" % stored_version + gene


def list_byte_strings(value):
    """Return the byte strings in a value that `msgspec.msgpack.decode` has returned."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        return [data for item in value for data in list_byte_strings(item)]
    return [value] if isinstance(value, bytes) else []


@pytest.fixture
def archive():
    with Archive(STORED_RUN) as archive:
        yield archive


def test_every_genome_of_an_outdated_checkpoint_is_upgraded_once(archive):
    stored = read_checkpoint(archive, kind=None)
    genomes = {
        individual.genome
        for island in stored.islands
        for individual in island.search_state.population
    }
    genomes.add(stored.get_counters().best_individual.genome)
    upgraded = read_checkpoint(archive, kind=PrefixKind(3))
    byte_strings = set(list_byte_strings(msgspec.msgpack.decode(upgraded.encode())))
    assert len(genomes) > 2
    assert not genomes & byte_strings
    assert {b"genome2:" + genome for genome in genomes} <= byte_strings
    assert not any(data.startswith(b"genome2:genome") for data in byte_strings)


@pytest.mark.parametrize(("gene_size", "prefix"), [(1, b"gene2:"), (0, b"genome2:")])
def test_donors_are_upgraded_as_genes_or_as_genomes(archive, monkeypatch, gene_size, prefix):
    stored = read_checkpoint(archive, kind=None)
    stored.islands[0].offered_donors = {7: b"offered"}
    stored.islands[0].initial_genomes = [b"initial"]
    stored.in_flight_messages = [MigrationMessage(0, 0, 1, [(8, b"sent")], [])]
    monkeypatch.setattr(archive, "read_state", lambda number: stored.encode())
    upgraded = read_checkpoint(archive, kind=PrefixKind(3, gene_size))
    assert upgraded.islands[0].offered_donors == {7: prefix + b"offered"}
    assert upgraded.islands[0].initial_genomes == [b"genome2:initial"]
    assert upgraded.in_flight_messages[0].donors == [(8, prefix + b"sent")]


def test_genomes_of_the_current_version_are_unchanged(archive):
    kind = PrefixKind(2)
    assert read_checkpoint(archive, kind=kind).encode() == archive.read_state(
        archive.last_checkpoint
    )
    genomes = read_champion_genomes(archive, kind)
    assert b"".join(genomes) == archive.read_table("champion_genomes").tobytes()
    assert read_best_genome(archive, kind, archive.metadata.status.best) == b"parsed"


def test_champions_and_best_genome_are_upgraded(archive):
    expected = [b"genome2:" + genome for genome in read_champion_genomes(archive, PrefixKind(2))]
    assert len(expected) > 1
    assert read_champion_genomes(archive, PrefixKind(3))[:] == expected
    assert read_best_genome(archive, PrefixKind(3), archive.metadata.status.best) == expected[-1]


def test_unreported_best_genome_is_upgraded_from_the_checkpoint(archive, monkeypatch):
    best = read_checkpoint(archive, kind=None).get_counters().best_individual
    no_champions = archive.read_table("champions")[:0]
    monkeypatch.setattr(archive, "read_table", lambda table: no_champions)
    actual = read_best_genome(archive, PrefixKind(3), archive.metadata.status.best)
    assert actual == b"genome2:" + best.genome


def invert_bits(kind, genome):
    return kind.encode_phenotype(1 - kind.create_phenotype(genome))


@pytest.fixture
def old_run(monkeypatch):
    """A run of the kind `bits`, which then gets a new version that stores every bit inverted."""
    with islands.run(EXPERIMENT, seed=1, islands=2, evaluations=300, out="old") as run:
        kind, checkpoint = run.components.kind, read_checkpoint(run.archive, kind=None)
        old_run = SimpleNamespace(
            kind=kind,
            best=run.best,
            best_genome=invert_bits(kind, run.genome),
            population={
                individual.id: invert_bits(kind, individual.genome)
                for individual in checkpoint.get_scored_individuals()
            },
            champion_ids=run.champions["id"].tolist(),
            champions=[
                invert_bits(kind, genome) for genome in read_champion_genomes(run.archive, kind)
            ],
        )
    kind_type = KINDS.load_class("bits")
    monkeypatch.setattr(kind_type, "version", kind_type.version + 1)
    monkeypatch.setattr(
        kind_type, "upgrade_genome", lambda kind, genome, _: invert_bits(kind, genome)
    )
    return old_run


def test_resume_restarts_from_upgraded_genomes_and_upgrades_no_later_ones(old_run):
    with islands.resume("old", evaluations=600) as run:
        archive, kind = run.archive, run.components.kind
        first_checkpoint = archive.metadata.phases[-1].first_checkpoint
        states = read_checkpoint(archive, first_checkpoint, kind=kind).islands
        assert states[0].initial_genomes[0] == old_run.best_genome
        initial_genomes = {genome for state in states for genome in state.initial_genomes}
        assert initial_genomes == {old_run.best_genome, *old_run.population.values()}
        champions = read_champion_genomes(archive, kind)
        assert champions[: len(old_run.champions)] == old_run.champions
        assert champions[-1] == run.genome == kind.parse_genome(run.best.text)


def test_founder_from_an_outdated_run_is_upgraded(old_run):
    with islands.run(EXPERIMENT, evaluations=1, search={"founders": ["old"]}) as run:
        assert run.genome == old_run.best_genome


def test_analysis_reads_upgraded_genomes(old_run):
    with islands.open("old") as run:
        assert run.genome == old_run.best_genome


def test_show_prints_upgraded_genomes(old_run):
    expected = old_run.population | dict(zip(old_run.champion_ids, old_run.champions, strict=True))
    other_id = max(old_run.population.keys() - set(old_run.champion_ids))
    for individual_id in (old_run.champion_ids[0], other_id, old_run.best.id):
        text = run_cli_in_process("show", "old", "--id", individual_id)
        assert old_run.kind.parse_genome(text) == expected[individual_id]
    assert old_run.kind.parse_genome(run_cli_in_process("show", "old")) == old_run.best_genome
