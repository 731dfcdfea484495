"""Creation, mutation and crossover of tree genomes."""

import math
import statistics
from collections import Counter

import pytest
from tree_oracle import Oracle
from tree_support import (
    ALL_PARTS,
    ARCHITECTURE_SETTINGS,
    NUMERIC_SETTINGS,
    create_diverse_genomes,
    create_genomes,
    create_single_operator_kind,
    mutate_genomes,
    run_generations,
)

from islands._native.tree.nodes import Op, StoreShape
from islands.genomes.tree import Tree
from islands.genomes.tree.nodes import decode_genome, list_definition_types
from islands.genomes.tree.settings import ALTERED_PARTS, OPERATORS

LOOSE_LIMITS = (
    NUMERIC_SETTINGS
    | ARCHITECTURE_SETTINGS
    | {"evolve": ALL_PARTS, "max_nodes": 150, "max_steps": 10**6}
)
TIGHT_LIMITS = LOOSE_LIMITS | {"max_nodes": 45, "max_depth": 3, "max_arguments": 3}
BINARY_SETTINGS = {"functions": ["+", "*"], "inputs": list("abcd"), "constants": []}
CASES = [((0.5, -2.0), [3, -1, 4]), ((-1.0, 1.5), []), ((2.0, 2.0), [0.5])]


@pytest.fixture(scope="module", params=[LOOSE_LIMITS, TIGHT_LIMITS], ids=["loose", "tight"])
def settings_and_genomes(request):
    return request.param, create_diverse_genomes(Tree(request.param), 60)


@pytest.fixture(scope="module")
def parents():
    return create_diverse_genomes(Tree(LOOSE_LIMITS), 150, seed=2)


def list_sizes(genomes):
    return [decode_genome(genome).size - 1 for genome in genomes]


@pytest.mark.parametrize("operator", OPERATORS)
def test_operator_produces_valid_offspring(settings_and_genomes, operator):
    """The parser checks scopes, arities and limits independently, and encoding checks sizes."""
    settings, genomes = settings_and_genomes
    kind = create_single_operator_kind(operator, settings)
    children = (
        run_generations(kind, genomes) if "crossover" in operator else mutate_genomes(kind, genomes)
    )
    changed = set(children) - set(genomes)
    assert len(changed) >= 3
    for child in changed:
        assert kind.parse_genome(kind.format_genome(child)) == child


def test_programs_stay_valid_under_all_operators(settings_and_genomes):
    settings, genomes = settings_and_genomes
    kind = Tree(settings | dict.fromkeys(OPERATORS, 1))
    for genome in run_generations(kind, genomes, 100, crossover_probability=0.3):
        assert kind.parse_genome(kind.format_genome(genome)) == genome


@pytest.mark.parametrize(
    "operator", ["subroutine_duplication", "argument_duplication", "subroutine_creation"]
)
def test_duplication_and_creation_preserve_results(parents, operator):
    kind = create_single_operator_kind(operator, LOOSE_LIMITS)
    pairs = [
        pair
        for pair in zip(parents, mutate_genomes(kind, parents), strict=True)
        if len({*pair}) > 1
    ]
    assert len(pairs) > 80
    for pair in pairs:
        before, after = map(kind.create_phenotype, pair)
        for inputs, sequence in CASES:
            # The stores persist, so that a difference in them affects a later case.
            old, new = (
                program(*inputs, sequence=sequence, remember=True) for program in (before, after)
            )
            assert old == new or (math.isnan(old) and math.isnan(new)), f"{before}\n\n{after}"


def test_duplication_and_creation_preserve_side_effects(tmp_path):
    (tmp_path / "log.py").write_text("def note(log, x):\n    log.append(x)\n    return len(log)")
    settings = NUMERIC_SETTINGS | {
        "actions": ["log.py:note"],
        "subroutines": [2],
        "initial_depth": [3, 4],
    }
    for operator in "subroutine_creation", "argument_duplication":
        kind = create_single_operator_kind(operator, settings)
        genomes = create_genomes(kind, 200)
        checked_count = 0
        for pair in zip(genomes, mutate_genomes(kind, genomes), strict=True):
            logs = [], []
            for genome, log in zip(pair, logs, strict=True):
                kind.create_phenotype(genome)(0.5, -2, world=log)
            assert logs[0] == logs[1]
            checked_count += pair[0] != pair[1] and len(logs[0]) > 1
        assert checked_count > 10


def test_subroutine_creation_extracts_from_any_branch():
    kind = create_single_operator_kind("subroutine_creation", BINARY_SETTINGS)
    parent = kind.parse_genome("(defun adf0 (arg0) (* arg0 (+ arg0 b))) (+ (adf0 a) (* c d))")
    callers = set()
    for child in mutate_genomes(kind, [parent] * 40):
        oracle = Oracle(kind.format_genome(child), kind.settings)
        callers.add("adf0" if "adf1" in str(oracle.definitions["adf0"]) else "result")
        assert oracle(2, 3, 5, 7) == 45
    assert callers == {"adf0", "result"}


@pytest.mark.parametrize("operator", ALTERED_PARTS)
def test_alteration_changes_definition_count_by_one(parents, operator):
    def count_parts(genome):
        branches = [
            branch for branch in decode_genome(genome).children[1:] if branch.op != Op.STORE
        ]
        counts = Counter(op.name.lower() for op in list_definition_types(genome))
        if operator.startswith("argument"):
            counts["argument"] = sum(branch.signature.parameter_count for branch in branches)
        return counts

    part, _, change = operator.partition("_")
    children = mutate_genomes(create_single_operator_kind(operator, LOOSE_LIMITS), parents)
    assert len(set(children) - set(parents)) > 10
    for parent, child in zip(parents, children, strict=True):
        expected = count_parts(parent)
        expected[part] += (parent != child) * (-1 if change == "deletion" else 1)
        assert count_parts(child) == expected


def test_evolved_architectures_cover_all_shapes_within_limits():
    kind = Tree(NUMERIC_SETTINGS | {"evolve": ALL_PARTS, "max_definitions": 2, "max_arguments": 3})
    genomes = create_diverse_genomes(kind, 100, round_count=30)
    branches = [branch for genome in genomes for branch in decode_genome(genome).children[1:]]
    assert {branch.signature.store_shape for branch in branches if branch.op == Op.STORE} == set(
        StoreShape
    )
    assert (
        max(branch.signature.parameter_count for branch in branches if branch.op != Op.STORE) == 3
    )
    assert (
        max(max(Counter(list_definition_types(genome)).values(), default=0) for genome in genomes)
        == 2
    )


def test_ramped_half_and_half_depth_distribution():
    trees = [
        decode_genome(genome).children[0] for genome in create_genomes(Tree(BINARY_SETTINGS), 2000)
    ]
    full = Counter(tree.height for tree in trees if tree.size == 2**tree.height - 1)
    assert {tree.height for tree in trees} == {2, 3, 4, 5, 6}
    # The full method makes a tenth of the trees at each depth. A deep grown tree is rarely full.
    assert [full[depth] for depth in (4, 5, 6)] == pytest.approx([200] * 3, abs=45)


def test_subtree_crossover_selects_terminals_at_default_rate():
    kind = create_single_operator_kind("subtree_crossover", BINARY_SETTINGS)
    pair = [kind.parse_genome(f"({f} ({f} {x} {x}) ({f} {x} {x}))") for f, x in ("+a", "*b")]
    children = [kind.format_genome(child) for child in run_generations(kind, pair * 1000)]
    sibling_pairs = zip(children[::2], children[1::2], strict=True)
    # Keep the matings between different parents.
    hybrids = [siblings for siblings in sibling_pairs if {"a", "b"} <= set("".join(siblings))]
    for siblings in hybrids:
        assert ["".join(siblings).count(symbol) for symbol in "+*ab"] == [3, 3, 4, 4]
    terminal_swap_count = sum(
        text.count("b") == 1 and "*" not in text for siblings in hybrids for text in siblings
    )
    assert terminal_swap_count / len(hybrids) == pytest.approx(0.1, abs=0.04)


@pytest.mark.parametrize("operator", ["size_fair_crossover", "size_fair_mutation"])
def test_size_fair_operator_preserves_mean_size(operator):
    kind = create_single_operator_kind(operator, BINARY_SETTINGS)
    parent = max(create_genomes(kind, 50), key=len)
    children = (run_generations if "crossover" in operator else mutate_genomes)(
        kind, [parent] * 2000
    )
    assert len(set(list_sizes(children))) > 3
    assert statistics.mean(list_sizes(children)) == pytest.approx(63, abs=0.7)


def test_point_mutation_changes_one_node():
    kind = create_single_operator_kind("point_mutation", BINARY_SETTINGS)
    genomes = create_genomes(kind, 100)
    for pair in zip(genomes, mutate_genomes(kind, genomes), strict=True):
        old, new = (kind.format_genome(genome).split() for genome in pair)
        assert sum(a != b for a, b in zip(old, new, strict=True)) == 1


def test_semantic_crossover_makes_smaller_nonzero_changes():
    settings = {"functions": ["+", "-", "*"], "constants": [], "initial_depth": [5, 5]}
    points, changes = [-0.9, -0.3, 0.4, 0.8], {}
    for operator in "subtree_crossover", "semantic_crossover":
        kind = create_single_operator_kind(operator, settings)
        changes[operator] = [
            abs(kind.create_phenotype(child)(points) - kind.create_phenotype(parent)(points)).mean()
            for parent in sorted(create_genomes(kind, 60), key=len)[-20:]
            for child in run_generations(kind, [parent] * 30)
        ]
    plain, semantic = (
        [change for change in values if change > 1e-9] for values in changes.values()
    )
    assert len(semantic) > len(plain)
    assert statistics.median(semantic) < 0.8 * statistics.median(plain)
