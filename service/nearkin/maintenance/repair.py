"""Rebuilds what can be derived. No row is changed or given up, or else nothing is done.

A segment's lookups and filter terms come from its ids and metadata, its codes from its vectors and
its model, and a model from a new training.
"""

from collections.abc import Collection
from contextlib import suppress
from typing import Any, NamedTuple

from sqlalchemy import Connection, Row, delete, select, update

from nearkin.catalogue import tables
from nearkin.catalogue.garbage import adopt, retire, stage_files
from nearkin.catalogue.indexes import change_layout, read_index, update_index
from nearkin.engine.jobs import Jobs
from nearkin.errors import Damaged, Invalid, Unavailable
from nearkin.index_record import IndexRecord
from nearkin.indexes.loading import catch_up, pack_live, unpack_live
from nearkin.indexes.store import Store
from nearkin.quantize.options import TrainingOptions
from nearkin.search.snapshot import Piece, RowSet
from nearkin.storage.draft import gather
from nearkin.storage.model_file import StoredModel, model_key, read_model
from nearkin.storage.segment import Segment
from nearkin.storage.segment_files import open_segment, segment_contents, segment_keys


class _Rewritten(NamedTuple):
    row: Row[Any]
    old: Segment
    new_id: str
    new_keys: list[str]
    new: Segment


def repair_index(store: Store, index: IndexRecord, damaged: Collection[str]) -> list[str]:
    """Says what it did. Raises Damaged if part of the damage cannot be derived."""
    with store.database.read() as connection:
        rows = connection.execute(select(tables.segments).filter_by(index_id=index.id)).all()
        model_ids = connection.scalars(select(tables.models.c.id).filter_by(index_id=index.id))
        lost = [found for found in model_ids if model_key(index.id, found) in damaged]
        logged = select(tables.log.c.model_id).filter_by(index_id=index.id)
        only_codes = [row.model_id for row in rows if not row.has_vectors]
        if set(lost) & {*only_codes, *connection.scalars(logged)}:
            raise Damaged("rows that are only codes cannot do without their model")
    rewritten = [
        _rewrite(store, index, row, None if row.model_id in lost else row.model_id)
        for row in rows
        if row.model_id in lost or any(key in damaged for key in _keys(row))
    ]
    if not rewritten and not lost:
        return []

    with store.database.write() as connection:
        index = read_index(connection, index.id, lock=True)
        for segment in rewritten:
            _swap(store, connection, segment)
        connection.execute(delete(tables.models).where(tables.models.c.id.in_(lost)))
        retire(store.database, connection, [model_key(index.id, model_id) for model_id in lost])
        untrained = ["model_id", "live_calibration", "live_recall"] * (index.model_id in lost)
        change_layout(connection, index, **dict.fromkeys(untrained))
        after = catch_up(connection, store.host, read_index(connection, index.id), None)
        update_index(connection, index.id, unindexed=after.unindexed)

    done = [f"rebuilt a segment of {segment.row.rows:,} rows" for segment in rewritten]
    if untrained:
        done.append("dropped the damaged model, so searches are exact until the next training")
        with suppress(Invalid):  # too few rows are left to train on
            options = TrainingOptions(**index.training_options)
            Jobs(store).train(index.name, options)
            done.append("queued a training")
    return done


def _keys(row: Row[Any]) -> list[str]:
    return segment_keys(row.index_id, row.id, row.has_vectors, row.model_id is not None)


def _rewrite(store: Store, index: IndexRecord, row: Row[Any], model_id: str | None) -> _Rewritten:
    """Reads only what is not derived, so any damage that it meets is beyond repair."""
    files, model = store.files, None
    if model_id:
        sections = files.open(model_key(index.id, model_id))
        model = StoredModel(model_id, read_model(sections))
    sources = segment_keys(index.id, row.id, row.has_vectors, has_codes=not row.has_vectors)
    old = open_segment(files, sources, index.dimension, None if row.has_vectors else model)
    draft, new_id = gather([Piece(old, RowSet.full(len(old))).source()], model), tables.new_id()
    contents = segment_contents(index.id, new_id, draft)
    stage_files(store.database, files, contents, job_id=None)
    keys = list(contents)
    return _Rewritten(row, old, new_id, keys, open_segment(files, keys, index.dimension, model))


def _swap(store: Store, connection: Connection, segment: _Rewritten) -> None:
    """Deletes that are still in the log go by number, so they apply to the new segment too."""
    row = connection.execute(select(tables.segments).filter_by(id=segment.row.id)).first()
    if row is None:
        raise Unavailable("a job replaced a segment during its repair; check again")
    dead = Piece(segment.old, unpack_live(row.rows, row.live)).dead_numbers()
    live = Piece(segment.new, RowSet.full(row.rows)).after(dead).live
    model = segment.new.model
    connection.execute(
        update(tables.segments)
        .filter_by(id=row.id)
        .values(
            id=segment.new_id,
            model_id=model and model.id,
            bytes=segment.new.nbytes,
            live=pack_live(live),
        )
    )
    adopt(connection, store.files, segment.new_keys)
    retire(store.database, connection, _keys(row))
