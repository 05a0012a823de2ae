"""What a search returns, wherever it ran: row addresses, distances, and the work that it took."""

from typing import NamedTuple, Protocol

import numpy as np

from nearkin import _native
from nearkin.arrays import Array, Floats, Integers, Positions


class RowAddresses(NamedTuple):
    """Rows of a plan, each as the number of its selection and its position in that segment.

    Arrays carry each packed as one integer, which sorts and compares; a negative one is no row.
    """

    selections: Integers
    positions: Positions

    @classmethod
    def unpack(cls, packed: Integers) -> "RowAddresses":
        return cls(packed >> 32, packed.astype(np.uint32))

    def pack(self) -> Integers:
        return np.where(self.selections < 0, -1, self.selections << 32 | self.positions)


class Work(NamedTuple):
    """The columns of `Answers.work`: what each query cost, and then its `Difficulty`."""

    lists: Array
    scanned: Array
    reranked: Array
    scored_exactly: Array
    distance: Array
    crowding: Array


class Answers(Protocol):
    """The nearest rows to each of a batch's queries. `_native.Answers` is one."""

    def __len__(self) -> int: ...
    def addresses(self) -> Integers: ...
    def addresses_of(self, query: int, /) -> list[int]: ...
    def distances(self, query: int, /) -> list[float]: ...
    def ids(self, query: int, /) -> list[str]: ...
    def metadata(self, query: int, most_bytes: int, /) -> list[bytes] | None: ...
    def work(self) -> Array: ...


class Searcher(Protocol):
    """A retrieval that is ready for any queries. `_native.Plan` is one."""

    def search(self, queries: Floats, left_out: Integers | None = None) -> Answers: ...


class NarrowableSearcher(Searcher, Protocol):
    """What an executor makes. Narrowing it costs far less than making another."""

    def narrowed(self, selected: _native.Selected, /) -> Searcher:
        """The same retrieval, of these rows of each of its segments."""
