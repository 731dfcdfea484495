"""Individuals and search loops as plain data: the form in which they leave the native code."""

from array import array

from msgspec import Struct, field

from islands.schema import StoredStruct

# The length of the two arrays that end the native `SearchCounters` struct.
MAX_OPERATOR_COUNT = 32


class Individual(Struct, forbid_unknown_fields=True, frozen=True, array_like=True, gc=False):
    """A genome and the result of its evaluation.

    Higher is better in both scores, whether the problem maximizes or minimizes. A failed or pending
    evaluation has the score -inf.

    Attributes:
        id: `serial * ISLAND_LIMIT + island`, where `island` is the island that created it.
        score: The fitness that selection uses, including any penalties.
        reported_score: The fitness that is shown to the user and decides the best individual.
        solved: Whether the individual solves the problem.
        genome: The genome, in the layout of its genome kind.
        record: The native per-individual struct, as raw bytes.
        errors: The error on each fitness case, as float64.
        trace: Data that the evaluation left for the variation operators.
    """

    id: int
    score: float
    reported_score: float
    solved: bool
    genome: bytes
    record: bytes
    errors: bytes
    trace: bytes


class SearchState(StoredStruct):
    """The saved state of one island's search loop.

    Attributes:
        counters: The native `SearchCounters` struct, as raw bytes, with the random generator.
        algorithm_state: The scheme's own state on this island.
        donors: The pool of donors received from other islands.
        population: The current population, by slot.
        offspring: The batch that is being evaluated.
        best_individual: The best individual that the island has evaluated.
    """

    counters: bytes
    algorithm_state: bytes = field(name="memory")
    donors: bytes
    population: list[Individual]
    offspring: list[Individual] = field(name="nursery")
    best_individual: Individual = field(name="champion")

    def get_operator_counts(self) -> list[tuple[int, int, int]]:
        """Return (operator, application count, improvement count) since they were last logged."""
        counts = array("q", self.counters)[-2 * MAX_OPERATOR_COUNT :]
        return [
            (operator, counts[operator], counts[MAX_OPERATOR_COUNT + operator])
            for operator in range(MAX_OPERATOR_COUNT)
            if counts[operator]
        ]
