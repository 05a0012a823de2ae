"""Reads a snapshot from the database, reusing whatever an older one already holds."""

import operator
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nearkin.arrays import Integers
from nearkin.catalogue import Connection
from nearkin.catalogue.log import read_log
from nearkin.catalogue.manifest import read_models, read_segments
from nearkin.errors import Damaged
from nearkin.index_record import UNNAMED, IndexRecord
from nearkin.search.effort import Calibration
from nearkin.search.executor import Executor
from nearkin.search.selection import LiveSegment, RowSet
from nearkin.search.snapshot import Snapshot
from nearkin.storage.container import parse, serialize
from nearkin.storage.model_file import StoredModel, model_key, read_model
from nearkin.storage.section import Section
from nearkin.storage.segments.builder import Source, merge_rows
from nearkin.storage.segments.segment import Segment

# Small writes are joined up to this size, so that a search meets few segments in the tail.
_JOINED_BYTES = 2**20
# A join costs about as much as a commit, however few its rows, so it waits for this many entries.
_JOINED_ENTRIES = 8


def catch_up(
    connection: Connection, executor: Executor, index: IndexRecord, known: Snapshot | None
) -> Snapshot:
    """The snapshot at `index`'s version. The connection must see the state it was read in."""
    if known and known.index.version >= index.version:
        return known
    held = known.segments if known else ()
    if known and known.index.layout == index.layout:
        base, after = replace(known, index=index), known.index.version
    else:
        base, after = _read_layout(connection, executor, index, known), index.flushed_through

    parsed = {s.log_version: s.data for s in held if s.log_version and s.log_version > after}
    added, tombstones = [], [np.empty(0, np.int64)]
    for version, model_id, removed, data in read_log(connection, index.id, after, parsed.keys()):
        if removed:
            tombstones.append(parse_logged(removed, index)["numbers"].whole())
        if data:
            parsed[version] = parse_entry(data, index, base.models[model_id] if model_id else None)
        if version in parsed:
            added.append((version, parsed[version]))
    return replace(base, segments=apply_entries(base.segments, added, np.concatenate(tombstones)))


def parse_logged(data: bytes, index: IndexRecord) -> dict[str, Section]:
    return parse(np.frombuffer(data, np.uint8), f"the write log of {index.name}")


def parse_entry(payload: bytes, index: IndexRecord, model: StoredModel | None) -> Segment:
    return Segment(parse_logged(payload, index), index.dimensions, {UNNAMED: model})


def apply_entries(
    segments: Iterable[LiveSegment], added: Iterable[tuple[int, Segment]], tombstones: Integers
) -> tuple[LiveSegment, ...]:
    entries = (LiveSegment(data, RowSet.full(len(data)), log_version=at) for at, data in added)
    grown = [*segments, *entries]
    if sum(segment.log_version is not None for segment in grown) >= _JOINED_ENTRIES:
        grown = [_join(run.segments) for run in _runs_of(grown)]
    return tuple(s.after(tombstones) for s in grown) if len(tombstones) else tuple(grown)


def _runs_of(segments: list[LiveSegment]) -> list["_Run"]:
    runs: list[_Run] = []
    for segment in segments:
        runs.append(_Run([segment], len(segment.data), segment.data.nbytes))
        while len(runs) > 1 and runs[-2].should_take(runs[-1]):
            runs[-2:] = [_Run(*map(operator.add, *runs[-2:]))]
    return runs


class _Run(NamedTuple):
    """Neighbouring segments that will be joined, once it is known how far the run goes."""

    segments: list[LiveSegment]
    rows: int
    nbytes: int

    def should_take(self, newer: "_Run") -> bool:
        return (
            self.segments[0].id is newer.segments[0].id is None
            and self.segments[0].dense.model is newer.segments[0].dense.model
            and self.rows <= 2 * newer.rows
            and self.nbytes + newer.nbytes <= _JOINED_BYTES
        )


def _join(segments: list[LiveSegment]) -> LiveSegment:
    """Log entries as one segment. Dead rows stay, so that a running flush learns of them."""
    if len(segments) == 1:
        return segments[0]
    everything = [Source(s.data, np.arange(len(s.data), dtype=np.uint32)) for s in segments]
    data = merge_rows(everything, {UNNAMED: segments[0].dense.model}).in_memory()
    dead = [s.dead_numbers() for s in segments if s.live.count < len(s.data)]
    return LiveSegment.whole(data).after(np.concatenate(dead)) if dead else LiveSegment.whole(data)


def _read_layout(
    connection: Connection, executor: Executor, index: IndexRecord, known: Snapshot | None
) -> Snapshot:
    models, calibrations = {}, {}
    for row in read_models(connection, index.id):
        calibrations[row.id] = Calibration.decode(row.calibration, row.calibrated_at_changes)
        models[row.id] = (known and known.models.get(row.id)) or StoredModel(
            row.id, read_model(executor.files.open(model_key(index.id, row.id)))
        )

    held: Mapping[str | None, LiveSegment] = {s.id: s for s in known.segments} if known else {}
    rows = read_segments(connection, index.id)
    executor.require_room(sum(row.bytes for row in rows), f"the index {index.name}")
    segments = []
    for record in rows:
        live = unpack_live(record.rows, record.live)
        if record.id in held:
            segments.append(replace(held[record.id], live=live))
            continue
        own = {name: models[key] for name, key in record.model_ids.items() if key}
        data = executor.open(index, record.descriptor(index.id), own, record.bytes)
        segments.append(LiveSegment(data, live, record.id))
    return Snapshot(executor, index, tuple(executor.spread(segments)), models, calibrations)


def pack_tombstones(numbers: Integers) -> bytes:
    return b"".join(serialize({"numbers": numbers.astype("<i8")})) if len(numbers) else b""


def pack_live(live: RowSet) -> bytes | None:
    return None if live.bits is None else zlib.compress(live.bits.tobytes(), 1)


def unpack_live(rows: int, packed: bytes | None) -> RowSet:
    if packed is None:
        return RowSet.full(rows)
    try:
        bits = np.frombuffer(zlib.decompress(packed), np.uint8)
    except zlib.error:
        raise Damaged("a segment's list of deleted rows is damaged; restore a backup") from None
    return RowSet.of(np.unpackbits(bits, count=rows, bitorder="little").view(bool))
