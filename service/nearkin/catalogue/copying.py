"""Copies a catalogue, or one index of it, to another database, for backups and restores."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from sqlalchemy import Connection, Select, Table, delete, insert, select, update

from nearkin.catalogue import new_id, tables
from nearkin.catalogue.garbage import IS_UPLOAD
from nearkin.catalogue.indexes import insert_index, read_index
from nearkin.catalogue.manifest import index_files, store_files
from nearkin.index_record import IndexRecord

_MANIFEST = tables.models, tables.segments, tables.samples
# What a store keeps when its indexes are deleted, and so may share with a backup of it.
_OUTLIVING = tables.jobs, tables.keys
# The only garbage worth keeping: the uploads of imports that have yet to end.
_AWAITED_UPLOADS = select(tables.garbage).where(
    IS_UPLOAD,
    tables.garbage.c.job_id.in_(select(tables.jobs.c.id).filter_by(finished_at=None)),
)


def files_to_copy(connection: Connection) -> list[str]:
    return [*store_files(connection), *connection.scalars(_AWAITED_UPLOADS)]


def copy_tables(source: Connection, target: Connection) -> None:
    """A job that was running is queued again in the copy. Requires that `target` has no indexes."""
    for table in tables.metadata.sorted_tables:
        if table is tables.identity:  # the copy goes its own way from here on
            continue
        rows = _AWAITED_UPLOADS if table is tables.garbage else select(table)
        for some in _in_batches(source, table, rows):
            if table in _OUTLIVING:
                target.execute(delete(table).where(table.c.id.in_([row["id"] for row in some])))
            target.execute(insert(table), some)
    running = update(tables.jobs).filter_by(state="running")
    target.execute(running.values(state="queued", progress=0, lease_expires=None))


def _in_batches(
    source: Connection, table: Table, rows: Select[Any]
) -> Iterator[list[dict[str, Any]]]:
    step = 1 if table is tables.log else 1000  # an entry can be as large as a request
    for some in source.execute(rows.execution_options(yield_per=step)).mappings().partitions():
        yield list(map(dict, some))


class IndexCopy:
    """One index with new ids throughout, so that it can stand beside the original.

    Requires that `source` stays in its transaction. Its aliases, jobs and keys are left behind.
    """

    def __init__(self, source: Connection, index_id: str) -> None:
        self._source, self._index_id = source, index_id
        self._new_ids = {index_id: new_id()}
        for table in _MANIFEST:
            owned = source.scalars(select(table.c.id).filter_by(index_id=index_id))
            self._new_ids |= {old: new_id() for old in owned}
        # The new key of each file, by its old one.
        self.files = {
            key: tables.ID_PATTERN.sub(lambda old: self._new_ids[old[0]], key)
            for key in index_files(source, index_id)
        }

    def insert(self, target: Connection, name: str) -> None:
        index = read_index(self._source, self._index_id)
        own = {"name": name, "metadata": index.metadata, "review_at": 0}
        insert_index(target, IndexRecord(**self._with_new_ids(asdict(index)) | own))
        for table in (*_MANIFEST, tables.log):
            rows = select(table).filter_by(index_id=self._index_id)
            for some in _in_batches(self._source, table, rows):
                target.execute(insert(table), list(map(self._with_new_ids, some)))

    def _with_new_ids(self, value: Any) -> Any:
        """Ids are random, so any text that equals one is one. Some are inside JSON columns."""
        if isinstance(value, dict):
            return {key: self._with_new_ids(each) for key, each in value.items()}
        return self._new_ids.get(value, value) if isinstance(value, str) else value
