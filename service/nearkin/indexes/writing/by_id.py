"""Writes that name their rows by id. They are values, so that many can be decided as one."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from nearkin.arrays import Array
from nearkin.documents import Document, encode_metadata, merge_patch
from nearkin.indexes.named_vectors import NamedVectors
from nearkin.indexes.writing.changes import (
    Change,
    Counts,
    latest_rows,
    numbers_at,
    rewrite_metadata,
    split_into_entries,
)
from nearkin.search.snapshot import Snapshot
from nearkin.settings import Settings
from nearkin.storage.segments.builder import SegmentBuilder, Source
from nearkin.storage.texts import Texts


@dataclass
class ById(ABC):
    """A decision about the rows with these ids. Those that are stored now are removed."""

    namespace: bytes
    ids: Sequence[bytes]

    def __call__(self, snapshot: Snapshot) -> Change:
        return self.decide_all([self], snapshot)[0]

    @classmethod
    def decide_all(cls, writes: Sequence[Self], snapshot: Snapshot) -> tuple[Change, list[Counts]]:
        """One change that does what the writes would do in turn, and what each would count."""
        named: defaultdict[bytes, set[bytes]] = defaultdict(set)
        for write in writes:
            named[write.namespace].update(write.ids)
        sources: list[Source] = []
        stored: dict[bytes, set[bytes]] = {namespace: set() for namespace in named}
        for namespace, ids in zip(named, map(list, named.values()), strict=True):
            for segment, indices, positions in snapshot.locate(namespace, Texts.of(ids)):
                sources.append(Source(segment, positions))
                stored[namespace].update(map(ids.__getitem__, indices.tolist()))
        change = Change(cls._new_rows(writes, sources), numbers_at(sources))
        return change, [write._count(stored[write.namespace]) for write in writes]

    @classmethod
    @abstractmethod
    def _new_rows(cls, writes: Sequence[Self], removed: list[Source]) -> list[SegmentBuilder]: ...

    @abstractmethod
    def _count(self, stored: set[bytes]) -> Counts:
        """Given the ids that are stored before it, which it changes to those stored after it."""


@dataclass
class Upsert(ById):
    """Adds a row for each id, in place of any that had it."""

    vectors: Array
    metadata: Sequence[bytes]
    named: Sequence[NamedVectors] = ()  # or none, if no row has any

    def only(self, rows: list[int]) -> "Upsert":
        ids, metadata = ([column[row] for row in rows] for column in (self.ids, self.metadata))
        named = self.named and [self.named[row] for row in rows]
        return Upsert(self.namespace, ids, self.vectors[rows], metadata, named)

    @classmethod
    def _new_rows(cls, writes: Sequence[Self], removed: list[Source]) -> list[SegmentBuilder]:
        if not (writes := [write for write in writes if write.ids]):
            return []
        rows = latest_rows(
            [write.namespace for write in writes for _ in write.ids],
            [row_id for write in writes for row_id in write.ids],
            np.concatenate([write.vectors for write in writes])
            if writes[1:]
            else writes[0].vectors,
            [document for write in writes for document in write.metadata],
            [row for write in writes for row in write.named or [NamedVectors()] * len(write.ids)],
        )
        return split_into_entries(rows)

    def _count(self, stored: set[bytes]) -> Counts:
        ids = set(self.ids)
        replaced = len(ids & stored)
        stored |= ids
        return Counts(len(ids), replaced)


class Delete(ById):
    """Removes the rows."""

    @classmethod
    def _new_rows(cls, writes: Sequence[Self], removed: list[Source]) -> list[SegmentBuilder]:
        return []

    def _count(self, stored: set[bytes]) -> Counts:
        stored -= (found := stored.intersection(self.ids))
        return Counts(0, len(found))


@dataclass
class Update(ById):
    """Merges a patch for each id into the metadata of its row, if there is one."""

    patches: Sequence[Document]
    limits: Settings

    @classmethod
    def _new_rows(cls, writes: Sequence[Self], removed: list[Source]) -> list[SegmentBuilder]:
        patches_of: defaultdict[tuple[bytes, bytes], list[tuple[Self, int]]] = defaultdict(list)
        for write in writes:
            for row, row_id in enumerate(write.ids):
                patches_of[write.namespace, row_id].append((write, row))

        def patched(namespace: bytes, row_id: bytes, document: Document) -> bytes:
            for write, row in patches_of[namespace, row_id]:
                document = merge_patch(document, write.patches[row])
            return encode_metadata(document, f"items[{row}].metadata, once merged,", write.limits)

        return rewrite_metadata(removed, patched, writes[0].limits)

    def _count(self, stored: set[bytes]) -> Counts:
        found = len(stored.intersection(self.ids))
        return Counts(found, found)
