"""Edits: a change to an index's segments and models is a value, which one function applies."""

from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

from sqlalchemy import Connection, delete, insert, select, update

from nearkin.catalogue.database import Database
from nearkin.catalogue.garbage import adopt, retire
from nearkin.catalogue.indexes import change_layout, read_index, update_field
from nearkin.catalogue.manifest import ModelRecord, ModelSummary, SegmentRecord, SegmentSummary
from nearkin.catalogue.tables import log, models, segments
from nearkin.index_record import IndexRecord
from nearkin.storage.files.base import Files
from nearkin.storage.model_file import model_key


class LogPrefix(NamedTuple):
    """The log's entries through a version, and what they count for in `tail_bytes`."""

    through: int
    bytes: int


class Training(NamedTuple):
    """A model to become its field's own, and the options that the user chose for it."""

    model: ModelRecord
    options: dict[str, Any]


class Recalibration(NamedTuple):
    """A model's new calibration, and how many of the index's changes it has seen."""

    model_id: str | None
    calibration: dict[str, Any]
    changes: int


class Drift(NamedTuple):
    """A field's model, with newly encoded rows counted."""

    model: ModelSummary
    extra_changes: int  # what those rows add to `changes`, for being unlike the others


@dataclass(frozen=True)
class Edit:
    """What a job, a repair or the drop of a namespace changes in an index."""

    added: Sequence[SegmentRecord] = ()
    removed: Sequence[SegmentSummary] = ()
    thinned: Sequence[SegmentRecord] = ()  # segments that stay, with fewer live rows
    flushed: LogPrefix | None = None  # entries whose effect is now all in the segments
    training: Training | None = None
    untrained: Collection[str] = ()  # the dense fields that lose their model
    recalibration: Recalibration | None = None
    drifts: Sequence[Drift] = ()
    reserved_numbers: int = 0  # row numbers that are set aside for an import
    imported_rows: int = 0  # rows of the added segments that are new to the index
    dropped_rows: int = 0  # rows that the thinned segments lose, and that have no tombstones


def apply_edit(
    database: Database, connection: Connection, files: Files, index: IndexRecord, edit: Edit
) -> None:
    """Changes the tables, adopts the new files, and retires those that are no longer needed.

    Requires that the connection has locked `index`, and that the new files are staged.
    """
    row: dict[str, Any]
    for segment in edit.added:
        adopt(connection, files, segment.files(index.id))
        row = {"index_id": index.id, "created_at": segment.created_at or database.now}
        connection.execute(insert(segments).values(asdict(segment) | row))
    for old in edit.removed:
        connection.execute(delete(segments).filter_by(id=old.id))
        retire(database, connection, old.files(index.id))
    for segment in edit.thinned:
        thinning = update(segments).values(live_rows=segment.live_rows, live=segment.live)
        connection.execute(thinning.filter_by(id=segment.id))
    if edit.flushed:
        flushed = delete(log).where(log.c.version <= edit.flushed.through)
        connection.execute(flushed.filter_by(index_id=index.id))
    if edit.training:
        adopt(connection, files, [model_key(index.id, edit.training.model.id)])
        connection.execute(insert(models).values(**asdict(edit.training.model), index_id=index.id))
    if new := edit.recalibration:
        row = {"calibration": new.calibration, "calibrated_at_changes": new.changes}
        connection.execute(update(models).filter_by(id=new.model_id).values(row))
    change_layout(connection, index, **_index_columns(database, index, edit))
    for model, extra_changes in edit.drifts:
        row = {"new_rows": model.new_rows, "new_error": model.new_error}
        connection.execute(update(models).filter_by(id=model.id).values(row))
        if extra_changes:
            field = read_index(connection, index.id).using(model.field_name)
            update_field(connection, field, changes=field.changes + extra_changes)
    current = dict(index.model_ids)
    for name, columns in _model_columns(edit).items():
        # What was measured goes with the old model.
        update_field(
            connection, index.using(name), **columns, live_calibration=None, live_recall=None
        )
        current[name] = columns["model_id"]
    _drop_unused_models(database, connection, index, current.values())


def _model_columns(edit: Edit) -> dict[str, dict[str, Any]]:
    """By the name of each field whose model changes."""
    changed: dict[str, dict[str, Any]] = {name: {"model_id": None} for name in edit.untrained}
    if edit.training:
        model, options = edit.training
        changed[model.field_name] = {"model_id": model.id, "training_options": options}
    return changed


def _index_columns(database: Database, index: IndexRecord, edit: Edit) -> dict[str, Any]:
    columns: dict[str, Any] = {"next_number": index.next_number + edit.reserved_numbers}
    columns["changes"] = index.changes + edit.imported_rows + edit.dropped_rows
    if edit.flushed:
        columns["flushed_through"] = edit.flushed.through
        columns["tail_bytes"] = index.tail_bytes - edit.flushed.bytes
    if edit.imported_rows or edit.dropped_rows:
        columns["live_rows"] = index.live_rows + edit.imported_rows - edit.dropped_rows
        columns["written_at"] = database.now
    return columns


def _drop_unused_models(
    database: Database, connection: Connection, index: IndexRecord, current: Collection[str | None]
) -> None:
    index_id, used = index.id, set(current)
    if index.named_dense:
        named = connection.scalars(select(segments.c.named_models).filter_by(index_id=index_id))
        used.update(model_id for ids in named for model_id in ids.values())
    unused = select(models.c.id).where(
        models.c.index_id == index_id, models.c.id.not_in(used - {None})
    )
    for table in (segments, log):
        users = select(table.c.model_id).where(table.c.index_id == index_id)
        unused = unused.where(models.c.id.not_in(users.where(table.c.model_id.is_not(None))))
    if dropped := connection.scalars(unused).all():
        connection.execute(delete(models).where(models.c.id.in_(dropped)))
        retire(database, connection, [model_key(index_id, model_id) for model_id in dropped])
