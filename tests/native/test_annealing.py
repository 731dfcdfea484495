"""Lineage restarts in the annealing search loop, on OneMax."""

import numpy as np
import pytest

from islands._native.bits.problems import OneMaxEvaluator
from islands._native.schemes.annealing import AnnealingLoop
from islands.genomes.bits import Bits

LENGTH = 64
EVALUATION_COUNT = 5000


def create_loop(lineage_timeout, champion_restart_share):
    """Return a loop of one lineage at temperature 0, so only a restart can lower its score."""
    kind = Bits({"length": LENGTH}).native
    evaluator = OneMaxEvaluator(kind, False)
    return AnnealingLoop(kind, evaluator, 1, 0, 1, 0, 0, lineage_timeout, champion_restart_share)


def record_scores(search_loop):
    """Return the lineage's score after each evaluation."""
    scores = []
    while search_loop.advance(1, EVALUATION_COUNT):
        scores += search_loop.population.get_scores()
    return np.array(scores)


def test_lineage_without_timeout_never_restarts():
    scores = record_scores(create_loop(0, 0))
    assert (np.diff(scores) >= 0).all()
    assert scores[-1] == LENGTH


@pytest.mark.parametrize(("champion_restart_share", "low", "high"), [(0, 20, 44), (1, 50, 63)])
def test_stagnant_lineage_restarts_after_timeout(champion_restart_share, low, high):
    scores = record_scores(create_loop(300, champion_restart_share))
    restarts = np.flatnonzero(np.diff(scores) < 0) + 1
    assert len(restarts) >= 3
    for index in restarts:
        assert len(set(scores[index - 300 : index])) == 1
        assert low <= scores[index] <= high


def test_restored_loop_keeps_its_restart_schedule():
    original, restored = create_loop(300, 0.5), create_loop(300, 0.5)
    original.advance(700, EVALUATION_COUNT)
    restored.restore_state(original.save_state())
    assert record_scores(restored).tolist() == record_scores(original).tolist()
