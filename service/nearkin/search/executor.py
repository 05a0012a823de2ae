"""Where segments are opened, built and searched. Nothing above this seam knows which machine."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from nearkin import _native
from nearkin.arrays import Metric
from nearkin.index_record import IndexRecord
from nearkin.search.answers import NarrowableSearcher
from nearkin.search.effort import Effort
from nearkin.search.selection import LiveSegment, Selection
from nearkin.storage.container import serialize
from nearkin.storage.files.base import Files
from nearkin.storage.model_file import StoredModel
from nearkin.storage.segments.builder import Source, merge_rows
from nearkin.storage.segments.dense import Models
from nearkin.storage.segments.dense_builder import NoteEncoded
from nearkin.storage.segments.descriptor import SegmentDescriptor
from nearkin.storage.segments.segment import Segment


class Retrieval(NamedTuple):
    """The part of a plan that an executor runs: find the k nearest of the selected rows.

    Segments whose model has an effort are probed, and the rest are scored exactly.
    """

    metric: Metric
    dimension: int
    k: int
    selections: Sequence[Selection]
    efforts: Mapping[StoredModel, Effort]


class Executor:
    """Does the work on segments in this process. `shards.executor` has Ray do it instead."""

    def __init__(self, files: Files) -> None:
        self.files = files

    def open(
        self, index: IndexRecord, stored: SegmentDescriptor, models: Models, size: int
    ) -> Segment:
        return stored.open(self.files, index.dimensions, models)

    def build(
        self,
        index: IndexRecord,
        output: SegmentDescriptor,
        models: Models,
        sources: Sequence[Source],
        note: NoteEncoded,
    ) -> Segment:
        """Writes the rows to the output's files, which must have been reserved."""
        for key, contents in output.contents(index, merge_rows(sources, models, note)).items():
            self.files.write(key, serialize(contents), reserved=True)
        return output.open(self.files, index.dimensions, models)

    def builds_at_once(self) -> int:
        return 1

    def require_room(self, size: int, purpose: str) -> None:
        """Refuses if segments of this size could never be open at once."""
        self.files.require_room(size, purpose)

    def spread(self, segments: Sequence[LiveSegment]) -> list[LiveSegment]:
        """The same segments, shared evenly among the machines, to be searched as one index."""
        return list(segments)

    def one_machines_share(self, segments: Sequence[LiveSegment]) -> list[LiveSegment]:
        """As many of the segments as one machine has, and which will stay on one machine."""
        return list(segments)

    def searcher(self, retrieval: Retrieval) -> NarrowableSearcher:
        metric, dimension, k, selections, efforts = retrieval
        models = [selection.segment.dense.model for selection in selections]
        probes = [
            _native.Probe(stored.model.native, numbers, effort.native())
            for stored, effort in efforts.items()
            if (numbers := [number for number, model in enumerate(models) if model is stored])
        ]
        native = [selection.native() for selection in selections]
        return _native.Plan(_native.Metric[metric], dimension, k, native, probes)
