"""A segment in the making: from new rows, or gathered out of other segments."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from nearkin import _native
from nearkin.arrays import Array, Floats, Integers, Positions, stretches
from nearkin.storage.container import Stream
from nearkin.storage.model_file import StoredModel
from nearkin.storage.section import Section
from nearkin.storage.segment import Coded, Segment, big_endian
from nearkin.storage.texts import Texts

_CHUNK_VALUES = 2**22


class Source(NamedTuple):
    segment: Segment
    positions: Positions


@dataclass(frozen=True)
class Draft:
    """With a model, the rows are sorted by list."""

    dimension: int
    ids: Texts
    metadata: Texts
    numbers: Integers
    vectors: Array | Stream | None
    model: StoredModel | None = None
    coded: Coded | None = None

    def __len__(self) -> int:
        return len(self.ids)

    def numbered_from(self, first: int) -> "Draft":
        return replace(self, numbers=np.arange(first, first + len(self)))

    def without_vectors(self) -> "Draft":
        return replace(self, vectors=None)

    def row_contents(self) -> dict[str, Array]:
        width = max(1, -(-int(self.numbers.max()).bit_length() // 8))
        return {
            **self.ids.contents("ids"),
            "by_id": self.ids.native.order(),
            "numbers": big_endian(self.numbers, width),
            "by_number": np.argsort(self.numbers, kind="stable").astype(np.uint32),
            **self.metadata.contents("metadata"),
        }

    def code_contents(self) -> dict[str, Array]:
        if self.model is None or self.coded is None:
            return {}
        lists, records = self.coded
        starts = np.searchsorted(lists, np.arange(self.model.model.lists + 1)).astype(np.uint32)
        return {
            "codes": _native.Codes.pack(records, starts.tolist()),
            "list_starts": starts,
        }

    def contents(self) -> dict[str, Array]:
        """Everything in one piece, in memory."""
        contents = self.row_contents() | self.code_contents()
        if isinstance(self.vectors, Stream):
            contents["vectors"] = np.concatenate(list(self.vectors.chunks))
        elif self.vectors is not None:
            contents["vectors"] = self.vectors
        return contents

    def in_memory(self) -> Segment:
        sections = {name: Section(array) for name, array in self.contents().items()}
        return Segment(sections, self.dimension, self.model)


def gather(
    sources: Sequence[Source],
    model: StoredModel | None,
    note_errors: Callable[[Floats], None] = lambda errors: None,
) -> Draft:
    """Rows that have this model's codes keep them; the rest are encoded from their vectors.

    `note_errors` is given the squared errors of those, a stretch at a time.
    """
    counts = [len(source.positions) for source in sources]
    order, coded = np.arange(sum(counts), dtype=np.uint32), None
    if model:
        parts = [part for source in sources for part in _encode(source, model, note_errors)]
        lists, records = (np.concatenate(column) for column in zip(*parts, strict=True))
        order = np.argsort(lists, kind="stable").astype(np.uint32)
        coded = Coded(lists[order], records[order])
    ids = Texts.joined([segment.ids.take(positions) for segment, positions in sources])
    metadata = Texts.joined([segment.metadata.take(positions) for segment, positions in sources])
    numbers = np.concatenate([segment.numbers(positions) for segment, positions in sources])
    return Draft(
        sources[0].segment.dimension,
        ids.take(order),
        metadata.take(order),
        numbers[order],
        _vectors(sources, order),
        model,
        coded,
    )


def _encode(
    source: Source, model: StoredModel, note_errors: Callable[[Floats], None]
) -> Iterator[Coded]:
    segment, positions = source
    for part in stretches(len(positions), _CHUNK_VALUES // segment.dimension):
        if segment.model and segment.model.id == model.id:
            yield segment.coded(positions[part])
        elif segment.vectors is not None:
            lists, records, errors = model.model.encode(segment.vectors.take(positions[part]))
            note_errors(errors)
            yield Coded(lists, records)
        else:
            raise ValueError("rows without vectors cannot move to another model")


def _vectors(sources: Sequence[Source], order: Positions) -> Stream | None:
    columns = [segment.vectors for segment, _ in sources if segment.vectors is not None]
    if len(columns) < len(sources):
        return None
    dtype, dimension = columns[0].dtype, columns[0].shape[1]

    def chunks() -> Iterator[Array]:
        owners = np.repeat(np.arange(len(sources)), [len(s.positions) for s in sources])[order]
        positions = np.concatenate([source.positions for source in sources])[order]
        for part in stretches(len(order), _CHUNK_VALUES // dimension):
            chunk = np.empty((part.stop - part.start, dimension), dtype)
            for owner in np.unique(owners[part]):
                here = owners[part] == owner
                chunk[here] = columns[owner].take(positions[part][here])
            yield chunk

    return Stream(dtype, (len(order), dimension), chunks())
