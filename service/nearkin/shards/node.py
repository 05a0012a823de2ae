"""What runs on a Ray node: "search these segments" and "build this segment".

A node has no database. Each call names immutable files and says which of their rows count, so the
answer is that of the caller's snapshot, whichever node gives it.
"""

import gc
import os
import threading
import time
from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar
from weakref import WeakValueDictionary

import numpy as np
import ray

from nearkin.arrays import Array, Floats, Integers, Positions
from nearkin.cores import map_stretches
from nearkin.errors import NearkinError
from nearkin.index_record import IndexRecord
from nearkin.processes import raise_open_file_limit
from nearkin.search.assembly import Chosen, Searcher, assemble
from nearkin.search.effort import Effort
from nearkin.search.snapshot import Piece, RowSet
from nearkin.settings import Settings
from nearkin.storage.bucket import Bucket
from nearkin.storage.draft import Source
from nearkin.storage.host import Outline, SegmentHost
from nearkin.storage.model_file import StoredModel, model_key, read_model
from nearkin.storage.segment import Coded, Segment

T = TypeVar("T")

# How long a node keeps what nobody has asked for. The files then stay in its cache.
_SEGMENT_SECONDS, _PLAN_SECONDS = 120, 5


class Address(NamedTuple):
    """An `Outline` with only the id of its model."""

    segment_id: str
    has_vectors: bool
    model_id: str | None

    @classmethod
    def of(cls, outline: Outline) -> "Address":
        return cls(outline.id, outline.has_vectors, outline.model.id if outline.model else None)


class Portion(NamedTuple):
    address: Address
    live: int
    rows: Any  # a RowSet; or a reference to one, so that its bits travel once for all searches


@dataclass(frozen=True)
class Order:
    """A node's part of a search."""

    index: IndexRecord
    k: int
    portions: list[Portion]
    efforts: dict[str, Effort]  # by model


class Found(NamedTuple):
    """A row for each query, padded with -1 and infinity."""

    places: Integers
    distances: Array
    work: Array


def find(searcher: Searcher, queries: Floats, left_out: Integers) -> Found:
    answers = searcher.search(queries, left_out)
    places = answers.places()
    distances = np.full(places.shape, np.inf, np.float32)
    for query, row in enumerate(distances):
        found = answers.distances(query)
        row[: len(found)] = found
    return Found(places, distances, answers.work())


class Holdings:
    """The segments and models that this process has open."""

    def __init__(self, storage_url: str) -> None:
        settings = Settings.from_environment()  # the node's own folder, cache size and keys
        settings.apply_simd()
        raise_open_file_limit()
        self.host = SegmentHost(Bucket(storage_url, settings.data_dir, settings.max_cache_bytes))
        self._held: dict[Hashable, tuple[Any, float]] = {}
        self._models: WeakValueDictionary[str, StoredModel] = WeakValueDictionary()
        self._reading_model = threading.Lock()

    def keep(self, key: Hashable, seconds: float, make: Callable[[], T]) -> T:
        held = self._held.get(key)
        value: T = held[0] if held else make()
        self._held[key] = value, time.monotonic() + seconds
        return value

    def outline(self, index: IndexRecord, address: Address) -> Outline:
        model = self.model(index, address.model_id) if address.model_id else None
        return Outline(index, address.segment_id, address.has_vectors, model)

    def model(self, index: IndexRecord, model_id: str) -> StoredModel:
        """Segments are probed together only if they have the very same object."""
        with self._reading_model:
            if (stored := self._models.get(model_id)) is None:
                sections = self.host.files.open(model_key(index.id, model_id))
                stored = self._models[model_id] = StoredModel(model_id, read_model(sections))
        return stored

    def segment(self, index: IndexRecord, address: Address) -> Segment:
        return self.keep(
            address, _SEGMENT_SECONDS, lambda: self.host.open(self.outline(index, address), 0)
        )

    def let_go(self) -> None:
        everything, now = self.host.files.must_let_go(), time.monotonic()
        for key, (_, until) in self._held.copy().items():
            if everything or until < now:
                del self._held[key]
        if everything:
            gc.collect()  # a traceback may still refer to a segment


class Shard:
    """An actor. It lives as long as the process that made it."""

    def __init__(self, storage_url: str) -> None:
        self._storage_url = storage_url
        self._starting = threading.Lock()
        self._started: Holdings | None = None

    @property
    def _holdings(self) -> Holdings:
        """Made in a call, whose error reaches the caller as it is."""
        with self._starting:
            if self._started is None:
                self._started = Holdings(self._storage_url)
                threading.Thread(target=self._keep_house, daemon=True).start()
            return self._started

    def _keep_house(self) -> None:
        while True:
            time.sleep(0.5)
            self._holdings.let_go()
            with suppress(NearkinError):  # the bucket is down; calls that need it will say so
                self._holdings.host.files.tidy()

    @ray.method(concurrency_group="pulse")
    def pulse(self) -> None:
        """Is answered however busy the other threads are."""

    def search(self, name: str, order: list[Any], queries: Floats, left_out: Integers) -> Found:
        """`order` holds a reference, which is followed only if its name is new."""
        searcher = self._holdings.keep(name, _PLAN_SECONDS, lambda: self._plan(ray.get(order[0])))
        parts = map_stretches(
            lambda part: find(searcher, queries[part], left_out[part]), len(queries), 16, 256
        )
        return Found(*map(np.concatenate, zip(*parts, strict=True)))

    def _plan(self, order: Order) -> Searcher:
        index, chosen = order.index, []
        for address, live, rows in order.portions:
            segment = self._holdings.segment(index, address)
            rows = rows if isinstance(rows, RowSet) else ray.get(rows)
            # Of the live rows, only the number is needed.
            chosen.append(Chosen(Piece(segment, RowSet(len(segment), live, None)), rows))
        models = {piece.segment.model for piece, _ in chosen}
        efforts = {m: order.efforts[m.id] for m in models if m and m.id in order.efforts}
        return assemble(index.metric, index.dimension, order.k, chosen, efforts)

    def vectors(self, index: IndexRecord, address: Address, positions: Positions) -> Array:
        vectors = self._holdings.segment(index, address).vectors
        assert vectors is not None
        return vectors.take(positions)

    def coded(self, index: IndexRecord, address: Address, positions: Positions) -> Coded:
        return self._holdings.segment(index, address).coded(positions)


class Built(NamedTuple):
    size: int
    encoded_rows: int
    encoded_error: float


def build(
    storage_url: str, index: IndexRecord, output: Address, inputs: list[tuple[Address, RowSet]]
) -> Built:
    """A task. It leaves in the node's cache only what searches are using."""
    os.setpriority(os.PRIO_PROCESS, 0, max(10, os.getpriority(os.PRIO_PROCESS, 0)))
    holdings, encoded = Holdings(storage_url), list[tuple[int, float]]()
    outlines = [holdings.outline(index, address) for address, _ in inputs]
    outline, host = holdings.outline(index, output), holdings.host
    sources = [
        Source(host.open(source, 0), rows.positions())
        for source, (_, rows) in zip(outlines, inputs, strict=True)
    ]
    size = host.build(outline, sources, lambda *note: encoded.append(note)).nbytes
    del sources
    host.files.release(key for used in (outline, *outlines) for key in used.keys)
    return Built(size, sum(rows for rows, _ in encoded), sum(error for _, error in encoded))
