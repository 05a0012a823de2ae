"""One search over many nodes: each has its share of the segments. The log's tail stays here."""

import uuid
from collections import defaultdict
from collections.abc import Callable
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import ray

from nearkin import _native
from nearkin.arrays import Floats, Integers
from nearkin.search.answers import RowAddresses, Searcher
from nearkin.search.executor import Retrieval
from nearkin.search.selection import RowSet, Selection
from nearkin.shards.cluster import Cluster
from nearkin.shards.merge import MergedAnswers
from nearkin.shards.node import NodeAnswers, NodeRetrieval, NodeSelection, find
from nearkin.shards.placement import Placement

_INLINE_BYTES = 2**14
_sent: WeakKeyDictionary[RowSet, Any] = WeakKeyDictionary()


class _Share(NamedTuple):
    """One node's part of a retrieval."""

    numbers: list[int]  # of its selections, among all
    name: str
    retrieval: Any  # a reference to a NodeRetrieval


class Scatter:
    """A searcher that sends each selection with a placement to its node, and runs the rest here."""

    def __init__(
        self,
        cluster: Cluster,
        retrieval: Retrieval,
        placements: dict[int, Placement],
        local_searcher: Callable[[Retrieval], Searcher],
    ) -> None:
        self._cluster, self._retrieval, self._placements = cluster, retrieval, placements
        self._local_searcher = local_searcher
        self._here = [n for n in range(len(retrieval.selections)) if n not in placements]
        tail = [retrieval.selections[number] for number in self._here]
        self._local = local_searcher(retrieval._replace(selections=tail))
        self._shared: tuple[frozenset[str], dict[str, _Share]] = frozenset(), {}

    def narrowed(self, selected: _native.Selected) -> "Scatter":
        selections = [
            Selection(
                segment,
                live if rows.count() == live.count else RowSet.at(live.size, rows.positions()),
            )
            for (segment, live), rows in zip(
                self._retrieval.selections, selected.rows(), strict=True
            )
        ]
        retrieval = self._retrieval._replace(selections=selections)
        return Scatter(self._cluster, retrieval, self._placements, self._local_searcher)

    def search(self, queries: Floats, left_out: Integers | None = None) -> MergedAnswers:
        rows = np.empty((len(queries), 0), np.int64) if left_out is None else left_out
        parts = self._cluster.retrying(lambda nodes: self._search(nodes, queries, rows))
        return MergedAnswers([selection.segment for selection in self._retrieval.selections], parts)

    def _search(
        self, nodes: frozenset[str], queries: Floats, left_out: Integers
    ) -> list[NodeAnswers]:
        shares, cluster = self._shares(nodes), self._cluster
        pending = {
            node: cluster.shard(node).search.remote(
                share.name, [share.retrieval], queries, self._within(share.numbers, left_out)
            )
            for node, share in shares.items()
        }
        parts = [(self._here, find(self._local, queries, self._within(self._here, left_out)))]
        parts += [(shares[node].numbers, cluster.result(node, p)) for node, p in pending.items()]
        return [
            found._replace(addresses=_renumbered(found.addresses, numbers))
            for numbers, found in parts
        ]

    def _within(self, numbers: list[int], addresses: Integers) -> Integers:
        """The addresses in a share that has only these selections. Other rows become none."""
        if not addresses.size:
            return addresses
        in_share = np.full(len(self._retrieval.selections), -1)
        in_share[numbers] = np.arange(len(numbers))
        return _renumbered(addresses, in_share.tolist())

    def _shares(self, nodes: frozenset[str]) -> dict[str, _Share]:
        shared_among, shares = self._shared
        if shared_among != nodes:
            numbers = defaultdict(list)
            for number, placement in self._placements.items():
                if self._retrieval.selections[number].rows.count:
                    numbers[placement.home(nodes)].append(number)
            shares = {node: self._share(some) for node, some in numbers.items()}
            self._shared = nodes, shares
        return shares

    def _share(self, numbers: list[int]) -> _Share:
        selections = []
        for number in numbers:
            rows = self._retrieval.selections[number].rows
            descriptor = self._placements[number].descriptor
            selections.append(NodeSelection(descriptor, _for_sending(rows)))
        efforts = {stored.id: effort for stored, effort in self._retrieval.efforts.items()}
        index = self._placements[numbers[0]].record
        name = self._retrieval.selections[numbers[0]].segment.field_name
        retrieval = NodeRetrieval(index, name, self._retrieval.k, selections, efforts)
        return _Share(numbers, uuid.uuid4().hex, ray.put(retrieval))


def _for_sending(rows: RowSet) -> Any:
    if rows.bits is None or rows.bits.nbytes <= _INLINE_BYTES:
        return rows
    if rows not in _sent:
        _sent[rows] = ray.put(rows)
    return _sent[rows]


def _renumbered(addresses: Integers, new_numbers: list[int]) -> Integers:
    selections, positions = RowAddresses.unpack(addresses)
    # The last number is that of no row.
    return RowAddresses(np.array([*new_numbers, -1])[selections], positions).pack()
