"""The k nearest of what several nodes found, in the order that one process would give."""

from collections.abc import Iterator, Sequence
from typing import Literal

import numpy as np

from nearkin.arrays import Array, Integers
from nearkin.shards.node import Found
from nearkin.storage.segment import Segment
from nearkin.storage.texts import Texts


class Merged:
    """Stands in for `_native.Answers`. Ids and metadata are read here."""

    def __init__(self, segments: Sequence[Segment], parts: Sequence[Found]) -> None:
        self._segments, k = segments, parts[0].places.shape[1]
        # Calibration, which alone reads the signs of difficulty, searches on one node.
        self._work: Array = np.nansum([part.work for part in parts], axis=0)
        distances = np.hstack([part.distances for part in parts])
        order = np.argsort(distances, axis=1, kind="stable")
        places = np.take_along_axis(np.hstack([part.places for part in parts]), order, 1)
        distances = np.take_along_axis(distances, order, 1)

        is_tied = (distances[:, 1:] == distances[:, :-1]) & (places[:, 1:] >= 0)
        for query in np.flatnonzero(is_tied[:, :k].any(1)):  # the smaller id comes first
            count = np.count_nonzero(
                (distances[query] <= distances[query, k - 1]) & (places[query] >= 0)
            )
            rivals = places[query, :count]
            ranked = sorted(
                zip(distances[query, :count], self._texts("ids", rivals), rivals, strict=True)
            )
            places[query, :count] = [place for _, _, place in ranked]
        self._places, self._distances = places[:, :k], distances[:, :k]

    def __len__(self) -> int:
        return len(self._places)

    def places(self) -> Integers:
        return self._places

    def work(self) -> Array:
        return self._work

    def distances(self, query: int) -> list[float]:
        distances: list[float] = self._distances[query, self._places[query] >= 0].tolist()
        return distances

    def ids(self, query: int) -> list[str]:
        return [text.decode() for text in self._texts("ids", self._places[query])]

    def metadata(self, query: int, most_bytes: int) -> list[bytes] | None:
        documents = []
        for document in self._texts("metadata", self._places[query]):
            if (most_bytes := most_bytes - len(document)) < 0:
                return None
            documents.append(document)
        return documents

    def _texts(self, column: Literal["ids", "metadata"], places: Integers) -> Iterator[bytes]:
        for place in places[places >= 0].tolist():
            texts: Texts = getattr(self._segments[place >> 32], column)
            yield texts.get(np.array([place & 0xFFFFFFFF], np.uint32))[0]
