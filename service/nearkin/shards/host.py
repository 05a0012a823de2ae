"""Segments of which this process maps only the file of rows, and leaves the rest to Ray."""

from collections import defaultdict
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nearkin.arrays import Array, Positions
from nearkin.index_record import IndexRecord
from nearkin.search.assembly import Chosen, Efforts, HeldElsewhere, Searcher
from nearkin.search.snapshot import Piece, RowSet
from nearkin.shards.cluster import Cluster
from nearkin.shards.node import Address
from nearkin.shards.scatter import Scattered, Whereabouts
from nearkin.storage.draft import Source
from nearkin.storage.files import Files
from nearkin.storage.host import NoteEncoded, Outline, SegmentHost
from nearkin.storage.segment import Coded, Segment


@dataclass
class _Holder:
    """Reaches whichever node has a segment."""

    cluster: Cluster
    index: IndexRecord
    whereabouts: Whereabouts

    def ask(self, method: str, positions: Positions) -> Any:
        def attempt(nodes: frozenset[str]) -> Any:
            node = self.whereabouts.home(nodes)
            call = getattr(self.cluster.shard(node), method)
            pending = call.remote(self.index, self.whereabouts.address, positions)
            return self.cluster.result(node, pending)

        return self.cluster.retrying(attempt)


class _RemoteVectors:
    def __init__(self, holder: _Holder, rows: int) -> None:
        self._holder = holder
        self.dtype: np.dtype[Any] = np.dtype(holder.index.vector_type)
        self.shape: tuple[int, ...] = rows, holder.index.dimension
        self.nbytes = rows * holder.index.dimension * self.dtype.itemsize

    def take(self, positions: Positions) -> Array:
        if not len(positions):
            return np.empty((0, self.shape[1]), self.dtype)
        return np.array(self._holder.ask("vectors", positions))  # Ray's arrays are read-only


class RemoteSegment(HeldElsewhere):
    def __init__(self, files: Files, cluster: Cluster, outline: Outline, size: int) -> None:
        super().__init__(files.open(outline.keys[0]), outline.index.dimension, outline.model)
        alone = Whereabouts(Address.of(outline), frozenset([(outline.id, size)]))
        self.holder, self.nbytes = _Holder(cluster, outline.index, alone), size
        self.vectors = _RemoteVectors(self.holder, len(self)) if outline.has_vectors else None

    def coded(self, positions: Positions) -> Coded:
        return Coded(*map(np.array, self.holder.ask("coded", positions)))

    def scatter(self, k: int, chosen: Sequence[Chosen], efforts: Efforts) -> Searcher:
        elsewhere = {
            number: piece.segment.holder.whereabouts
            for number, (piece, _) in enumerate(chosen)
            if isinstance(piece.segment, RemoteSegment)
        }
        return Scattered(self.holder.cluster, self.holder.index, k, chosen, elsewhere, efforts)

    def one_machines_share(self, pieces: Sequence[Piece]) -> list[Piece]:
        nodes, shares = self.holder.cluster.nodes(), defaultdict(list)
        for piece in pieces:
            if isinstance(segment := piece.segment, RemoteSegment):
                shares[segment.holder.whereabouts.home(nodes)].append((piece, segment))
        share = max(shares.values(), key=lambda some: sum(piece.live.count for piece, _ in some))
        leader = share[0][1].holder.whereabouts
        return [replace(piece, segment=segment.following(leader)) for piece, segment in share]

    def following(self, leader: Whereabouts) -> "RemoteSegment":
        follower, own = copy(self), self.holder.whereabouts
        together = Whereabouts(own.address, leader.group, leader.address.segment_id)
        follower.holder = replace(self.holder, whereabouts=together)
        return follower


class RayHost(SegmentHost):
    def __init__(self, files: Files, address: str) -> None:
        super().__init__(files)
        self._cluster = Cluster(address, files.place)

    def open(self, outline: Outline, size: int) -> Segment:
        return RemoteSegment(self.files, self._cluster, outline, size)

    def require_room(self, size: int, purpose: str) -> None:
        """No one machine needs room for it all."""

    def keep_together(self, segments: Sequence[Segment]) -> None:
        remote = [segment for segment in segments if isinstance(segment, RemoteSegment)]
        group = frozenset((s.holder.whereabouts.address.segment_id, s.nbytes) for s in remote)
        for segment in remote:
            segment.holder.whereabouts = segment.holder.whereabouts._replace(group=group)

    def builds_at_once(self) -> int:
        return len(self._cluster.nodes())

    def build(self, outline: Outline, sources: Sequence[Source], note: NoteEncoded) -> Segment:
        remote = [(s, at) for s, at in sources if isinstance(s, RemoteSegment)]
        if not remote:  # new rows, which cost less to encode than to send
            size = super().build(outline, sources, note).nbytes
            self.files.release(outline.keys[1:])
            return self.open(outline, size)
        assert len(remote) == len(sources)
        inputs = [(s.holder.whereabouts.address, RowSet.at(len(s), at)) for s, at in remote]
        largest = max((segment for segment, _ in remote), key=lambda segment: segment.nbytes)
        near = largest.holder.whereabouts.home(self._cluster.nodes())
        built = self._cluster.build(near, outline.index, Address.of(outline), inputs)
        note(built.encoded_rows, built.encoded_error)
        return self.open(outline, built.size)
