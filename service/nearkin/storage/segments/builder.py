"""How a segment is made: from new rows, or by merging rows of other segments."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from nearkin.arrays import Array, Integers, Positions
from nearkin.storage.container import Contents, Stream
from nearkin.storage.model_file import StoredModel
from nearkin.storage.section import Section
from nearkin.storage.segments.dense import DenseBuilder, NoteEncoded
from nearkin.storage.segments.postings import Postings
from nearkin.storage.segments.segment import Segment, big_endian
from nearkin.storage.texts import Texts


class Source(NamedTuple):
    """Some rows of a segment."""

    segment: Segment
    positions: Positions


@dataclass(frozen=True)
class SegmentBuilder:
    """A segment that has yet to be written. Its rows' numbers must rise."""

    ids: Texts
    metadata: Texts
    numbers: Integers
    dense: DenseBuilder

    @classmethod
    def of(cls, ids: Texts, metadata: Texts, vectors: Array) -> "SegmentBuilder":
        return cls(ids, metadata, np.arange(len(ids)), DenseBuilder(vectors.shape[1], vectors))

    def __len__(self) -> int:
        return len(self.ids)

    def numbered_from(self, first: int) -> "SegmentBuilder":
        return replace(self, numbers=np.arange(first, first + len(self)))

    def between(self, rows: slice) -> "SegmentBuilder":
        positions = np.arange(rows.start, rows.stop, dtype=np.uint32)
        ids, metadata = self.ids.take(positions), self.metadata.take(positions)
        return SegmentBuilder(ids, metadata, self.numbers[rows], self.dense.between(rows))

    def files(self, is_small: bool) -> dict[str, Contents]:
        """Each file's contents, by its suffix. `is_small` is for an index of codes alone."""
        rows = self._row_contents() | Postings.build(self.metadata).contents()
        return {"rows": rows, **self.dense.files(is_small)}

    def contents(self) -> dict[str, Array]:
        """Everything but the postings, together and in memory, as a log entry holds it."""
        contents = self._row_contents()
        for file in self.dense.loaded().files(is_small=True).values():
            for name, array in file.items():
                assert not isinstance(array, Stream)
                contents[name] = array
        return contents

    def in_memory(self) -> Segment:
        sections = {name: Section(array) for name, array in self.contents().items()}
        return Segment(sections, self.dense.dimension, self.dense.model)

    def _row_contents(self) -> dict[str, Array]:
        width = max(1, -(-int(self.numbers[-1]).bit_length() // 8))
        return {
            **self.ids.contents("ids"),
            "by_id": self.ids.native.order(),
            "numbers": big_endian(self.numbers, width),
            **self.metadata.contents("metadata"),
        }


def merge_rows(
    sources: Sequence[Source],
    model: StoredModel | None,
    note: NoteEncoded = lambda errors: None,
) -> SegmentBuilder:
    """The sources' rows as one segment, with this model's codes."""
    numbers = np.concatenate([segment.numbers(positions) for segment, positions in sources])
    order = np.argsort(numbers, kind="stable").astype(np.uint32)
    ids = Texts.joined([segment.ids.take(positions) for segment, positions in sources])
    metadata = Texts.joined([segment.metadata.take(positions) for segment, positions in sources])
    fields = [(segment.dense, positions) for segment, positions in sources]
    dense = DenseBuilder.merge(fields, order, model, note)
    return SegmentBuilder(ids.take(order), metadata.take(order), numbers[order], dense)
