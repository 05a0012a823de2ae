"""Where a stored segment's files are, and how they are opened."""

from typing import NamedTuple

from nearkin.index_record import IndexRecord
from nearkin.storage.container import Contents
from nearkin.storage.files.base import Files
from nearkin.storage.model_file import StoredModel
from nearkin.storage.segments.builder import SegmentBuilder
from nearkin.storage.segments.dense import DenseLayout
from nearkin.storage.segments.segment import Segment
from nearkin.storage.segments.sparse import sparse_file, text_file


class SegmentDescriptor(NamedTuple):
    """Names a stored segment's files. It is plain data, so it can go to another machine."""

    index_id: str
    id: str
    dense: DenseLayout
    has_text: bool = False
    has_sparse: bool = False

    @classmethod
    def new(cls, index: IndexRecord, segment_id: str, dense: DenseLayout) -> "SegmentDescriptor":
        """Of a segment that is to have all the fields that the index now has."""
        return cls(index.id, segment_id, dense, bool(index.analyzer), bool(index.vectors))

    @property
    def keys(self) -> list[str]:
        """The file of rows, and then those of the fields."""
        return list(map(self._key, self._suffixes))

    @property
    def _suffixes(self) -> list[str]:
        files = {"rows": True, "text": self.has_text, "sparse": self.has_sparse}
        return [suffix for suffix, is_there in files.items() if is_there] + self.dense.suffixes

    def contents(self, index: IndexRecord, builder: SegmentBuilder) -> dict[str, Contents]:
        """What each of the files is to hold, by its key."""
        files = builder.files(is_small=index.keep_vectors == "none")
        if index.analyzer:
            files["text"] = text_file(builder.metadata, index.analyzer)
        files["sparse"] = sparse_file(builder.sparse)
        return {self._key(suffix): files[suffix] for suffix in self._suffixes}

    def open(self, files: Files, dimension: int, model: StoredModel | None) -> Segment:
        containers = [files.open(key) for key in self.keys]
        sections = {name: section for opened in containers for name, section in opened.items()}
        return Segment(sections, dimension, model, containers[0].version)

    def _key(self, suffix: str) -> str:
        return f"{self.index_id}-{self.id}.{suffix}"
