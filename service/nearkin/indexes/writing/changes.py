"""The ways to change rows, each as a decision that the writer takes under the index's lock."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from nearkin.arrays import Array, Integers, chunks
from nearkin.documents import Document, decode_metadata, encode_metadata, merge_patch
from nearkin.errors import Invalid
from nearkin.indexes.writing.writer import Change, Decide
from nearkin.search.filters import Filter
from nearkin.search.snapshot import Snapshot
from nearkin.settings import Settings
from nearkin.storage.model_file import StoredModel
from nearkin.storage.segments.builder import SegmentBuilder, Source, merge_rows
from nearkin.storage.texts import Texts

_NONE = np.empty(0, np.int64)
_ENTRY_BYTES = 2**24


def numbers_at(sources: Iterable[Source]) -> Integers:
    return np.concatenate([_NONE, *(segment.numbers(positions) for segment, positions in sources)])


def _sources(snapshot: Snapshot, namespace: bytes, ids: Texts) -> list[Source]:
    return [Source(segment, positions) for segment, _, positions in snapshot.locate(namespace, ids)]


def numbers_of(snapshot: Snapshot, namespace: bytes, ids: Texts) -> Integers:
    return numbers_at(_sources(snapshot, namespace, ids))


def latest_rows(
    namespace: bytes, ids: Sequence[bytes], vectors: Array, metadata: Sequence[bytes]
) -> SegmentBuilder:
    """Keeps the last of the rows with each id."""
    latest = {row_id: row for row, row_id in enumerate(ids)}
    if len(latest) < len(ids):
        rows = list(latest.values())
        ids, vectors, metadata = list(latest), vectors[rows], [metadata[row] for row in rows]
    return SegmentBuilder.of(Texts.of(ids), Texts.of(metadata), vectors, namespace)


def _split_into_entries(builder: SegmentBuilder) -> list[SegmentBuilder]:
    """Log entries that are short enough for the database's driver to copy under the GIL."""
    builder = replace(builder, dense=builder.dense.loaded())
    size = builder.ids.nbytes + builder.metadata.nbytes + builder.dense.vector_bytes
    if size <= _ENTRY_BYTES:
        return [builder]
    step = max(1, len(builder) * _ENTRY_BYTES // size)
    return [builder.between(rows) for rows in chunks(len(builder), step)]


def upsert(
    namespace: bytes, ids: Sequence[bytes], vectors: Array, metadata: Sequence[bytes]
) -> Decide:
    builder = latest_rows(namespace, ids, vectors, metadata)
    builders = _split_into_entries(builder) if ids else []
    return lambda snapshot: Change(builders, numbers_of(snapshot, namespace, builder.ids))


def delete_then_upsert(deletion: Decide, addition: Decide) -> Decide:
    """Both as one change. It counts as removed the rows that the deletion takes, and no others."""

    def decide(snapshot: Snapshot) -> Change:
        deleted, added = deletion(snapshot).tombstones, addition(snapshot)
        tombstones = np.union1d(deleted, added.tombstones)
        return Change(added.builders, tombstones, uncounted=len(tombstones) - len(deleted))

    return decide


def delete_ids(namespace: bytes, ids: Sequence[bytes]) -> Decide:
    wanted = Texts.of(list(set(ids)))
    return lambda snapshot: Change([], numbers_of(snapshot, namespace, wanted))


def delete_matching(namespace: bytes, condition: Filter) -> Decide:
    def decide(snapshot: Snapshot) -> Change:
        matching = (
            Source(s.data, s.select(namespace, condition).positions()) for s in snapshot.segments
        )
        return Change([], numbers_at(matching))

    return decide


def update_metadata(
    namespace: bytes, ids: Sequence[bytes], patches: Sequence[Document], limits: Settings
) -> Decide:
    """Rewrites each row with its vector or, where only that is kept, its code."""
    rows_of: defaultdict[bytes, list[int]] = defaultdict(list)
    for row, row_id in enumerate(ids):
        rows_of[row_id].append(row)
    wanted = Texts.of(list(rows_of))

    def patched(builder: SegmentBuilder) -> SegmentBuilder:
        everything, documents, size = np.arange(len(builder), dtype=np.uint32), [], 0
        for row_id, stored in zip(
            builder.ids.get(everything), builder.metadata.get(everything), strict=True
        ):
            document = decode_metadata(stored)
            for row in rows_of[row_id]:
                document = merge_patch(document, patches[row])
            where = f"items[{rows_of[row_id][-1]}].metadata, once merged,"
            documents.append(encode_metadata(document, where, limits))
            _check_size(size := size + len(documents[-1]), limits)
        return replace(builder, metadata=Texts.of(documents))

    def decide(snapshot: Snapshot) -> Change:
        sources = _sources(snapshot, namespace, wanted)
        _check_size(sum(len(at) * s.nbytes // len(s) for s, at in sources), limits)
        groups: defaultdict[StoredModel | None, list[Source]] = defaultdict(list)
        for source in sources:
            dense = source.segment.dense
            groups[dense.model if dense.vectors is None else None].append(source)
        builders = [patched(merge_rows(group, model)) for model, group in groups.items()]
        return Change(
            [part for builder in builders for part in _split_into_entries(builder)],
            numbers_at(sources),
        )

    return decide


def _check_size(size: int, limits: Settings) -> None:
    if size > limits.max_body_bytes:
        raise Invalid(
            f"the rows to update hold over {limits.max_body_bytes} bytes, the limit for one write; "
            "update fewer at a time"
        )
