"""The entry point of a fitness worker process.

The worker builds its own problem and scheme from the experiment. Both are layers above
`islands.evaluation`, so this module passes their construction to the server as a callback.
"""

import gc

from islands.config.experiment import Experiment
from islands.evaluation.server import WorkerComponents, serve_requests
from islands.problems import create_problem
from islands.problems.python import CallableProblem
from islands.schemes import create_scheme
from islands.user_code.references import parse_reference


def main() -> None:
    # The rank waits for this process to exit, which is faster without collecting the libraries.
    gc.freeze()
    serve_requests(load_worker_components)


def load_worker_components(experiment: Experiment) -> WorkerComponents:
    """Return the experiment's fitness functions, and a replica factory if the search allows one.

    A replica repeats all selection and variation, and the user's own code must not run twice for
    one child. So the scheme, its operators and the genome kind must all be built in.
    """
    problem = create_problem(experiment)
    assert isinstance(problem, CallableProblem)
    without_replica = WorkerComponents(problem.fitness_functions, create_replica=None)
    search_settings = experiment.get_section("search")
    # Culling runs between epochs, outside the search loop.
    has_user_operators = any(
        parse_reference(value) for key, value in search_settings.items() if key != "culling"
    )
    if has_user_operators or not _is_built_in(problem.kind):
        return without_replica
    scheme = create_scheme(problem)
    if not _is_built_in(scheme):
        return without_replica
    # The seed and the island number are overwritten by the state that the rank sends.
    return WorkerComponents(
        problem.fitness_functions, lambda evaluator: scheme.create_search_loop(evaluator, 0, 0)
    )


def _is_built_in(component: object) -> bool:
    return type(component).__module__.startswith("islands.")
