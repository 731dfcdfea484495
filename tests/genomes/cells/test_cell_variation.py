"""The variation operators of the cells kind."""

import numpy as np
import pytest
from cells_support import load_components

import islands
from islands._native.core.evaluator import Evaluator
from islands._native.core.search_loop import SearchLoop
from islands.genomes.cells import CellsKind
from islands.genomes.cells.layout import MAX_ANCESTORS, Gene, Instruction, Opcode
from islands.genomes.cells.settings import OPERATORS

PARENT = """
gene
  requires m0 >= 5
  inhibited m1 >= 900
  do if north is empty; colour 2
  produces m1 300
gene
  do divide east west; r0 += 3
"""


def select_operator(operator, **settings):
    """Return a [genome] section in which only one operator has a probability."""
    return dict.fromkeys(set(OPERATORS) - {"crossover"}, 0) | {operator: 1, **settings}


def iter_children(kind, create_donor=lambda genes: None, count=40):
    """Yield a parent's genes, its child's genes, and the donor."""
    for seed in range(count):
        search_loop = SearchLoop(kind.native, Evaluator(), seed, 0, 1)
        search_loop.reinitialize_slot(0, kind.parse_genome(PARENT))
        before = kind.unpack(search_loop.population.get_genome_bytes(0)).genes
        if donor := create_donor(before):
            search_loop.receive_donor(donor.to_bytes())
        search_loop.vary_in_place(0)
        yield before, kind.unpack(search_loop.population.get_genome_bytes(0)).genes, donor


def create_unrelated_gene(_):
    return Gene(77, code=(Instruction(Opcode.DIE),))


def vary_evaluated_genome(components, text, seed):
    problem, kind = components.problem, components.kind
    search_loop = SearchLoop(kind.native, problem.create_evaluator(), seed, seed, 1)
    search_loop.reinitialize_slot(0, kind.parse_genome(text))
    search_loop.advance(1, 1)
    search_loop.vary_in_place(0)
    return search_loop.population.get_genome_bytes(0)


@pytest.mark.parametrize(
    ("operator", "fields"),
    [
        ("code_mutation", {"code"}),
        ("code_deletion", {"code"}),
        ("code_insertion", {"code"}),
        ("production_mutation", {"message", "amount"}),
        ("requirement_mutation", {"conditions"}),
        ("inhibitor_mutation", {"conditions"}),
        ("symmetry_mutation", {"symmetry"}),
    ],
)
def test_mutation_changes_one_field_and_records_parent(operator, fields):
    kind = CellsKind(select_operator(operator))
    for before, after, _ in iter_children(kind, create_unrelated_gene):
        ((old, new),) = [pair for pair in zip(before, after, strict=True) if pair[0] != pair[1]]
        changed = {name for name in Gene._fields if getattr(old, name) != getattr(new, name)}
        assert {"id", "ancestors"} < changed <= {"id", "ancestors"} | fields
        assert new.ancestors == (old.id,)


def test_genes_are_inserted_deleted_and_moved_unchanged():
    kind = CellsKind(select_operator("gene_insertion"))
    for before, after, donor in iter_children(kind, create_unrelated_gene):
        assert after == (*before, donor)
    for before, after, _ in iter_children(CellsKind(select_operator("gene_deletion"))):
        assert after in (before[:1], before[1:])
    for before, after, _ in iter_children(CellsKind(select_operator("gene_transposition"))):
        assert after == before[::-1]


@pytest.mark.parametrize(
    ("first", "second", "distance"),
    [
        ((1,), (1,), 0),
        ((2, 1), (1,), 1),
        ((2, 1), (3, 1), 2),
        ((5, 4, 2, 1), (6, 2, 1), 3),
        ((2, 1), (4, 3), None),
        ((1,), (2,), None),
    ],
)
def test_genealogical_distance_counts_ids_after_last_common_one(first, second, distance):
    genes = [Gene(ids[0], ids[1:]).to_bytes() for ids in (first, second)]
    measure = CellsKind({}).native.measure_genealogical_distance
    assert measure(*genes) == measure(*genes[::-1]) == distance


@pytest.mark.parametrize(
    ("operator", "limit"), [("gene_conjugation", "homology"), ("code_conjugation", "species")]
)
def test_conjugation_replaces_only_within_genealogical_limit(operator, limit):
    def create_grandchild(genes):
        return create_unrelated_gene(genes)._replace(ancestors=(76, genes[1].id))

    def find_replaced_indices(distance):
        kind, indices = CellsKind(select_operator(operator, **{limit: distance})), set()
        for before, after, donor in iter_children(kind, create_grandchild):
            for index, (old, new) in enumerate(zip(before, after, strict=False)):
                if len(before) == len(after) and old != new:
                    assert donor.code[0] in new.code
                    assert (new == donor) == (operator == "gene_conjugation")
                    indices.add(index)
        return indices

    assert [find_replaced_indices(distance) for distance in (1, 2, "any")] == [set(), {1}, {0, 1}]


def test_gene_records_bounded_number_of_ancestors():
    kind = CellsKind(select_operator("code_mutation", initial_genes=1))
    search_loop = SearchLoop(kind.native, Evaluator(), 1, 0, 1)
    ids = []
    for _ in range(50):
        search_loop.vary_in_place(0)
        (gene,) = kind.unpack(search_loop.population.get_genome_bytes(0)).genes
        ids.insert(0, gene.id)
    assert (gene.id, *gene.ancestors) == tuple(ids[: 1 + MAX_ANCESTORS])


def test_covering_changes_few_cells_more_often_than_random_genes():
    text = (
        "gene\ndo r0 += 1; unless r0 >= 6; divide north east south west\n"
        "gene\ndo if west is empty\nproduces m0 3000\ngene\ndo if north is empty\nproduces m1 3000"
    )

    def compute_local_change_rate(operator):
        genome = select_operator(operator, frontier=False, neighbourhood_code=0)
        components = load_components("french-flag", genome=genome)
        render = components.problem.render_genome
        parent = render(components.kind.parse_genome(text)).sites
        children = [
            render(vary_evaluated_genome(components, text, seed)).sites for seed in range(60)
        ]
        return np.mean([0 < (child != parent).sum() <= 20 for child in children])

    assert compute_local_change_rate("gene_covering") > 0.4
    assert compute_local_change_rate("gene_creation") < 0.2


def test_error_covering_mostly_improves_score():
    components = load_components("fill", genome=select_operator("error_covering"))
    problem, kind = components.problem, components.kind
    text = "gene\ndo colour input"
    evaluate = problem.create_evaluator().evaluate
    parent_score = evaluate(kind.native, kind.parse_genome(text)).score
    children = [vary_evaluated_genome(components, text, seed) for seed in range(30)]
    assert np.mean([evaluate(kind.native, child).score > parent_score for child in children]) > 0.5


def test_archive_records_trait_frequencies():
    genome = {"order": ["fixed", "random"], "range_mutation": 0.2, "retention_mutation": 0.2}
    options = {"search": {"scheme": "ooops", "population": 40}, "seed": 1, "evaluations": 400}
    with islands.run("swiss", genome=genome, stop={"when_solved": False}, **options) as run:
        traits = run.traits
    totals = traits.groupby(["evaluations", "trait"])["share"].sum().tolist()
    assert totals == pytest.approx([1] * len(totals))
    values = traits.groupby("trait")["value"].agg(set)
    assert values["order"] == {"fixed", "random"}
    assert len(values["m0 range"]) > 1
    assert len(values["m0 retention"]) > 1


@pytest.mark.parametrize(
    ("name", "genome"),
    [
        ("french-flag", {}),
        ("french-flag", {"morphogens": False}),
        ("self-repair", {"morphogens": False}),
        ("maze", {}),
        ("density", {}),
    ],
)
def test_guide_caches_do_not_affect_search(name, genome):
    """A resumed island has a new evaluator, and must continue exactly as the old one would."""

    def create_search_loop():
        components = load_components(name, genome=genome)
        return components.scheme.create_search_loop(components.problem.create_evaluator(), 1, 0)

    continuous = create_search_loop()
    for _ in range(12 if name in ("french-flag", "self-repair") else 2):
        continuous.advance(60, 10**6)
        resumed = create_search_loop()
        resumed.restore_state(continuous.save_state())
        for search_loop in (continuous, resumed):
            search_loop.advance(40, 10**6)
        assert resumed.save_state() == continuous.save_state()


def test_sum_covering_writes_only_own_registers():
    components = load_components("multiplexer", genome=select_operator("sum_covering"))
    kind, text = components.kind, "gene\ndo if m0 >= 5; unless m0 >= 900; colour 2"
    for seed in range(30):
        child_text = kind.format_genome(vary_evaluated_genome(components, text, seed))
        assert kind.format_genome(kind.parse_genome(child_text)) == child_text
