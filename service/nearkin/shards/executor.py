"""The executor that leaves segments' dense fields to Ray's nodes, and maps their other files."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from nearkin.arrays import Array, Positions
from nearkin.index_record import IndexRecord
from nearkin.quantize.model import Entries
from nearkin.search.answers import NarrowableSearcher
from nearkin.search.executor import Executor, Retrieval
from nearkin.search.selection import LiveSegment, RowSet
from nearkin.shards.cluster import Cluster
from nearkin.shards.placement import Placement
from nearkin.shards.scatter import Scatter
from nearkin.storage.files.base import Files
from nearkin.storage.segments.builder import Source
from nearkin.storage.segments.dense import DenseField, Models
from nearkin.storage.segments.dense_builder import NoteEncoded
from nearkin.storage.segments.descriptor import SegmentDescriptor
from nearkin.storage.segments.segment import Segment


class _RemoteField(DenseField):
    """A dense field that is read by asking the node that has it."""

    def __init__(
        self, cluster: Cluster, placement: Placement, name: str, here: DenseField, rows: int
    ) -> None:
        """`here` has the field's model and its slots."""
        super().__init__({"slots": here.slots} if here.slots else {}, here.dimension, here.model)
        self.placement, self._ask = placement, partial(cluster.ask, placement, name)
        if dict(placement.descriptor.dense)[name].has_vectors:
            self.vectors = _RemoteVectors(self._ask, placement.record.using(name), rows)

    def coded(self, positions: Positions) -> Entries:
        return Entries(*map(np.array, self._ask("coded", positions)))


class _RemoteVectors:
    def __init__(self, ask: Callable[[str, Positions], Any], index: IndexRecord, rows: int) -> None:
        self._ask = ask
        self.dtype: np.dtype[Any] = np.dtype(index.vector_type)
        self.shape: tuple[int, ...] = rows, index.dimension
        self.nbytes = rows * index.vector_bytes

    def take(self, positions: Positions) -> Array:
        if not len(positions):
            return np.empty((0, self.shape[1]), self.dtype)
        return np.array(self._ask("vectors", positions))  # Ray's arrays are read-only


def _placements(segments: Sequence[Segment]) -> dict[int, Placement]:
    """Where each segment is, by its number. Those of the log's tail are on no node."""
    fields = enumerate(segment.dense for segment in segments)
    return {number: field.placement for number, field in fields if isinstance(field, _RemoteField)}


class RayExecutor(Executor):
    """An executor that has the nodes of a Ray cluster search and merge stored segments."""

    def __init__(self, files: Files, address: str) -> None:
        super().__init__(files)
        self._cluster = Cluster(address, files.location)

    def open(
        self, index: IndexRecord, stored: SegmentDescriptor, models: Models, size: int
    ) -> Segment:
        rows = super().open(index, stored._replace(dense=()), models, size)
        rows.nbytes = size
        return self._placed(rows, Placement(index, stored, frozenset([(stored.id, size)])))

    def _placed(self, segment: Segment, placement: Placement) -> Segment:
        """A new segment with the same rows, since other snapshots may be using this one."""
        fields: dict[str, DenseField] = {
            name: _RemoteField(self._cluster, placement, name, field, len(segment))
            for name, field in segment.fields.items()
        }
        return segment.having(fields, segment.field_name)

    def build(
        self,
        index: IndexRecord,
        output: SegmentDescriptor,
        models: Models,
        sources: Sequence[Source],
        note: NoteEncoded,
    ) -> Segment:
        placements = _placements([source.segment for source in sources])
        if not placements:  # new rows, which cost less to encode than to send
            size = super().build(index, output, models, sources, note).nbytes
            self.files.release(output.keys[len(output._replace(dense=()).keys) :])
            return self.open(index, output, models, size)
        inputs = [
            (placements[number].descriptor, RowSet.at(len(segment), positions))
            for number, (segment, positions) in enumerate(sources)
        ]
        largest = max(placements, key=lambda number: sources[number].segment.nbytes)
        near = placements[largest].home(self._cluster.nodes())
        built = self._cluster.build(near, index, output, inputs)
        for name, errors in built.errors.items():
            note(name, errors)
        return self.open(index, output, models, built.size)

    def builds_at_once(self) -> int:
        return len(self._cluster.nodes())

    def require_room(self, size: int, purpose: str) -> None:
        """Does nothing, since no one machine needs room for all the segments."""

    def spread(self, segments: Sequence[LiveSegment]) -> list[LiveSegment]:
        placements = _placements([segment.data for segment in segments])
        group = frozenset((p.descriptor.id, segments[n].data.nbytes) for n, p in placements.items())
        return [self._moved(segment, group=group) for segment in segments]

    def one_machines_share(self, segments: Sequence[LiveSegment]) -> list[LiveSegment]:
        if not (placements := _placements([segment.data for segment in segments])):
            return list(segments)
        nodes, shares = self._cluster.nodes(), defaultdict(list)
        for number, placement in placements.items():
            shares[placement.home(nodes)].append(number)
        share = max(
            shares.values(), key=lambda numbers: sum(segments[n].live.count for n in numbers)
        )
        leader = placements[share[0]]
        return [
            self._moved(segments[n], group=leader.group, follows=leader.descriptor.id)
            for n in share
        ]

    def _moved(self, segment: LiveSegment, **changes: Any) -> LiveSegment:
        """Requires a segment that is on a node."""
        placement = _placements([segment.data])[0]._replace(**changes)
        return replace(segment, data=self._placed(segment.data, placement))

    def searcher(self, retrieval: Retrieval) -> NarrowableSearcher:
        placements = _placements([selection.segment for selection in retrieval.selections])
        if not placements:
            return super().searcher(retrieval)
        return Scatter(self._cluster, retrieval, placements, super().searcher)
