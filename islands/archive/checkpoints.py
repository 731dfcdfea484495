"""Reads stored checkpoints and genomes, converting those of an earlier version of their kind.

Each phase records the version of the genome kind that wrote it. This module is the only caller of
`GenomeKind.upgrade_genome` and `upgrade_gene`. It converts in memory, and never alters an archive.
"""

import functools
from collections.abc import Iterable, Sequence
from typing import Any, Protocol, overload

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from islands.archive.metadata import BestSummary
from islands.archive.reader import Archive
from islands.archive.tables import GENOME_TABLE
from islands.individual import Individual, SearchState
from islands.model.checkpoint import Checkpoint
from islands.model.island import IslandState
from islands.model.messages import MigrationMessage
from islands.model.ooopse import OoopseState


class VersionedKind(Protocol):
    """The part of `GenomeKind` that reading stored genomes needs."""

    @property
    def version(self) -> int: ...

    @property
    def native(self) -> Any: ...

    def parse_genome(self, text: str) -> bytes: ...

    def upgrade_genome(self, genome: bytes, stored_version: int) -> bytes: ...

    def upgrade_gene(self, gene: bytes, stored_version: int) -> bytes: ...


def read_checkpoint(
    archive: Archive, number: int | None = None, *, kind: VersionedKind | None = None
) -> Checkpoint:
    """Read and decode a checkpoint.

    Args:
        archive: The run.
        number: One of `archive.list_checkpoints()`. Default: the last.
        kind: The kind that will interpret the genomes and genes, with the settings of the phase
            that wrote them. None leaves them as stored, for a caller that does not read them.

    Returns:
        The checkpoint. If an earlier version of `kind` wrote it, its genomes and genes are in the
        current layout, and its islands have no pending offspring or donors. Such a checkpoint can
        be inspected or restarted from, but not continued.

    Raises:
        InputError: If the checkpoint is missing or damaged.
    """
    number = archive.last_checkpoint if number is None else number
    checkpoint = Checkpoint.decode(archive.read_state(number))
    if kind is not None and (upgrader := _create_upgrader(archive, number, kind)):
        return upgrader.upgrade_value(checkpoint)
    return checkpoint


def read_champion_genomes(archive: Archive, kind: VersionedKind) -> Sequence[bytes]:
    """Return the genome of each row of the table `champions`, in the layout of `kind`.

    A genome is converted only when it is accessed, so index only the rows of phases whose genome
    settings are those of `kind`.
    """
    return _ChampionGenomes(archive, kind)


def read_best_genome(archive: Archive, kind: VersionedKind, best: BestSummary) -> bytes:
    """Return the genome of the run's best individual `best`, in the layout of `kind`."""
    if is_outdated(archive, archive.last_checkpoint, kind):
        # Stored bytes take precedence, since the text is in the earlier version's syntax.
        if len(indices := np.flatnonzero(archive.read_table("champions")["id"] == best.id)):
            return read_champion_genomes(archive, kind)[indices[-1]]
        # An island may not have reported its best individual yet.
        individual = read_checkpoint(archive, kind=kind).get_counters().best_individual
        if individual and individual.id == best.id:
            return individual.genome
    return kind.parse_genome(best.text)


def is_outdated(archive: Archive, checkpoint: int, kind: VersionedKind) -> bool:
    """Whether an earlier version of `kind` wrote the checkpoint with this number."""
    return _get_stored_version(archive, checkpoint) < kind.version


def _get_stored_version(archive: Archive, checkpoint: int) -> int:
    metadata = archive.metadata
    return metadata.phases[metadata.get_phase_index(checkpoint)].component_versions["kind"]


class _Upgrader:
    """Converts what version `stored_version` of `kind` wrote. Equal bytes are converted once."""

    def __init__(self, kind: VersionedKind, stored_version: int) -> None:
        # Empty bytes stand for the absence of a genome.
        self.upgrade_genome = functools.cache(
            lambda genome: genome and kind.upgrade_genome(genome, stored_version)
        )
        upgrade_gene = functools.cache(lambda gene: kind.upgrade_gene(gene, stored_version))
        # A kind without genes donates whole genomes.
        self._upgrade_donor = upgrade_gene if kind.native.gene_size else self.upgrade_genome

    def upgrade_value(self, value: Any) -> Any:
        """Return a copy of a checkpoint or a part of one, with converted genomes and genes."""
        if isinstance(value, list | tuple):
            return type(value)(map(self.upgrade_value, value))
        if isinstance(value, dict):
            return {key: self.upgrade_value(item) for key, item in value.items()}
        if not isinstance(value, Struct):
            return value
        fields = self._upgrade_byte_fields(value)
        for name in value.__struct_fields__:
            if name not in fields:
                fields[name] = self.upgrade_value(getattr(value, name))
        return replace(value, **fields)

    def _upgrade_byte_fields(self, value: Struct) -> dict[str, Any]:
        """Return the new values of the fields of `value` that hold genome or gene bytes."""
        match value:
            case Individual():
                return {"genome": self.upgrade_genome(value.genome)}
            case SearchState():
                # Only the search loop reads these, and it restarts after a change of version.
                return {"offspring": [], "donors": b""}
            case IslandState():
                return {
                    "initial_genomes": list(map(self.upgrade_genome, value.initial_genomes)),
                    "offered_donors": dict(self._upgrade_donors(value.offered_donors.items())),
                }
            case MigrationMessage():
                return {"donors": self._upgrade_donors(value.donors)}
            case OoopseState():
                return {"last_top_genome": self.upgrade_genome(value.last_top_genome)}
        return {}

    def _upgrade_donors(self, donors: Iterable[tuple[int, bytes]]) -> list[tuple[int, bytes]]:
        return [(donor_id, self._upgrade_donor(data)) for donor_id, data in donors]


def _create_upgrader(archive: Archive, checkpoint: int, kind: VersionedKind) -> _Upgrader | None:
    if not is_outdated(archive, checkpoint, kind):
        return None
    return _Upgrader(kind, _get_stored_version(archive, checkpoint))


class _ChampionGenomes(Sequence[bytes]):
    def __init__(self, archive: Archive, kind: VersionedKind) -> None:
        self._archive, self._kind = archive, kind
        self._rows = archive.read_table("champions")
        self._end_offsets = np.cumsum(self._rows["size"])
        self._data = archive.read_table(GENOME_TABLE)

    def __len__(self) -> int:
        return len(self._rows)

    @overload
    def __getitem__(self, index: int) -> bytes: ...

    @overload
    def __getitem__(self, index: slice) -> list[bytes]: ...

    def __getitem__(self, index: int | slice) -> bytes | list[bytes]:
        if isinstance(index, slice):
            return [self[row_index] for row_index in range(len(self))[index]]
        row, end = self._rows[index], self._end_offsets[index]
        genome = self._data[end - row["size"] : end].tobytes()
        upgrader = _create_upgrader(self._archive, int(row["checkpoint"]), self._kind)
        return upgrader.upgrade_genome(genome) if upgrader else genome
