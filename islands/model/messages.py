"""The messages that islands and the Ooopse exchange once per epoch.

Checkpoints store the messages that are in flight, and digests cover their encoding, so tags and
field order are part of the archive format.
"""

import enum

from msgspec import Struct, field

from islands.individual import Individual

# The address of the Ooopse. The address of an island is its number, from 0.
OOOPSE = -1

# Identifies a message among those that wait for one target: (sender, report number or 0).
MessageKey = tuple[int, int]
# The key of a `ReportReply`. An island has at most one outstanding.
REPLY_KEY: MessageKey = (OOOPSE, 0)

# By gene id: [carrier count, total score of the carriers, best score of a carrier, recent gain].
# A genome kind without genes counts each reported genome as one gene.
Census = dict[int, list[float]]


class PayloadType(enum.IntEnum):
    """What an island received. Stored in the column `cargo` of the table `migrations`."""

    GENE = 0
    GENOME = 1
    MIGRANT = 2
    PARENT = 3


class MessageStruct(Struct, forbid_unknown_fields=True, frozen=True, array_like=True):
    """The base class of messages and their parts, which are immutable and encoded by position."""


class ReportedIndividual(MessageStruct, frozen=True):
    """An individual that its island submits to the global ranking, and offers as a parent."""

    island: int
    slot: int
    individual: Individual = field(name="member")


class Report(MessageStruct, frozen=True, tag=0):
    """An island's message to the Ooopse.

    Attributes:
        island: The sender.
        number: The sender's count of reports, including this one.
        evaluations: The sender's evaluation count.
        requested_limit: The evaluation count up to which the sender asks to run.
        is_running: Whether the sender has begun another epoch, so that another report will follow.
        mean_score: The mean score of the sender's population.
        individuals: The individuals that the scheme selected for reporting.
        census: The genes of `individuals`.
        best_individual: The sender's best individual, if it has improved or is a solution.
        best_found_at: The sender's evaluation count when it found its best individual.
        evaluation_offset: The evaluation count of the oldest island when the sender was created.
    """

    island: int
    number: int
    evaluations: int
    requested_limit: int = field(name="wants")
    is_running: bool = field(name="busy")
    mean_score: float = field(name="mean")
    individuals: list[ReportedIndividual] = field(name="entrants")
    census: Census
    best_individual: Individual | None = field(name="champion")
    best_found_at: int = field(name="champion_at")
    evaluation_offset: int = field(default=0, name="head_start")

    @property
    def total_evaluations(self) -> int:
        """The sender's evaluation count, as if it had existed since the start of the run."""
        return self.evaluation_offset + self.evaluations

    @property
    def target(self) -> int:
        return OOOPSE

    @property
    def key(self) -> MessageKey:
        return self.island, 0


class SelectionResult(MessageStruct, frozen=True):
    """The Ooopse's decision on an island's reported individuals. Slots not listed are unchanged.

    Attributes:
        replacements: Pairs of a slot and the parent to copy into it. None means a random genome.
        varied_slots: The slots whose individuals are to be varied in place.
    """

    replacements: list[tuple[int, ReportedIndividual | None]] = field(
        default_factory=list, name="deaths"
    )
    varied_slots: list[int] = field(default_factory=list, name="varied")


class MigrationRequest(MessageStruct, frozen=True):
    """Tells an island to send part of its last report to the island `target`.

    Attributes:
        donor_ids: Keys of the report's census.
        migrant_indices: Indices into the report's individuals.
    """

    target: int
    donor_ids: list[int] = field(name="donors")
    migrant_indices: list[int] = field(name="migrants")


class ReportReply(MessageStruct, frozen=True, tag=1):
    """The Ooopse's reply to a report. Its size does not depend on the number of islands.

    Attributes:
        target: The island that reported.
        evaluation_limit: The island's lease: the evaluation count up to which it may run.
        selection: The replacements to make in its population.
        migration_requests: What it must send to other islands.
        expected_migrations: The keys of messages that were requested for it in earlier rounds.
    """

    target: int
    evaluation_limit: int = field(name="allowance")
    selection: SelectionResult = field(name="verdict")
    migration_requests: list[MigrationRequest] = field(name="shipments")
    expected_migrations: list[MessageKey] = field(name="expected")

    @property
    def key(self) -> MessageKey:
        return REPLY_KEY


class MigrationMessage(MessageStruct, frozen=True, tag=2):
    """Genetic material that one island sends directly to another.

    Attributes:
        source: The sender.
        report_number: The sender's report that offered the contents.
        target: The receiver.
        donors: Pairs of an id and a gene, or a whole genome if the genome kind has no genes.
        migrants: Individuals to insert into the receiver's population.
    """

    source: int
    report_number: int = field(name="report")
    target: int
    donors: list[tuple[int, bytes]]
    migrants: list[Individual]

    @property
    def key(self) -> MessageKey:
        return self.source, self.report_number


# These are subclasses because a struct that is encoded by position cannot omit a field.
class SchemeReport(Report, frozen=True, tag=3):
    """A report with data for the scheme's `OoopseExtension`."""

    payload: bytes = b""


class SchemeReply(ReportReply, frozen=True, tag=4):
    """A reply with data from the scheme's `OoopseExtension`."""

    payload: bytes = b""


Message = Report | ReportReply | MigrationMessage | SchemeReport | SchemeReply
