"""The k nearest of what several nodes found, in the order that one process would give."""

from collections.abc import Iterator, Sequence
from typing import Literal

import numpy as np

from nearkin.arrays import Array, Integers
from nearkin.search.answers import RowAddresses
from nearkin.shards.node import NodeAnswers
from nearkin.storage.segments.segment import Segment
from nearkin.storage.texts import Texts


class MergedAnswers:
    """The answers of several nodes as one. Ids and metadata are read here."""

    def __init__(self, segments: Sequence[Segment], parts: Sequence[NodeAnswers]) -> None:
        self._segments, k = segments, parts[0].addresses.shape[1]
        # Calibration, which alone reads the signs of difficulty, searches on one node.
        self._work: Array = np.nansum([part.work for part in parts], axis=0)
        distances = np.hstack([part.distances for part in parts])
        order = np.argsort(distances, axis=1, kind="stable")
        addresses = np.take_along_axis(np.hstack([part.addresses for part in parts]), order, 1)
        distances = np.take_along_axis(distances, order, 1)

        is_tied = (distances[:, 1:] == distances[:, :-1]) & (addresses[:, 1:] >= 0)
        for query in np.flatnonzero(is_tied[:, :k].any(1)):  # the smaller id comes first
            count = np.count_nonzero(
                (distances[query] <= distances[query, k - 1]) & (addresses[query] >= 0)
            )
            rivals = addresses[query, :count]
            ranked = sorted(
                zip(distances[query, :count], self._texts("ids", rivals), rivals, strict=True)
            )
            addresses[query, :count] = [address for _, _, address in ranked]
        self._addresses, self._distances = addresses[:, :k], distances[:, :k]

    def __len__(self) -> int:
        return len(self._addresses)

    def addresses(self) -> Integers:
        return self._addresses

    def work(self) -> Array:
        return self._work

    def addresses_of(self, query: int) -> list[int]:
        return [address for address in self._addresses[query].tolist() if address >= 0]

    def distances(self, query: int) -> list[float]:
        distances: list[float] = self._distances[query, self._addresses[query] >= 0].tolist()
        return distances

    def ids(self, query: int) -> list[str]:
        return [text.decode() for text in self._texts("ids", self._addresses[query])]

    def metadata(self, query: int, most_bytes: int) -> list[bytes] | None:
        documents = []
        for document in self._texts("metadata", self._addresses[query]):
            if (most_bytes := most_bytes - len(document)) < 0:
                return None
            documents.append(document)
        return documents

    def _texts(self, column: Literal["ids", "metadata"], addresses: Integers) -> Iterator[bytes]:
        selections, positions = RowAddresses.unpack(addresses[addresses >= 0])
        for selection, position in zip(selections.tolist(), positions[:, None], strict=True):
            texts: Texts = getattr(self._segments[selection], column)
            yield texts.get(position)[0]
