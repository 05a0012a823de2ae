"""Changes to rows, and decisions: functions that work out a change from the latest snapshot.

`by_id` has the decisions that name their rows by id.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nearkin.arrays import Array, Integers, chunks
from nearkin.documents import Document, decode_metadata
from nearkin.errors import Invalid
from nearkin.index_record import UNNAMED
from nearkin.indexes.named_vectors import NamedVectors, with_named
from nearkin.search.filters import Filter
from nearkin.search.snapshot import Snapshot
from nearkin.settings import Settings
from nearkin.storage.model_file import StoredModel
from nearkin.storage.segments.builder import SegmentBuilder, Source, merge_rows
from nearkin.storage.segments.namespaces import Namespaces
from nearkin.storage.texts import Texts

_NONE = np.empty(0, np.int64)
_MOST_ENTRY_BYTES = 2**24


class Counts(NamedTuple):
    """How many rows a write added, and how many it removed or replaced."""

    added: int
    removed: int


class Change(NamedTuple):
    """The rows to add, which have yet to be numbered, and the numbers of the rows to remove."""

    builders: Sequence[SegmentBuilder]
    tombstones: Integers
    uncounted: int = 0  # how many of the tombstones its counts leave out

    @property
    def counts(self) -> Counts:
        return Counts(sum(map(len, self.builders)), len(self.tombstones) - self.uncounted)


# Runs under the index's lock, on its latest state.
Decide = Callable[[Snapshot], Change]


def numbers_at(sources: Iterable[Source]) -> Integers:
    return np.concatenate([_NONE, *(segment.numbers(positions) for segment, positions in sources)])


def numbers_of(snapshot: Snapshot, namespace: bytes, ids: Texts) -> Integers:
    return numbers_at(Source(segment, at) for segment, _, at in snapshot.locate(namespace, ids))


def latest_rows(
    namespaces: Sequence[bytes],
    ids: Sequence[bytes],
    vectors: Array,
    metadata: Sequence[bytes],
    named: Sequence[NamedVectors] = (),
) -> SegmentBuilder:
    """The last of the rows with each namespace and id, of which there must be some."""
    latest = {key: row for row, key in enumerate(zip(namespaces, ids, strict=True))}
    if len(latest) < len(ids) or len(set(namespaces)) > 1:
        rows = sorted(latest.values(), key=namespaces.__getitem__)
        namespaces, ids, metadata = ([c[row] for row in rows] for c in (namespaces, ids, metadata))
        vectors, named = vectors[rows], named and [named[row] for row in rows]
    builder = SegmentBuilder.of(Texts.of(ids), Texts.of(metadata), vectors, namespaces[0])
    if any(named):
        builder = with_named(builder, named)
    if namespaces[0] == namespaces[-1]:
        return builder
    return replace(builder, namespaces=Namespaces.of_ranks(*Texts.of(namespaces).distinct()))


def split_into_entries(builder: SegmentBuilder) -> list[SegmentBuilder]:
    """Log entries that are short enough for the database's driver to copy under the GIL."""
    builder = replace(
        builder, dense={name: dense.loaded() for name, dense in builder.dense.items()}
    )
    size = builder.ids.nbytes + builder.metadata.nbytes
    size += sum(dense.vector_bytes for dense in builder.dense.values())
    size += sum(column.nbytes for column in builder.sparse.values())
    if size <= _MOST_ENTRY_BYTES:
        return [builder]
    step = max(1, len(builder) * _MOST_ENTRY_BYTES // size)
    return [builder.between(rows) for rows in chunks(len(builder), step)]


def delete_then_upsert(deletion: Decide, addition: Decide) -> Decide:
    """Both as one change. It counts as removed the rows that the deletion takes, and no others."""

    def decide(snapshot: Snapshot) -> Change:
        deleted, added = deletion(snapshot).tombstones, addition(snapshot)
        tombstones = np.union1d(deleted, added.tombstones)
        return Change(added.builders, tombstones, uncounted=len(tombstones) - len(deleted))

    return decide


def matching(snapshot: Snapshot, namespace: bytes, condition: Filter | None) -> list[Source]:
    selected = snapshot.selector.each(namespace, condition)
    return [Source(segment, rows.positions()) for segment, rows in selected]


def delete_matching(namespace: bytes, condition: Filter | None) -> Decide:
    return lambda snapshot: Change([], numbers_at(matching(snapshot, namespace, condition)))


def rewrite_metadata(
    sources: Sequence[Source], edit: Callable[[bytes, bytes, Document], bytes], limits: Settings
) -> list[SegmentBuilder]:
    """The rows anew, each with its vector or, where only that is kept, its code.

    `edit` takes a row's namespace, id and metadata, and gives the metadata to store.
    """

    def edited(builder: SegmentBuilder) -> SegmentBuilder:
        documents, size = [], 0
        for namespace, rows in builder.namespaces:
            at = np.arange(rows.start, rows.stop, dtype=np.uint32)
            for row_id, stored in zip(builder.ids.get(at), builder.metadata.get(at), strict=True):
                documents.append(edit(namespace, row_id, decode_metadata(stored)))
                _check_size(size := size + len(documents[-1]), limits)
        return replace(builder, metadata=Texts.of(documents))

    check_rewritable(sources, limits)
    groups: defaultdict[StoredModel | None, list[Source]] = defaultdict(list)
    for source in sources:
        dense = source.segment.dense
        groups[dense.model if dense.vectors is None else None].append(source)
    builders = [edited(merge_rows(group, {UNNAMED: model})) for model, group in groups.items()]
    return [part for builder in builders for part in split_into_entries(builder)]


def check_rewritable(sources: Sequence[Source], limits: Settings) -> None:
    if (count := sum(len(at) for _, at in sources)) > limits.max_batch_rows:
        raise Invalid(
            f"the filter matches {count} rows, over the limit of {limits.max_batch_rows} for "
            "one update; narrow it, as by a range of $id"
        )
    _check_size(sum(len(at) * s.nbytes // len(s) for s, at in sources), limits)


def _check_size(size: int, limits: Settings) -> None:
    if size > limits.max_body_bytes:
        raise Invalid(
            f"the rows to update hold over {limits.max_body_bytes} bytes, the limit for one write; "
            "update fewer at a time"
        )
