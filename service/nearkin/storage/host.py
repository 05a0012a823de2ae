"""Where segments are opened and built: here, unless `shards.host` takes this class's place."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from nearkin.arrays import Floats
from nearkin.index_record import IndexRecord
from nearkin.storage.container import serialize
from nearkin.storage.draft import Source, gather
from nearkin.storage.files import Files
from nearkin.storage.model_file import StoredModel
from nearkin.storage.segment import Segment
from nearkin.storage.segment_files import open_segment, segment_contents, segment_keys

# Told of rows as they are encoded: how many, and the sum of their squared errors.
NoteEncoded = Callable[[int, float], None]


@dataclass(frozen=True)
class Outline:
    """What it takes to find a segment's files."""

    index: IndexRecord
    id: str
    has_vectors: bool
    model: StoredModel | None

    @property
    def keys(self) -> list[str]:
        return segment_keys(self.index.id, self.id, self.has_vectors, self.model is not None)


class SegmentHost:
    def __init__(self, files: Files) -> None:
        self.files = files

    def open(self, outline: Outline, size: int) -> Segment:
        return open_segment(self.files, outline.keys, outline.index.dimension, outline.model)

    def require_room(self, size: int, purpose: str) -> None:
        """For segments of this size to be open at once."""
        self.files.require_room(size, purpose)

    def keep_together(self, segments: Sequence[Segment]) -> None:
        """Says that these are searched as one index."""

    def builds_at_once(self) -> int:
        return 1

    def build(self, outline: Outline, sources: Sequence[Source], note: NoteEncoded) -> Segment:
        """Writes the rows to the outline's files, which have been reserved."""

        def note_errors(errors: Floats) -> None:
            note(len(errors), float(errors.sum(dtype=np.float64)))

        draft = gather(sources, outline.model, note_errors)
        draft = draft if outline.has_vectors else draft.without_vectors()
        for key, content in segment_contents(outline.index.id, outline.id, draft).items():
            self.files.write(key, serialize(content), reserved=True)
        return open_segment(self.files, outline.keys, outline.index.dimension, outline.model)
