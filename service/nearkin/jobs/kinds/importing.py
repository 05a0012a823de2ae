"""Imports a file: writes its rows straight into segments, then publishes them all at once.

Until that one transaction nothing refers to the new files. It finds the rows that the new ones
replace, so an import counts as a single write, made at the moment that it ends.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import msgspec
import numpy as np

from nearkin.arrays import Array, chunks
from nearkin.catalogue import Connection
from nearkin.catalogue.edits import Edit
from nearkin.documents import encode_metadata
from nearkin.errors import Invalid
from nearkin.formats import Batch, FileOptions, Layout
from nearkin.formats.fields import add_fields
from nearkin.formats.files import naming
from nearkin.formats.rows import quoted
from nearkin.index_record import IndexRecord
from nearkin.indexes.checks import encoded_ids, stored_namespace
from nearkin.indexes.named_vectors import NamedVectors, stored_named
from nearkin.indexes.uploads import Upload
from nearkin.indexes.writing.changes import latest_rows, numbers_of
from nearkin.indexes.writing.writer import append_tombstones
from nearkin.jobs.context import JobContext
from nearkin.jobs.rebuild import Rebuild, Superseded
from nearkin.search.selection import LiveSegment, RowSet
from nearkin.search.snapshot import Snapshot
from nearkin.settings import Settings
from nearkin.storage.segments.builder import identities

# How much is held before it is written as a segment, and what a row costs until then.
_BUFFER_BYTES, _MEMORY_SHARE = 2**26, 1 / 32
_ROW_BYTES = 128
_METADATA_WEIGHT = 8  # its terms are sorted in memory
_SPARSE_WEIGHT = 4  # they are inverted in memory


def job_options(upload: Upload, namespace: str | None) -> dict[str, Any]:
    file = {"upload": upload.key, "digest": upload.digest, "file": asdict(upload.options)}
    return file | {"namespace": namespace, "filename": upload.options.filename}


def run_import(context: JobContext) -> None:
    saved = context.job.options
    upload = Upload(saved["upload"], saved["digest"], msgspec.convert(saved["file"], FileOptions))
    upload.verify(context.store)
    rebuild, read = Rebuild(context, context.snapshot()), 0
    named: str | None = saved.get("namespace")
    fields: dict[str, None] = {}
    with upload.read(context.store, rebuild.base.index.using(context.job.using)) as (
        layout,
        batches,
    ):
        first_id = None if layout.id_column is not None else _first_id(rebuild.base, layout, named)
        for buffer in _collect(context, rebuild.base.index, batches, first_id, named, fields):
            read += len(buffer.ids)
            _write(rebuild, buffer.drain(context))
    context.store.files.release([upload.key])
    rebuild.outputs = _without_repeats(rebuild.outputs)
    rows = sum(segment.live.count for segment in rebuild.outputs)
    result = {
        "rows": rows,
        "repeated": read - rows,
        "first_id": None if first_id is None else str(first_id),
        "id_column": layout.id_column,
        "vector_column": layout.vector_column,
        "metadata_column": layout.metadata_column,
        "fields": list(fields),
        "files": layout.files,
    }
    while True:
        with context.publishing() as (connection, now):
            if now.index.model_ids == rebuild.base.index.model_ids:
                replaced = _publish(connection, rebuild, now, may_replace=first_id is None)
                return context.queue.succeed(
                    connection, context.job, result | {"replaced": replaced}
                )
        # A training has ended meanwhile.
        stale, rebuild = rebuild.outputs, Rebuild(context, now)
        for segment in stale:
            _write(rebuild, segment)


@dataclass
class _Buffer:
    """Rows that have been read from the file, and have yet to be written as a segment."""

    namespaces: list[bytes] = field(default_factory=list)
    ids: list[bytes] = field(default_factory=list)
    vectors: list[Array] = field(default_factory=list)
    metadata: list[bytes] = field(default_factory=list)
    named_vectors: list[NamedVectors] = field(default_factory=list)
    size: int = 0

    def add(self, batch: Batch, ids: Sequence[str], named: str | None, limits: Settings) -> None:
        self.namespaces += _namespaces_of(batch, named, limits)
        encoded = encoded_ids(ids, limits, lambda row: f"the id of {batch.places.row(row)}")
        for row, row_id in enumerate(encoded):
            stored = b""
            if batch.metadata and batch.metadata[row]:
                where = f"the metadata of {batch.places.row(row)}"
                stored = encode_metadata(batch.metadata[row], where, limits)
            self.ids.append(row_id)
            self.metadata.append(stored)
            self.size += _ROW_BYTES + len(row_id) + _METADATA_WEIGHT * len(stored)

    def add_vectors(self, batch: Batch, index: IndexRecord, using: str) -> None:
        """The file's own vectors go to the dense field of this name."""
        raws = [msgspec.json.encode(given) for given in batch.named or ()]
        rows = stored_named(
            raws, index, lambda row: f"{batch.places.row(row)}: vectors", batch.is_export
        )
        rows = rows or [NamedVectors() for _ in batch.vectors]
        lacking = batch.lacks_vector().tolist()
        for row, (stored, own) in enumerate(zip(rows, batch.vectors, strict=True)):
            if lacking[row]:
                stored.lacks_unnamed = not using
            elif using and stored.dense.setdefault(using, own) is not own:
                raise Invalid(f"{batch.places.row(row)} has the vector {using!r} in two columns")
            if stored:
                self.size += sum(vector.nbytes for vector in stored.dense.values())
                self.size += _SPARSE_WEIGHT * sum(map(len, stored.sparse.values()))
        self.named_vectors += rows
        self.vectors.append(
            batch.vectors[:, :0].astype(index.vector_type) if using else batch.vectors
        )
        self.size += self.vectors[-1].nbytes

    def drain(self, context: JobContext) -> LiveSegment:
        """Empties it into a segment, whose row numbers it reserves. Those may go unused."""
        builder = latest_rows(
            self.namespaces,
            self.ids,
            np.concatenate(self.vectors),
            self.metadata,
            self.named_vectors,
        )
        self.namespaces, self.ids, self.vectors, self.metadata, self.size = [], [], [], [], 0
        self.named_vectors = []
        with context.publishing() as (connection, now):
            first = now.index.next_number
            context.store.apply(connection, now.index, Edit(reserved_numbers=len(builder)))
        return LiveSegment.whole(builder.numbered_from(first).in_memory(now.index.dimensions))


def _namespaces_of(batch: Batch, named: str | None, limits: Settings) -> list[bytes]:
    """Each row's namespace. If the request named one, the file may name no other."""
    if batch.namespaces is None:
        return [(named or "").encode()] * len(batch.vectors)
    checked: dict[str, bytes] = {}
    for row, name in enumerate(batch.namespaces):
        if name not in checked:
            place = f"the namespace of {batch.places.row(row)}"
            if named not in (None, name):
                raise Invalid(
                    f"{place} is {quoted(name)}, but the import is into {quoted(named)}; name no "
                    "namespace or, to put every row there, ignore the file's column of them"
                )
            checked[name] = stored_namespace(name, limits, place)
    return [checked[name] for name in batch.namespaces]


def _collect(
    context: JobContext,
    index: IndexRecord,
    batches: Iterator[Batch],
    next_id: int | None,
    named: str | None,
    fields: dict[str, None],
) -> Iterator[_Buffer]:
    """Yields the buffer whenever it must be drained. Notes the metadata's fields in `fields`."""
    limits, buffer = context.store.settings, _Buffer()
    most_bytes = min(limits.max_segment_bytes or math.inf, limits.memory_bytes * _MEMORY_SHARE)
    for batch in batches:
        ids = batch.ids or []
        if next_id is not None:
            ids = list(map(str, range(next_id, next_id := next_id + len(batch.vectors))))
        with naming(batch.places.file):
            buffer.add(batch, ids, named, limits)
            buffer.add_vectors(batch, index, context.job.using)
        add_fields(fields, batch.metadata or ())
        context.progress(0.95 * batch.done)
        if buffer.size >= min(_BUFFER_BYTES, most_bytes):
            yield buffer
    if buffer.ids:
        yield buffer


def _write(rebuild: Rebuild, segment: LiveSegment) -> None:
    """Writes a segment with its vectors, even if the index keeps none: the model may change."""
    rebuild.rewrite([segment], rebuild.base.model, with_vectors=True)
    rebuild.inputs.clear()  # they replace no segment


def _first_id(snapshot: Snapshot, layout: Layout, named: str | None) -> int:
    """For a file with no ids: the number after the greatest in the namespace."""
    if layout.namespace_column is not None and named is None:
        raise Invalid("a file with a column of namespaces needs ids too; set id_column")
    namespace, largest = (named or "").encode(), -1
    for segment in snapshot.segments:
        data, positions = segment.data, segment.live_in(namespace).positions()
        for part in chunks(len(positions), 2**16):
            numeric = filter(bytes.isdigit, data.ids.get(positions[part]))
            largest = max(largest, max(map(int, numeric), default=-1))
    return largest + 1


def _without_repeats(segments: list[LiveSegment]) -> list[LiveSegment]:
    """Of rows with one namespace and id, the last stays. A single segment holds none twice."""
    if len(segments) < 2:
        return segments
    rows = identities([segment.source() for segment in segments])
    is_last = np.zeros(len(rows), bool)
    is_last[::-1][np.unique(rows[::-1], return_index=True)[1]] = True
    parts = np.split(is_last, np.cumsum([len(segment.data) for segment in segments])[:-1])
    return [
        replace(segment, live=RowSet.of(live))
        for segment, live in zip(segments, parts, strict=True)
        if live.any()
    ]


def _publish(connection: Connection, rebuild: Rebuild, now: Snapshot, may_replace: bool) -> int:
    """Returns how many rows were replaced."""
    found = [
        numbers_of(
            now, namespace, output.data.ids.take(np.arange(rows.start, rows.stop, dtype=np.uint32))
        )
        for output in rebuild.outputs
        for namespace, rows in output.data.namespaces
    ]
    tombstones = np.unique(np.concatenate([np.empty(0, np.int64), *found]))
    if len(tombstones) and not may_replace:
        raise Superseded(
            "other writes keep taking the numbers meant for the file's rows; give it an id column"
        )
    now = append_tombstones(rebuild.context.store, connection, now, tombstones)
    added = sum(segment.live.count for segment in rebuild.outputs)
    rebuild.publish(connection, now, Edit(imported_rows=added))
    return len(tombstones)
