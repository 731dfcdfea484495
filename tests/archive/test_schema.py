"""Pins the stored keys. If a test here fails, the archive format has changed."""

import msgspec
import pytest
from msgspec import inspect

import islands
from islands.archive.metadata import RunMetadata
from islands.model.checkpoint import Checkpoint

# The keys of each struct that is stored as a map, in order.
MAP_KEYS = {
    "began age record record_at outlived",
    "censuses genes ladder",
    "checkpoint experiment given folder source files islands departed rescored semantics versions"
    " simd ranks hosts started plugins",
    "counters memory donors population nursery champion",
    "id score solved held_out text repeat_scores retraction",
    "name seed reproducible spans status artifacts",
    "number head_start founders epoch epoch_start epoch_end allowance reports reported awaiting "
    "champion_reported champion_at offered_donors offered_entrants arrivals donors_received "
    "next_tally digest is_lost evaluations failed breeder",
    "ooopse islands mail retired founded",
    "path tables",
    "random accounts working ledger pool evaluations granted champion champion_at outcome reports"
    " round last_island last_leader mean next_refresh next_sample digest scheme_state",
    "standings parents newcomers era",
    "state reason evaluations failed_evaluations check_evaluations seconds islands ranks "
    "donors_received digest checkpoint best",
}
# The tag, if there is one, and the fields of each struct that is stored as an array.
ARRAY_FIELDS = {
    "0 island number evaluations wants busy mean entrants census champion champion_at head_start",
    "1 target allowance verdict shipments expected",
    "2 source report target donors migrants",
    "3 island number evaluations wants busy mean entrants census champion champion_at head_start"
    " payload",
    "4 target allowance verdict shipments expected payload",
    "deaths varied",
    "entrant record record_at",
    "evaluations allowance mean expected",
    "evaluations failed donors_received champion",
    "id score reported_score solved genome record errors trace",
    "island slot member",
    "target donors migrants",
}


def iter_structs(type_info):
    if isinstance(type_info, inspect.StructType):
        yield type_info
        children = [field.type for field in type_info.fields]
    else:
        children = [getattr(type_info, name, None) for name in ("item_type", "value_type")]
        children += [*getattr(type_info, "types", ()), *getattr(type_info, "item_types", ())]
    for child in filter(None, children):
        yield from iter_structs(child)


STRUCTS = [
    struct
    for root in inspect.multi_type_info([Checkpoint, RunMetadata])
    for struct in iter_structs(root)
]


def format_fields(struct):
    tags = [] if struct.tag is None else [str(struct.tag)]
    return " ".join(tags + [field.encode_name for field in struct.fields])


def test_stored_keys_and_positions_are_unchanged():
    assert {format_fields(struct) for struct in STRUCTS if not struct.array_like} == MAP_KEYS
    assert {format_fields(struct) for struct in STRUCTS if struct.array_like} == ARRAY_FIELDS


def test_every_stored_struct_forbids_unknown_keys():
    assert [struct.cls for struct in STRUCTS if not struct.forbid_unknown_fields] == []


def test_renamed_key_is_rejected():
    archive = islands.run("wave", evaluations=100).archive
    state = msgspec.msgpack.decode(archive.read_state(archive.last_checkpoint))
    state["islands"][0]["search_loop"] = state["islands"][0].pop("breeder")
    with pytest.raises(islands.InputError, match="unknown field `search_loop`"):
        Checkpoint.decode(msgspec.msgpack.encode(state))
