"""Evaluates genomes with a user's Python fitness function.

`fitness_function` defines how the function is called and what its results mean. Two evaluators use
it, and the search loop drives both alike: it submits a range of individuals with `score_batch`,
which returns how many of them have a result, and it polls by calling that again after `wait`.

- `InProcessEvaluator`, in native/function_evaluators.pyx, calls the function directly, so all
  results are ready at once.
- `SubprocessEvaluator` forwards the range to the rank's worker process (`worker`), in which
  `server` runs an `InProcessEvaluator`. Requests and replies (`protocol`) go through a socket, and
  results through shared memory.

`consistency` evaluates genomes again outside the search, to detect noise and changed inputs.
"""
