"""The public Python API. Under mpirun, every rank must make the same calls."""

import contextlib
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from islands import signals
from islands.config.arguments import (
    build_type_error,
    convert_boolean,
    convert_integer,
    convert_mapping,
    convert_path,
)
from islands.config.durations import parse_duration
from islands.config.experiment import Experiment, flatten_sections
from islands.config.values import convert_value
from islands.errors import InputError, IslandsError, translate_errors
from islands.runtime.coordinator import Coordinator, run_collective
from islands.runtime.request import RunRequest
from islands.runtime.transport import build_mismatch_error, compare_ranks
from islands.user_code.importer import IMPORTER
from islands.user_code.loader import UserFunction

if TYPE_CHECKING:
    from islands.analysis.run import Run
    from islands.log_replay.runner import ReplayResult

__all__ = ["InputError", "IslandsError", "open", "replay", "resume", "run"]


def run(
    experiment: str | Path | Mapping[str, Any] | Callable[..., Any] = "french-flag",
    *,
    problem: Mapping[str, Any] | None = None,
    genome: Mapping[str, Any] | None = None,
    search: Mapping[str, Any] | None = None,
    stop: Mapping[str, Any] | None = None,
    out: str | Path | None = None,
    seed: int | None = None,
    evaluations: int | None = None,
    time: str | float | None = None,
    islands: int | None = None,
    reproducible: bool = False,
    resume: bool = False,
    rescore: bool = False,
    settings: Mapping[str, Any] | None = None,
) -> "Run":
    """Run an experiment.

    A Python function is accepted wherever a setting takes "file.py:function".

    Args:
        experiment: A built-in name, the path of a TOML file, a dict of its sections, or a fitness
            function.
        problem: Overrides for the keys of `[problem]`.
        genome: Overrides for the keys of `[genome]`.
        search: Overrides for the keys of `[search]`.
        stop: Overrides for the keys of `[stop]`.
        out: The run directory. By default, a new one under runs/.
        seed: By default, one is drawn and recorded.
        evaluations: The evaluation limit over all islands, counted from the start of the run.
        time: The wall-clock limit of this call, in seconds or as text such as "30m".
        islands: The island count. By default, one per rank.
        reproducible: Give one result for a seed and an island count, on any number of ranks.
        resume: Resume the run in `out` if there is one.
        rescore: When resuming, accept a changed experiment and score the genomes again.
        settings: Overrides by dotted key, such as {"archive.checkpoint": "5m"}.

    Returns:
        The run, opened for reading.

    Raises:
        InputError: An argument, a setting or an input file is invalid.
        IslandsError: The run failed. It can be resumed from its last checkpoint.
    """
    sections = {"problem": problem, "genome": genome, "search": search, "stop": stop}
    has_directory = not (out is None or (isinstance(out, str) and not out))
    request = RunRequest(
        experiment=_convert_experiment(experiment),
        settings=flatten_sections(sections) | _convert_settings(settings, evaluations),
        run_directory=convert_path(out, "out") if has_directory else None,
        seed=convert_integer(seed, "seed"),
        island_count=convert_integer(islands, "islands"),
        time_limit_seconds=None if time is None else parse_duration(time, "time"),
        reproducible=convert_boolean(reproducible, "reproducible"),
        resume_if_exists=convert_boolean(resume, "resume"),
        rescore=convert_boolean(rescore, "rescore"),
    )
    return _execute_request(request)


def resume(
    run: str | Path,
    *,
    evaluations: int | None = None,
    time: str | float | None = None,
    islands: int | None = None,
    settings: Mapping[str, Any] | None = None,
    rescore: bool = False,
    as_stored: bool = False,
    trust_code: bool = False,
) -> "Run":
    """Resume a run from its last checkpoint.

    Args:
        run: The run directory.
        evaluations: A new evaluation limit, counted from the start of the run.
        time: The wall-clock limit of this call, in seconds or as text such as "30m".
        islands: A new island count.
        settings: Overrides by dotted key, such as {"stop.when_solved": False}.
        rescore: Accept a changed experiment, and score the genomes again.
        as_stored: Use the archive's input files instead of those on disk.
        trust_code: Allow Python source from the archive to run.

    Returns:
        The run, opened for reading.

    Raises:
        InputError: An argument is invalid, another job is writing the run, or the experiment has
            changed and neither `rescore` nor `as_stored` is set.
        IslandsError: The run failed. It can be resumed from its last checkpoint.
    """
    request = RunRequest(
        settings=_convert_settings(settings, evaluations),
        run_directory=convert_path(run, "run"),
        island_count=convert_integer(islands, "islands"),
        time_limit_seconds=None if time is None else parse_duration(time, "time"),
        rescore=convert_boolean(rescore, "rescore"),
        as_stored=convert_boolean(as_stored, "as_stored"),
        trust_code=convert_boolean(trust_code, "trust_code"),
    )
    return _execute_request(request)


def replay(
    run: str | Path, *, first: int = 0, until: int | None = None, trust_code: bool = False
) -> "ReplayResult":
    """Recompute a run from its log, and compare every row with the stored one.

    Args:
        run: The run directory, or its archive.h5.
        first: The number of the checkpoint to start from.
        until: Stop each island as it begins this epoch. By default, replay to the end.
        trust_code: Allow Python source from the archive to run.

    Returns:
        An object with `verified`, `digest`, `evaluations` and `difference`. A mismatch is reported
        there, and does not raise.

    Raises:
        InputError: The run is unreadable, or cannot be replayed by this release.
    """
    from islands.log_replay.runner import ReplayResult

    path, trust_code = convert_path(run, "run"), convert_boolean(trust_code, "trust_code")
    first, until = convert_integer(first, "first") or 0, convert_integer(until, "until")

    def run_root(coordinator: Coordinator) -> str:
        from islands.archive.reader import Archive
        from islands.log_replay.runner import Replay
        from islands.runtime.distributed_replay import DistributedExecutor

        with Archive(path) as archive:
            result = Replay(archive, first, until, trust_code).run(DistributedExecutor(coordinator))
        return msgspec.json.encode(result).decode()

    encoded_result = _run_on_all_ranks(run_root, {"run": path, "first": first, "until": until})
    return msgspec.json.decode(encoded_result, type=ReplayResult)


def open(run: str | Path, *, fresh: bool = False, trust_code: bool = False) -> "Run":
    """Open a run for reading, whether it is live or has ended.

    Args:
        run: The run directory, or its archive.h5.
        fresh: Request a checkpoint from a live run first.
        trust_code: Allow Python source from the archive to run.

    Returns:
        The run, which is also a context manager.

    Raises:
        InputError: There is no readable run at `run`.
    """
    from islands.analysis.run import Run

    with translate_errors():
        return Run(
            convert_path(run, "run"),
            convert_boolean(trust_code, "trust_code"),
            convert_boolean(fresh, "fresh"),
        )


def _convert_experiment(experiment: object) -> str | Path | Mapping[str, Any] | Experiment:
    if callable(experiment):
        return {"problem": {"name": "python", "function": experiment}}
    if isinstance(experiment, str | bytes | os.PathLike):
        path = convert_path(experiment, "experiment")
        # Unlike a Path, a str keeps the leading "./" that distinguishes a file from a built-in.
        return str.__str__(experiment) if isinstance(experiment, str) else path
    if isinstance(experiment, Mapping | Experiment):
        return experiment
    raise build_type_error("experiment", experiment, "a name, a path, a dict or a function")


def _convert_settings(settings: object, evaluations: int | None) -> dict[str, Any]:
    limit = {} if evaluations is None else {"stop.evaluations": evaluations}
    return convert_mapping(settings, "settings") | limit


def _execute_request(request: RunRequest) -> "Run":
    if UserFunction.is_loading:
        raise InputError(
            "this file is being loaded for its function, and must not start a run of its own. "
            'Put the call under `if __name__ == "__main__":`.'
        )

    def run_root(coordinator: Coordinator) -> str:
        from islands.runtime.execution import execute_run

        job = execute_run(request, coordinator).job
        job.require_progress()
        return str(job.plan.run_directory)

    # Ranks may derive the time limit from their own clocks, so it is not compared.
    arguments = vars(request) | {"settings": None, "time_limit_seconds": None, **request.settings}
    initial_directory = Path.cwd()
    run_directory = _run_on_all_ranks(run_root, arguments)
    # The user's code may have changed the working directory.
    result = open(
        run_directory if Path.cwd() == initial_directory else initial_directory / run_directory
    )
    if result.metadata.phases[-1].plugins:
        from islands.loading.stored import load_components

        # This call has just loaded the same plug-ins, so they are already trusted.
        result.components = load_components(result.archive, trust_code=True)
    return result


def _run_on_all_ranks(run_root: Callable[[Coordinator], str], arguments: Mapping[str, Any]) -> str:
    """Check that every rank has the same `arguments`, and then call `run_collective`."""
    try:
        with translate_errors(), signals.catch_signals():
            _, are_equal = compare_ranks(_describe_arguments(arguments))
            if not are_equal:
                raise build_mismatch_error("arguments, such as `seed` or `out`")
            return run_collective(run_root)
    finally:
        IMPORTER.uninstall()


def _describe_arguments(arguments: Mapping[str, Any]) -> str:
    """Return canonical text. It omits functions, whose repr differs between processes."""
    values = {}
    for name, value in arguments.items():
        with contextlib.suppress(InputError):
            if name == "experiment" and isinstance(value, Mapping):
                values[name] = _describe_arguments(flatten_sections(value))
            else:
                values[name] = convert_value(value, name)
    return repr(sorted(values.items()))
