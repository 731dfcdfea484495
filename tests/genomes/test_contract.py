"""The contract suite, applied to every built-in genome kind."""

import functools

import pytest

from islands.genomes import KINDS, create_kind
from islands.testing.kinds import KIND_CHECKS
from islands.testing.support import advance_generation, create_drifting_loop, list_genomes

# Each kind is tested with its defaults, and with these settings: other layouts and tight limits.
EXTRA_SETTINGS = {
    "bits": [
        {"length": 1},
        {"length": 130, "inversion": 0.5, "crossover": "uniform", "gene_rates": True},
        {"length": 3, "bounds": [-5, 5], "precision": 37, "gene_rates": True},
        {"bounds": [[0, 1e-3], [-1e300, 1e300]], "encoding": "float", "mutation": 0.2},
        {"length": 3, "bounds": [-0.1, 0.3], "encoding": "float", "precision": 32},
    ],
    "cells": [{"initial_genes": 2, "max_genes": 3, "messages": 1, "registers": 0}],
    "tree": [{"max_nodes": 9, "max_depth": 3, "initial_depth": [1, 3]}],
    "push": [{"max_size": 8, "initial_size": 8}, {"variation": "collision", "max_size": 60}],
    "critter": [{"programs": 2, "initial_lengths": [1, 3], "max_length": 4}],
}
SECTIONS = {
    f"{name}-{index}": {"kind": name, **settings}
    for name in KINDS.list_builtin_names()
    for index, settings in enumerate([{}, *EXTRA_SETTINGS.get(name, [])])
}


@functools.cache
def get_kind(section_id):
    return create_kind(SECTIONS[section_id])


def test_every_builtin_kind_has_extra_settings():
    assert set(KINDS.list_builtin_names()) == set(EXTRA_SETTINGS)


@pytest.mark.parametrize("check", KIND_CHECKS, ids=lambda check: check.__name__)
@pytest.mark.parametrize("section_id", SECTIONS)
def test_kind_passes_check(section_id, check):
    check(get_kind(section_id))


@pytest.mark.parametrize("section_id", SECTIONS)
def test_crossover_produces_new_genomes(section_id):
    """The contract makes crossover optional, but every built-in kind has it."""
    search_loop = create_drifting_loop(get_kind(section_id), crossover=1, mutation=0)
    parents = set(list_genomes(search_loop))
    children = {child for _ in range(3) for child in advance_generation(search_loop)}
    # One bit has only two values.
    assert children - parents or len(parents) == 2
    assert search_loop.take_operator_counts()
