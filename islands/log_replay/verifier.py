"""Replays one partition: a policy that follows the log, and an event buffer that checks it."""

from collections import defaultdict, deque
from typing import Any

import numpy as np
from msgspec import Struct

from islands.archive.tables import ISLAND_TABLES, OOOPSE_TABLES, TABLE_DTYPES
from islands.model.events import EventBuffer, PackedRows, TableDtypes
from islands.model.island import Island
from islands.model.messages import OOOPSE, REPLY_KEY, MessageKey, PayloadType
from islands.model.ooopse import Ooopse
from islands.model.policies import DeliveryPolicy, Inbox, find_report

Row = tuple[Any, ...]
# Every row ends with the columns `seconds` and `checkpoint`, which a replay does not recompute.
SECONDS_INDEX = -2


class PartitionLog(Struct):
    """One partition's part of the log between two consecutive checkpoints.

    Attributes:
        rows: The logged rows of its islands, and of the Ooopse if it has it.
        until_epoch: If set, each island stops when it has begun this epoch.
        logs_births: Whether to emit a row of `births` for each evaluation.
    """

    rows: PackedRows
    until_epoch: int | None
    logs_births: bool


class ReplayMismatch(Struct, order=True):
    """A difference between a replay and the log. The least is the likeliest cause of the others.

    Attributes:
        is_unreached: Whether the replay never reached a row, as opposed to computing another.
        seconds: The run time of the row.
        location: The island and epoch, or the Ooopse's report.
        description: What differs.
    """

    is_unreached: bool
    seconds: float
    location: str
    description: str


class ReplayVerifier(EventBuffer):
    """Compares each emitted row with the next logged one, and gives it the logged timestamp."""

    def __init__(self, log: PartitionLog, dtypes: TableDtypes) -> None:
        super().__init__(dtypes, lambda: self._seconds)
        self.log = log
        self._seconds = 0.0
        # The first mismatch of each address.
        self._mismatches: dict[int, ReplayMismatch] = {}
        self._pending_rows: dict[tuple[str, int], deque[Row]] = defaultdict(deque)
        for table, data in log.rows.items():
            for row in np.frombuffer(data, TABLE_DTYPES[table]).tolist():
                self._pending_rows[table, OOOPSE if table in OOOPSE_TABLES else row[0]].append(row)

    def add_row(self, table: str, *values: Any) -> None:
        if table in ISLAND_TABLES:
            self._verify_row(table, values[0], values)
        elif table in OOOPSE_TABLES:
            self._verify_row(table, OOOPSE, values)
        super().add_row(table, *values)

    def get_pending_rows(self, table: str, address: int) -> deque[Row]:
        """Return the logged rows of an island or the Ooopse that the replay has yet to emit."""
        return self._pending_rows[table, address]

    def has_diverged(self, address: int) -> bool:
        """Return whether an island or the Ooopse has emitted a row that differs from the log."""
        return address in self._mismatches

    def list_mismatches(self) -> list[ReplayMismatch]:
        """Return the rows that differed and those not reached. Call it when the replay is idle."""
        mismatches = list(self._mismatches.values())
        for (table, address), rows in self._pending_rows.items():
            # A blocked island is reported at its next epoch, and the Ooopse at its next report.
            step_table = "history" if address == OOOPSE else "epochs"
            is_next = table == step_table or not self._pending_rows.get((step_table, address))
            if rows and table != "marks" and is_next:
                location = self._format_location(address, rows[0])
                description = f"the replay never reaches a row that the log has in {table}"
                seconds = rows[0][SECONDS_INDEX]
                mismatches.append(ReplayMismatch(True, seconds, location, description))
        return mismatches

    def _verify_row(self, table: str, address: int, values: Row) -> None:
        if address in self._mismatches:
            return
        location = self._format_location(address, values)
        if rows := self._pending_rows[table, address]:
            logged_row = rows.popleft()
            self._seconds = logged_row[SECONDS_INDEX]
            description = _describe_difference(table, logged_row, values)
        else:
            description = f"the log lacks a row of {table}"
        if description:
            self._mismatches[address] = ReplayMismatch(False, self._seconds, location, description)

    def _format_location(self, address: int, row: Row) -> str:
        if address != OOOPSE:
            return f"island {address}, epoch {row[1]}"
        if history := self._pending_rows.get(("history", OOOPSE)):
            island, report_number, *_ = history[0]
            return f"the Ooopse, processing report {report_number} of island {island}"
        return "the Ooopse, after its last report"


def _describe_difference(table: str, logged_row: Row, values: Row) -> str:
    """Describe the first column that differs, or return "". NaN equals NaN."""
    dtype = TABLE_DTYPES[table]
    # The conversion rounds the values to the precision at which they were stored.
    replayed_row = np.array([(*values, 0, 0)], dtype).tolist()[0]
    columns = (dtype.names or ())[:SECONDS_INDEX]
    for column, logged, replayed in zip(columns, logged_row, replayed_row, strict=False):
        if logged != replayed and (logged == logged or replayed == replayed):
            return f"{table}.{column} is {logged} in the log, and {replayed} in the replay"
    return ""


class ReplayPolicy(DeliveryPolicy):
    """Consumes the messages that the log names, and stops whatever has diverged from the log."""

    def __init__(self, verifier: ReplayVerifier) -> None:
        self._verifier = verifier

    def prepare_island(self, island: Island) -> None:
        timeouts = self._verifier.get_pending_rows("timeouts", island.number)
        island.evaluator.forced_timeout_ids = {row[2] for row in timeouts}
        island.search_loop.evaluation_log = [] if self._verifier.log.logs_births else None

    def get_max_evaluations(self, island: Island) -> int:
        if self._is_stopped(island):
            return 0
        # The third column of both tables is the island's evaluation count: at its next epoch, or
        # else at the end of the interval.
        get_rows = self._verifier.get_pending_rows
        rows = get_rows("epochs", island.number) or get_rows("marks", island.number)
        return rows[0][2] - island.search_loop.evaluation_count if rows else 0

    def select_messages(self, island: Island, inbox: Inbox) -> list[MessageKey] | None:
        epochs = self._verifier.get_pending_rows("epochs", island.number)
        if not epochs or self._is_stopped(island):
            return None
        _, epoch, _, has_reply, *_ = epochs[0]
        keys = {REPLY_KEY} if has_reply else set()
        for row in self._verifier.get_pending_rows("migrations", island.number):
            _, row_epoch, source, report_number, payload_type, *_ = row
            if row_epoch != epoch:
                break
            # A parent arrives inside the reply.
            if payload_type != PayloadType.PARENT:
                keys.add((source, report_number))
        return sorted(keys) if keys <= inbox.keys() else None

    def select_report(self, ooopse: Ooopse, inbox: Inbox) -> MessageKey | None:
        history = self._verifier.get_pending_rows("history", OOOPSE)
        if not history or self._verifier.has_diverged(OOOPSE):
            return None
        return find_report(history[0][0], inbox)

    def can_send(self, address: int) -> bool:
        # The receivers of a wrong message would diverge too, and hide where the difference began.
        return not self._verifier.has_diverged(address)

    def _is_stopped(self, island: Island) -> bool:
        until_epoch = self._verifier.log.until_epoch
        has_reached_end = until_epoch is not None and island.state.epoch >= until_epoch
        return has_reached_end or self._verifier.has_diverged(island.number)
