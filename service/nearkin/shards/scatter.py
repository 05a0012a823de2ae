"""One search over many nodes: each has its share of the segments. The log's tail stays here."""

import uuid
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import ray

from nearkin.arrays import Floats, Integers
from nearkin.index_record import IndexRecord
from nearkin.search.assembly import Chosen, Efforts, assemble
from nearkin.search.snapshot import RowSet
from nearkin.shards.cluster import Cluster
from nearkin.shards.merge import Merged
from nearkin.shards.node import Address, Found, Order, Portion, find
from nearkin.shards.placement import Group, place

_INLINE_BYTES = 2**14
_sent: WeakKeyDictionary[RowSet, Any] = WeakKeyDictionary()


class Whereabouts(NamedTuple):
    address: Address
    group: Group
    follows: str | None = None  # the id of a segment whose node it shares, wherever that is

    def home(self, nodes: frozenset[str]) -> str:
        return place(self.group, nodes)[self.follows or self.address.segment_id]


class _Share(NamedTuple):
    numbers: Integers  # of its pieces, among all that were chosen
    name: str
    order: Any


class Scattered:
    def __init__(
        self,
        cluster: Cluster,
        index: IndexRecord,
        k: int,
        chosen: Sequence[Chosen],
        elsewhere: dict[int, Whereabouts],
        efforts: Efforts,
    ) -> None:
        self._cluster, self._index, self._k, self._chosen = cluster, index, k, chosen
        self._elsewhere, self._efforts = elsewhere, efforts
        self._here = np.array([n for n in range(len(chosen)) if n not in elsewhere], np.int64)
        tail = [chosen[number] for number in self._here]
        self._local = assemble(index.metric, index.dimension, k, tail, efforts)
        self._shared: tuple[frozenset[str], dict[str, _Share]] = frozenset(), {}

    def search(self, queries: Floats, left_out: Integers | None = None) -> Merged:
        places = np.empty((len(queries), 0), np.int64) if left_out is None else left_out
        parts = self._cluster.retrying(lambda nodes: self._search(nodes, queries, places))
        return Merged([piece.segment for piece, _ in self._chosen], parts)

    def _search(self, nodes: frozenset[str], queries: Floats, left_out: Integers) -> list[Found]:
        shares, cluster = self._shares(nodes), self._cluster
        pending = {
            node: cluster.shard(node).search.remote(
                share.name, [share.order], queries, _within(share.numbers, left_out)
            )
            for node, share in shares.items()
        }
        parts = [(self._here, find(self._local, queries, _within(self._here, left_out)))]
        parts += [(shares[node].numbers, cluster.result(node, p)) for node, p in pending.items()]
        return [
            found._replace(places=_among_all(numbers, found.places)) for numbers, found in parts
        ]

    def _shares(self, nodes: frozenset[str]) -> dict[str, _Share]:
        shared_among, shares = self._shared
        if shared_among != nodes:
            numbers = defaultdict(list)
            for number, whereabouts in self._elsewhere.items():
                if self._chosen[number].rows.count:
                    numbers[whereabouts.home(nodes)].append(number)
            shares = {node: self._share(some) for node, some in numbers.items()}
            self._shared = nodes, shares
        return shares

    def _share(self, numbers: list[int]) -> _Share:
        portions = []
        for number in numbers:
            piece, rows = self._chosen[number]
            address = self._elsewhere[number].address
            portions.append(Portion(address, piece.live.count, _for_sending(rows)))
        efforts = {stored.id: effort for stored, effort in self._efforts.items()}
        order = Order(self._index, self._k, portions, efforts)
        return _Share(np.array(numbers), uuid.uuid4().hex, ray.put(order))


def _for_sending(rows: RowSet) -> Any:
    if rows.bits is None or rows.bits.nbytes <= _INLINE_BYTES:
        return rows
    if rows not in _sent:
        _sent[rows] = ray.put(rows)
    return _sent[rows]


def _within(numbers: Integers, places: Integers) -> Integers:
    """Renumbers places for a plan that has only these pieces, dropping the others."""
    if not places.size:
        return places
    ranks = np.searchsorted(numbers, places >> 32)
    return np.sort(np.where(np.isin(places >> 32, numbers), ranks << 32 | places & 0xFFFFFFFF, -1))


def _among_all(numbers: Integers, places: Integers) -> Integers:
    renumbered = np.append(numbers, -1)[places >> 32] << 32 | places & 0xFFFFFFFF
    return np.where(places < 0, -1, renumbered)
