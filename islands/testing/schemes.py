"""The contract checks of a scheme."""

import contextlib
from collections.abc import Iterator

import msgspec

from islands._native.core.random import Random
from islands._native.core.search_loop import SearchLoop
from islands.individual import SearchState
from islands.loading.components import ExperimentComponents
from islands.testing.support import require_condition

EPOCH_COUNT = 8
# Epochs of this many evaluations end inside a batch, unless its size divides that number.
MIN_EPOCH_LENGTH = 37
WAIT_SECONDS = 0.01


def check_determinism(components: ExperimentComponents) -> None:
    """The seed alone determines the search."""
    first, repeated, other = (_run_search(components, seed=seed) for seed in (1, 1, 2))
    require_condition(
        first == repeated,
        "the same seed gave different states: the scheme has another source of randomness, or "
        "keeps state in the scheme object",
    )
    require_condition(first != other, "different seeds gave the same state")


def check_slicing(components: ExperimentComponents) -> None:
    """The search does not depend on how its evaluations are divided among calls."""
    require_condition(
        _run_search(components, slice_size=3) == _run_search(components),
        "the state depends on how the evaluations are sliced",
    )


def check_restoration(components: ExperimentComponents) -> None:
    """A search that is restored from a checkpoint continues like the original."""
    require_condition(
        _run_search(components, restores_state=True) == _run_search(components),
        "the search differs after its state is saved and restored: some state is not saved, or "
        "changes its type or its order",
    )


def _run_search(
    components: ExperimentComponents,
    seed: int = 1,
    slice_size: int | None = None,
    restores_state: bool = False,
) -> list[object]:
    """Run one island and its exchange with the Ooopse, and return all states and table rows."""
    scheme, random = components.scheme, Random(seed)
    trace: list[object] = []
    extension = scheme.create_ooopse_extension(None)
    with contextlib.ExitStack() as stack:

        def create_search_loop() -> SearchLoop:
            evaluator = components.problem.create_evaluator()
            stack.callback(evaluator.close)
            search_loop = scheme.create_search_loop(evaluator, seed, 0)
            search_loop.variation_operator = scheme.create_variation_operator()
            return search_loop

        search_loop = create_search_loop()
        for limit in _iter_epoch_ends(search_loop, scheme.batch_size):
            while search_loop.evaluation_count < limit:
                if not search_loop.advance(slice_size or limit, limit):
                    search_loop.evaluator.wait(WAIT_SECONDS)
            payload = scheme.create_report_payload(search_loop)
            if extension and payload is not None:
                reply = extension.answer_report(0, limit, payload, random)
                scheme.apply_reply_payload(search_loop, reply)
                trace += [extension.take_rows(), extension.save_state()]
            state = msgspec.msgpack.encode(search_loop.save_state())
            trace.append(state)
            if restores_state:
                search_loop = create_search_loop()
                search_loop.restore_state(msgspec.msgpack.decode(state, type=SearchState))
                extension = extension and scheme.create_ooopse_extension(extension.save_state())
    return trace


def _iter_epoch_ends(search_loop: SearchLoop, batch_size: int) -> Iterator[int]:
    if type(search_loop) is SearchLoop:
        # The base class creates no offspring, so it can evaluate only its initial population.
        yield from (batch_size // 2, batch_size)
        return
    epoch_length = max(MIN_EPOCH_LENGTH, batch_size // 2 + 1)
    yield from range(epoch_length, (EPOCH_COUNT + 1) * epoch_length, epoch_length)


SCHEME_CHECKS = (check_determinism, check_slicing, check_restoration)
