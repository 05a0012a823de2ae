"""Where a stored segment's files are, and how they are opened."""

from collections.abc import Mapping
from typing import NamedTuple

from nearkin.index_record import UNNAMED, IndexRecord
from nearkin.storage.container import Contents
from nearkin.storage.files.base import Files
from nearkin.storage.segments.builder import SegmentBuilder, numbered
from nearkin.storage.segments.dense import DenseLayout, Models
from nearkin.storage.segments.segment import Segment
from nearkin.storage.segments.sparse import sparse_file, text_file


class SegmentDescriptor(NamedTuple):
    """Names a stored segment's files. It is plain data, so it can go to another machine."""

    index_id: str
    id: str
    dense: tuple[tuple[str, DenseLayout], ...]  # in the order of the names
    has_text: bool = False
    has_sparse: bool = False

    @classmethod
    def new(
        cls, index: IndexRecord, segment_id: str, models: Models, has_vectors: bool
    ) -> "SegmentDescriptor":
        """Describes a segment that is to have all the fields that the index now has."""
        ids = {name: m.id if (m := models.get(name)) else None for name in index.dimensions}
        dense = dense_layouts(ids, has_vectors)
        return cls(index.id, segment_id, dense, bool(index.analyzer), index.has_sparse)

    @property
    def model_ids(self) -> dict[str, str]:
        return {name: layout.model_id for name, layout in self.dense if layout.model_id}

    @property
    def keys(self) -> list[str]:
        """The file of rows, and then those of the fields."""
        return list(map(self._key, self._suffixes))

    @property
    def _suffixes(self) -> list[str]:
        files = {"rows": True, "text": self.has_text, "sparse": self.has_sparse}
        return [suffix for suffix, is_there in files.items() if is_there] + [
            numbered(suffix, number)
            for number, (_, layout) in enumerate(self.dense)
            for suffix in layout.suffixes
        ]

    def contents(self, index: IndexRecord, builder: SegmentBuilder) -> dict[str, Contents]:
        """What each of the files is to hold, by its key."""
        files = builder.files(is_small=index.keep_vectors == "none")
        if index.analyzer:
            files["text"] = text_file(builder.metadata, index.analyzer)
        files["sparse"] = sparse_file(builder.sparse)
        return {self._key(suffix): files[suffix] for suffix in self._suffixes}

    def open(self, files: Files, dimensions: Mapping[str, int], models: Models) -> Segment:
        containers = [files.open(key) for key in self.keys]
        sections = {name: section for opened in containers for name, section in opened.items()}
        return Segment(sections, dimensions, models, containers[0].version)

    def _key(self, suffix: str) -> str:
        return f"{self.index_id}-{self.id}.{suffix}"


def dense_layouts(
    model_ids: Mapping[str, str | None], has_vectors: bool
) -> tuple[tuple[str, DenseLayout], ...]:
    """Each dense field's layout. `has_vectors` is about the unnamed one; others always do."""
    return tuple(
        (name, DenseLayout(has_vectors or name != UNNAMED, model_ids[name]))
        for name in sorted(model_ids)
    )
