"""Turns chosen rows and efforts into something that answers queries, here or on other machines."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

from nearkin import _native
from nearkin.arrays import Array, Floats, Integers, Metric
from nearkin.search.effort import Effort
from nearkin.search.snapshot import Piece, RowSet
from nearkin.storage.model_file import StoredModel
from nearkin.storage.segment import Segment

Efforts = Mapping[StoredModel, Effort]


class Chosen(NamedTuple):
    piece: Piece
    rows: RowSet


class Work(NamedTuple):
    """The columns of `Answers.work`: what each query cost, and then its `Difficulty`."""

    lists: Array
    scanned: Array
    reranked: Array
    scored_exactly: Array
    distance: Array
    crowding: Array


class Answers(Protocol):
    """As `_native.Answers`."""

    def __len__(self) -> int: ...
    def places(self) -> Integers: ...
    def distances(self, query: int, /) -> list[float]: ...
    def ids(self, query: int, /) -> list[str]: ...
    def metadata(self, query: int, most_bytes: int, /) -> list[bytes] | None: ...
    def work(self) -> Array: ...


class Searcher(Protocol):
    """As `_native.Plan`."""

    def search(self, queries: Floats, left_out: Integers | None = None) -> Answers: ...


class HeldElsewhere(Segment, ABC):
    """A segment whose codes and vectors are on another machine."""

    @abstractmethod
    def scatter(self, k: int, chosen: Sequence[Chosen], efforts: Efforts) -> Searcher:
        """`assemble`, for pieces that include this one."""

    @abstractmethod
    def one_machines_share(self, pieces: Sequence[Piece]) -> list[Piece]:
        """The most of these pieces that one machine has. They will be searched in one place."""


def assemble(
    metric: Metric, dimension: int, k: int, chosen: Sequence[Chosen], efforts: Efforts
) -> Searcher:
    """Probes the pieces whose model has an effort, and scores the rest exactly."""
    for piece, _ in chosen:
        if isinstance(piece.segment, HeldElsewhere):
            return piece.segment.scatter(k, chosen, efforts)
    selections = [
        _native.Selection(
            piece.segment.native,
            None if rows.bits is None else _native.Region(rows.bits),
            rows.count,
        )
        for piece, rows in chosen
    ]
    probes = []
    for stored, effort in efforts.items():
        numbers = [n for n, (piece, _) in enumerate(chosen) if piece.segment.model is stored]
        if numbers:
            probes.append(_native.Probe(stored.model.native, numbers, effort.native()))
    return _native.Plan(_native.Metric[metric], dimension, k, selections, probes)
