"""Where a stored segment's files are, and how they are opened."""

from typing import NamedTuple

from nearkin.index_record import IndexRecord
from nearkin.storage.container import Contents
from nearkin.storage.files.base import Files
from nearkin.storage.model_file import StoredModel
from nearkin.storage.segments.builder import SegmentBuilder
from nearkin.storage.segments.dense import DenseLayout
from nearkin.storage.segments.segment import Segment


class SegmentDescriptor(NamedTuple):
    """Names a stored segment's files. It is plain data, so it can go to another machine."""

    index_id: str
    id: str
    dense: DenseLayout

    @property
    def keys(self) -> list[str]:
        """The file of rows, and then those of the fields."""
        return [self._key(suffix) for suffix in ("rows", *self.dense.suffixes)]

    def contents(self, index: IndexRecord, builder: SegmentBuilder) -> dict[str, Contents]:
        """What each of the files is to hold, by its key."""
        files = builder.files(is_small=index.keep_vectors == "none")
        return {self._key(suffix): files[suffix] for suffix in ("rows", *self.dense.suffixes)}

    def open(self, files: Files, dimension: int, model: StoredModel | None) -> Segment:
        containers = [files.open(key) for key in self.keys]
        sections = {name: section for opened in containers for name, section in opened.items()}
        return Segment(sections, dimension, model, containers[0].version)

    def _key(self, suffix: str) -> str:
        return f"{self.index_id}-{self.id}.{suffix}"
