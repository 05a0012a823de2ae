"""Reads a snapshot from the database, reusing whatever an older one already holds."""

import zlib
from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from nearkin.arrays import Integers
from nearkin.catalogue import Connection
from nearkin.catalogue.log import read_log
from nearkin.catalogue.manifest import read_models, read_segments
from nearkin.errors import Damaged
from nearkin.index_record import IndexRecord
from nearkin.search.effort import Calibration
from nearkin.search.executor import Executor
from nearkin.search.selection import Piece, RowSet
from nearkin.search.snapshot import Snapshot
from nearkin.storage.container import parse, serialize
from nearkin.storage.model_file import StoredModel, model_key, read_model
from nearkin.storage.section import Section
from nearkin.storage.segments.builder import Source, merge_rows
from nearkin.storage.segments.segment import Segment

# Small writes are joined up to this size, so that a search meets few pieces in the tail.
_JOINED_BYTES = 2**20


def catch_up(
    connection: Connection, executor: Executor, index: IndexRecord, known: Snapshot | None
) -> Snapshot:
    """The connection must see the state in which `index` was read."""
    if known and known.index.version >= index.version:
        return known
    held = known.pieces if known else ()
    if known and known.index.layout == index.layout:
        base, after = replace(known, index=index), known.index.version
    else:
        base, after = _read_layout(connection, executor, index, known), index.flushed_through

    parsed = {p.entry: p.segment for p in held if p.entry and p.entry > after}
    added, tombstones = [], [np.empty(0, np.int64)]
    for version, model_id, removed, data in read_log(connection, index.id, after, parsed.keys()):
        if removed:
            tombstones.append(parse_logged(removed, index)["numbers"].whole())
        if data:
            parsed[version] = parse_entry(data, index, base.models[model_id] if model_id else None)
        if version in parsed:
            added.append((version, parsed[version]))
    return replace(base, pieces=apply_entries(base.pieces, added, np.concatenate(tombstones)))


def parse_logged(data: bytes, index: IndexRecord) -> dict[str, Section]:
    return parse(np.frombuffer(data, np.uint8), f"the write log of {index.name}")


def parse_entry(payload: bytes, index: IndexRecord, model: StoredModel | None) -> Segment:
    return Segment(parse_logged(payload, index), index.dimension, model)


def apply_entries(
    pieces: Iterable[Piece], added: Iterable[tuple[int, Segment]], tombstones: Integers
) -> tuple[Piece, ...]:
    grown = list(pieces)
    for version, segment in added:
        grown.append(Piece(segment, RowSet.full(len(segment)), entry=version))
        while len(grown) > 1 and _should_join(*grown[-2:]):
            grown[-2:] = [_join(grown[-2:])]
    return tuple(piece.after(tombstones) for piece in grown) if len(tombstones) else tuple(grown)


def _should_join(older: Piece, newer: Piece) -> bool:
    return (
        older.segment_id is None
        and older.segment.dense.model is newer.segment.dense.model
        and len(older.segment) <= 2 * len(newer.segment)
        and older.segment.nbytes + newer.segment.nbytes <= _JOINED_BYTES
    )


def _join(pieces: list[Piece]) -> Piece:
    """Dead rows stay: a flush that is under way learns from them which of its rows have died."""
    everything = [Source(p.segment, np.arange(len(p.segment), dtype=np.uint32)) for p in pieces]
    segment = merge_rows(everything, pieces[0].segment.dense.model).in_memory()
    dead = np.concatenate([piece.dead_numbers() for piece in pieces])
    return Piece(segment, RowSet.full(len(segment))).after(dead)


def _read_layout(
    connection: Connection, executor: Executor, index: IndexRecord, known: Snapshot | None
) -> Snapshot:
    models, calibrations = {}, {}
    for row in read_models(connection, index.id):
        calibrations[row.id] = Calibration.decode(row.calibration, row.calibrated_at_changes)
        models[row.id] = (known and known.models.get(row.id)) or StoredModel(
            row.id, read_model(executor.files.open(model_key(index.id, row.id)))
        )

    held: Mapping[str | None, Piece] = {p.segment_id: p for p in known.pieces} if known else {}
    rows = read_segments(connection, index.id)
    executor.require_room(sum(row.bytes for row in rows), f"the index {index.name}")
    pieces = []
    for record in rows:
        live = unpack_live(record.rows, record.live)
        if record.id in held:
            pieces.append(replace(held[record.id], live=live))
            continue
        model = models[record.model_id] if record.model_id else None
        segment = executor.open(index, record.descriptor(index.id), model, record.bytes)
        pieces.append(Piece(segment, live, record.id))
    return Snapshot(executor, index, tuple(executor.spread(pieces)), models, calibrations)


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
