"""Decisions that depend on what rows hold: updates of metadata or vectors, and writes in turn."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from nearkin.documents import Document, encode_metadata
from nearkin.errors import Invalid
from nearkin.index_record import UNNAMED, IndexRecord
from nearkin.indexes import reading
from nearkin.indexes.loading import apply_entries
from nearkin.indexes.named_vectors import NamedVectors
from nearkin.indexes.reading import Row
from nearkin.indexes.writing.by_id import Upsert
from nearkin.indexes.writing.changes import (
    Change,
    Decide,
    check_rewritable,
    matching,
    numbers_at,
    rewrite_metadata,
)
from nearkin.search.filters import Filter
from nearkin.search.snapshot import Snapshot
from nearkin.settings import Settings
from nearkin.sparse_vectors import SparseVector
from nearkin.storage.segments.builder import Source
from nearkin.storage.texts import Texts

NO_CHANGE = Change([], numbers_at([]))


@dataclass(frozen=True)
class Target:
    """The rows of a namespace that have one of the ids, if there are any, and match the filter."""

    namespace: bytes
    ids: Sequence[bytes] | None = None
    condition: Filter | None = None

    def sources(self, snapshot: Snapshot) -> list[Source]:
        if self.ids is None:
            return matching(snapshot, self.namespace, self.condition)
        ids = Texts.of(list(set(self.ids)))
        found = {segment: at for segment, _, at in snapshot.locate(self.namespace, ids)}
        if self.condition:
            selected = snapshot.selector.each(self.namespace, self.condition)
            found = {s: rows.among(found[s]) for s, rows in selected if s in found}
        return [Source(segment, at) for segment, at in found.items() if len(at)]

    def ids_in(self, snapshot: Snapshot) -> set[bytes]:
        return {row_id for segment, at in self.sources(snapshot) for row_id in segment.ids.get(at)}


def upsert_of(
    index: IndexRecord,
    namespace: bytes,
    ids: Sequence[bytes],
    metadata: Sequence[bytes],
    rows: Sequence[NamedVectors],
) -> Upsert:
    """An upsert of rows that hold their unnamed vector, if any, among the named ones."""
    vectors, named = np.zeros((len(rows), index.dimension), index.vector_type), []
    for number, row in enumerate(rows):
        dense = dict(row.dense)
        if (unnamed := dense.pop(UNNAMED, None)) is not None:
            vectors[number] = unnamed
        elif index.keep_vectors == "none" and index.dimension:
            raise Invalid("an index that keeps only codes needs the vector of each row it writes")
        named.append(NamedVectors(dense, row.sparse, unnamed is None and bool(index.dimension)))
    return Upsert(namespace, ids, vectors, metadata, named if any(named) else ())


def upsert_if(upsert: Upsert, may_add: bool, replaceable: Target | None) -> Decide:
    """An upsert that replaces only `replaceable` rows, and adds new ones only if `may_add`."""

    def decide(snapshot: Snapshot) -> Change:
        stored = Target(upsert.namespace, upsert.ids).ids_in(snapshot)
        allowed = replaceable.ids_in(snapshot) if replaceable else set()
        rows = [
            row
            for row, row_id in enumerate(upsert.ids)
            if (row_id in allowed if row_id in stored else may_add)
        ]
        return upsert.only(rows)(snapshot)

    return decide


def update_metadata(
    target: Target, edit: Callable[[Document], Document], limits: Settings
) -> Decide:
    def edited(_: bytes, row_id: bytes, document: Document) -> bytes:
        where = f"the metadata of {row_id.decode()!r}, once changed,"
        return encode_metadata(edit(document), where, limits)

    def decide(snapshot: Snapshot) -> Change:
        sources = target.sources(snapshot)
        return Change(rewrite_metadata(sources, edited, limits), numbers_at(sources))

    return decide


def update_vectors(
    target: Target, added: Mapping[bytes, NamedVectors], removed: Collection[str], limits: Settings
) -> Decide:
    """Gives each row the vectors that are added for its id, and takes away those of some names."""

    def decide(snapshot: Snapshot) -> Change:
        check_rewritable(sources := target.sources(snapshot), limits)
        rows = [Row(segment, position) for segment, at in sources for position in at.tolist()]
        ids, edited = list(reading.ids_of(rows)), _vectors_in(rows, snapshot.index)
        for row_id, vectors in zip(ids, edited, strict=True):
            if own := added.get(row_id):
                vectors.update(own)
            for name in removed:
                vectors.dense.pop(name, None)
                vectors.sparse.pop(name, None)
        metadata = list(reading.metadata_of(rows))
        return upsert_of(snapshot.index, target.namespace, ids, metadata, edited)(snapshot)

    return decide


def _vectors_in(rows: Sequence[Row], index: IndexRecord) -> list[NamedVectors]:
    """As they are stored, the unnamed one among them. One that is only a code is left out."""
    found, types = [], {field.field_name: field.vector_type for field in index.fields}
    for row, unnamed, named in zip(
        rows, reading.vectors_of(rows), reading.named_vectors_of(rows), strict=True
    ):
        if len(unnamed) and row.segment.dense.vectors is not None:
            named[UNNAMED] = unnamed
        found.append(vectors := NamedVectors())
        for name, vector in named.items():
            if isinstance(vector, SparseVector):
                vectors.sparse[name] = vector.pack()
            else:
                vectors.dense[name] = vector.astype(types[name])
    return found


def in_turn(decisions: Sequence[Decide], limits: Settings) -> Decide:
    """One change that does what the decisions would, each on the rows that the last one left."""

    def unchanged(_: bytes, row_id: bytes, document: Document) -> bytes:
        return encode_metadata(document, "metadata", limits)

    def decide(snapshot: Snapshot) -> Change:
        first = number = snapshot.index.next_number
        tombstones = [NO_CHANGE.tombstones]
        for decision in decisions:
            change, added = decision(snapshot), []
            for builder in change.builders:
                segment = builder.numbered_from(number).in_memory(snapshot.index.dimensions)
                added.append((snapshot.index.version, segment))
                number += len(builder)
            segments = apply_entries(snapshot.segments, added, change.tombstones)
            snapshot = replace(snapshot, segments=segments)
            tombstones.append(change.tombstones[change.tombstones < first])
        tail = (segment.source() for segment in snapshot.searched if segment.id is None)
        new = (Source(segment, at[segment.numbers(at) >= first]) for segment, at in tail)
        sources = [source for source in new if len(source.positions)]
        return Change(rewrite_metadata(sources, unchanged, limits), np.concatenate(tombstones))

    return decisions[0] if len(decisions) == 1 else decide
