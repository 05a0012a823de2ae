"""How a segment is made: from new rows, or by merging rows of other segments."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from nearkin.arrays import Array, Integers, Positions
from nearkin.index_record import UNNAMED
from nearkin.storage.container import Contents, Stream, whole
from nearkin.storage.merged_texts import AnyTexts, merge_texts
from nearkin.storage.section import Section
from nearkin.storage.segments.dense import Models, array_prefix
from nearkin.storage.segments.dense_builder import DenseBuilder, NoteEncoded
from nearkin.storage.segments.excerpts import choose_excerpts
from nearkin.storage.segments.namespaces import DEFAULT_NAMESPACE, Namespaces, merge_namespaces
from nearkin.storage.segments.postings import Postings
from nearkin.storage.segments.segment import Segment, big_endian
from nearkin.storage.segments.sparse import column_contents, merge_columns
from nearkin.storage.texts import Texts


class Source(NamedTuple):
    """Some rows of a segment."""

    segment: Segment
    positions: Positions


@dataclass(frozen=True)
class SegmentBuilder:
    """A segment that has yet to be written. Its rows must be by namespace, and then by number."""

    namespaces: Namespaces
    ids: Texts
    metadata: AnyTexts
    numbers: Integers
    dense: Mapping[str, DenseBuilder]  # by name
    sparse: Mapping[str, Texts] = field(default_factory=dict)  # the vectors, by name

    @classmethod
    def of(
        cls, ids: Texts, metadata: Texts, vectors: Array, namespace: bytes = DEFAULT_NAMESPACE
    ) -> "SegmentBuilder":
        namespaces = Namespaces.single(namespace, len(ids))
        dense = {UNNAMED: DenseBuilder(vectors.shape[1], vectors)}
        return cls(namespaces, ids, metadata, np.arange(len(ids)), dense)

    def __len__(self) -> int:
        return len(self.ids)

    def numbered_from(self, first: int) -> "SegmentBuilder":
        return replace(self, numbers=np.arange(first, first + len(self)))

    def between(self, rows: slice) -> "SegmentBuilder":
        positions = np.arange(rows.start, rows.stop, dtype=np.uint32)
        return SegmentBuilder(
            Namespaces.of_ranks(*merge_namespaces([(self.namespaces, positions)])),
            self.ids.take(positions),
            self.metadata.take(positions),
            self.numbers[rows],
            {name: dense.between(rows) for name, dense in self.dense.items()},
            {name: column.take(positions) for name, column in self.sparse.items()},
        )

    def files(self, is_small: bool) -> dict[str, Contents]:
        """Each file's contents, by its suffix. `is_small` is for an index of codes alone."""
        rows = self._row_contents() | Postings.build(self.metadata).contents()
        excerpts = [] if is_small else choose_excerpts((at for _, at in self.namespaces), len(self))
        return {"rows": rows, **self._dense_files(is_small, excerpts)}

    def _dense_files(self, is_small: bool, excerpts: Sequence[range] = ()) -> dict[str, Contents]:
        return {
            numbered(suffix, number): _prefixed(name, contents)
            for number, name in enumerate(sorted(self.dense))
            for suffix, contents in self.dense[name].files(is_small, excerpts).items()
        }

    def contents(self) -> dict[str, Array]:
        """Everything but the postings, together and in memory, as a log entry holds it."""
        contents = self._row_contents() | column_contents(self.sparse)
        for file in self._dense_files(is_small=True).values():
            contents |= file
        return {name: whole(array) for name, array in contents.items()}

    def in_memory(self, dimensions: Mapping[str, int] | None = None) -> Segment:
        """`dimensions` are the index's, which may have fields that none of these rows is in."""
        sections = {name: Section(array) for name, array in self.contents().items()}
        dimensions = dimensions or {name: dense.dimension for name, dense in self.dense.items()}
        return Segment(sections, dimensions, {name: d.model for name, d in self.dense.items()})

    def _row_contents(self) -> dict[str, Array | Stream]:
        numbers, orders = self.numbers, {"by_id": (by_id := self.ids.native.order())}
        if len(self.namespaces) > 1:
            orders["by_id"] = by_id[np.argsort(self.namespaces.ranks_at(by_id), kind="stable")]
            if (numbers[1:] < numbers[:-1]).any():
                orders["by_number"] = np.argsort(numbers).astype(np.uint32)
        width = max(1, -(-int(numbers.max()).bit_length() // 8))
        contents: dict[str, Array | Stream] = {
            **self.namespaces.contents(),
            **self.ids.contents("ids"),
            **orders,
            "numbers": big_endian(numbers, width),
            **self.metadata.contents("metadata"),
        }
        for name, dense in sorted(self.dense.items()):
            if name != UNNAMED or dense.is_held is not None:
                contents |= _prefixed(name, dense.row_contents())
        return contents


def numbered(suffix: str, number: int) -> str:
    """The suffix of a file of the dense field that has this place in the order of the names."""
    return f"{suffix}{number or ''}"


def _prefixed(name: str, contents: Contents) -> Contents:
    return {array_prefix(name) + key: array for key, array in contents.items()}


def merge_rows(
    sources: Sequence[Source],
    models: Models,
    note: NoteEncoded = lambda name, errors: None,
) -> SegmentBuilder:
    """The sources' rows as one segment, with these models' codes."""
    numbers = np.concatenate([segment.numbers(positions) for segment, positions in sources])
    names, ranks = merge_namespaces([(segment.namespaces, at) for segment, at in sources])
    order = np.lexsort((numbers, ranks)).astype(np.uint32)
    ids = Texts.joined([segment.ids.take(positions) for segment, positions in sources])
    metadata = merge_texts([(segment.metadata, at) for segment, at in sources], order)
    dense = {}
    for name in sources[0].segment.fields:
        fields = [(segment.fields[name], positions) for segment, positions in sources]
        dense[name] = DenseBuilder.merge(fields, order, models.get(name), partial(note, name))
    sparse = merge_columns([(segment.sparse.columns, at) for segment, at in sources], order)
    namespaces = Namespaces.of_ranks(names, ranks)
    return SegmentBuilder(namespaces, ids.take(order), metadata, numbers[order], dense, sparse)


def identities(sources: Sequence[Source]) -> Integers:
    """Per row of the sources, an integer that it shares with the rows of its namespace and id."""
    _, namespaces = merge_namespaces([(segment.namespaces, at) for segment, at in sources])
    _, ids = Texts.joined([segment.ids.take(at) for segment, at in sources]).distinct()
    return namespaces * len(ids) + ids
