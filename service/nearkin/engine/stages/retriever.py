"""The seam between retrieval and the stages: ranked rows for one query, and more on request."""

from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from typing import Literal, NamedTuple

from msgspec import Struct

from nearkin import _native
from nearkin.arrays import Floats, Metric
from nearkin.search.filters import Filter
from nearkin.storage.segments.segment import Segment

# A column is read about this much at a time.
_PIECE_BYTES = 2**20


class Ranking(Struct, gc=False):
    """The best rows for a query, by distance and then id.

    Distances are float32 values. Where a larger score is better, the distance is minus the score.
    """

    addresses: list[int]
    distances: list[float]
    is_complete: bool  # no greater k would give more

    @classmethod
    def of(
        cls, addresses: list[int], distances: list[float], k: int, max_distance: float | None
    ) -> "Ranking":
        """The ranking of what a search for k rows found."""
        if max_distance is not None:
            distances = distances[: bisect_right(distances, max_distance)]
        return cls(addresses[: len(distances)], distances, len(distances) < k)


class Points(NamedTuple):
    """Rows as diversity sees them: their vectors, and their distances from the query."""

    metric: Metric
    vectors: Floats
    distances: list[float]  # on the metric's scale


class Retriever(ABC):
    """One query of a search, which can be asked again for more rows, or for other rows."""

    segments: Sequence[Segment]  # as the addresses of all its rankings number them
    checkpoint: Callable[[], None]  # called between steps, and may raise to stop the search

    @abstractmethod
    def retrieve(self, k: int, narrowing: Filter | None = None) -> Ranking:
        """The k best of the search's rows, or of those that also match `narrowing`."""

    @abstractmethod
    def points(self, addresses: list[int], distances: list[float]) -> Points:
        """The vectors of some rows that it has ranked."""

    def read(
        self, column: Literal["ids", "metadata"], addresses: list[int]
    ) -> Iterator[list[bytes]]:
        """The rows' ids or metadata, in pieces that are small enough to hold."""
        columns = [getattr(segment, column).native for segment in self.segments]
        while addresses:
            yield (piece := _native.texts_at(columns, addresses, _PIECE_BYTES))
            if addresses := addresses[len(piece) :]:
                self.checkpoint()
