"""What runs on a Ray node: "search these segments" and "build this segment".

A node has no database. Each call names immutable files and says which of their rows count, so the
answer is that of the caller's snapshot, whichever node gives it.
"""

import gc
import os
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Hashable
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar
from weakref import WeakValueDictionary

import numpy as np
import ray

from nearkin.arrays import Array, Floats, Integers, Positions
from nearkin.cores import map_chunks
from nearkin.errors import NearkinError
from nearkin.host import raise_open_file_limit
from nearkin.index_record import IndexRecord
from nearkin.quantize.model import Entries
from nearkin.search.answers import Searcher
from nearkin.search.effort import Effort
from nearkin.search.executor import Executor, Retrieval
from nearkin.search.selection import RowSet, Selection
from nearkin.settings import Settings
from nearkin.storage.files.bucket import Bucket
from nearkin.storage.model_file import StoredModel, model_key, read_model
from nearkin.storage.segments.builder import Source
from nearkin.storage.segments.dense import Models
from nearkin.storage.segments.dense_builder import EncodingErrors
from nearkin.storage.segments.descriptor import SegmentDescriptor
from nearkin.storage.segments.segment import Segment

T = TypeVar("T")

# How long a node keeps what nobody has asked for. The files then stay in its cache.
_SEGMENT_SECONDS, _PLAN_SECONDS = 120, 5


class NodeSelection(NamedTuple):
    """A `Selection` that names its segment."""

    descriptor: SegmentDescriptor
    rows: Any  # a RowSet; or a reference to one, so that its bits travel once for all searches


class NodeRetrieval(NamedTuple):
    """A node's part of a `Retrieval`."""

    record: IndexRecord
    field_name: str
    k: int
    selections: list[NodeSelection]
    efforts: dict[str, Effort]  # by model


class NodeAnswers(NamedTuple):
    """One node's hits: a row for each query, padded with -1 and infinity."""

    addresses: Integers
    distances: Array
    work: Array


def find(searcher: Searcher, queries: Floats, left_out: Integers) -> NodeAnswers:
    answers = searcher.search(queries, left_out)
    addresses = answers.addresses()
    distances = np.full(addresses.shape, np.inf, np.float32)
    for query, row in enumerate(distances):
        found = answers.distances(query)
        row[: len(found)] = found
    return NodeAnswers(addresses, distances, answers.work())


class OpenSegments:
    """The segments and models that this process has open."""

    def __init__(self, storage_url: str) -> None:
        settings = Settings.from_environment()  # the node's own folder, cache size and keys
        settings.apply_simd()
        raise_open_file_limit()
        self.executor = Executor(Bucket(storage_url, settings.data_dir, settings.max_cache_bytes))
        self._held: dict[Hashable, tuple[Any, float]] = {}
        self._models: WeakValueDictionary[str, StoredModel] = WeakValueDictionary()
        self._reading_model = threading.Lock()

    def keep(self, key: Hashable, seconds: float, make: Callable[[], T]) -> T:
        held = self._held.get(key)
        value: T = held[0] if held else make()
        self._held[key] = value, time.monotonic() + seconds
        return value

    def models(self, index: IndexRecord, descriptor: SegmentDescriptor) -> Models:
        return {name: self._model(index, key) for name, key in descriptor.model_ids.items()}

    def _model(self, index: IndexRecord, model_id: str) -> StoredModel:
        """Segments are probed together only if they have the very same object."""
        with self._reading_model:
            if (stored := self._models.get(model_id)) is None:
                sections = self.executor.files.open(model_key(index.id, model_id))
                stored = self._models[model_id] = StoredModel(model_id, read_model(sections))
        return stored

    def open(self, index: IndexRecord, descriptor: SegmentDescriptor) -> Segment:
        """Without its text, which a node does not search, and a merge makes anew."""
        files, models = self.executor.files, self.models(index, descriptor)
        return descriptor._replace(has_text=False).open(files, index.dimensions, models)

    def segment(self, index: IndexRecord, descriptor: SegmentDescriptor, name: str) -> Segment:
        """With the dense field of this name."""
        searched = descriptor._replace(has_sparse=False)
        return self.keep(descriptor, _SEGMENT_SECONDS, lambda: self.open(index, searched)).using(
            name
        )

    def let_go(self) -> None:
        everything, now = self.executor.files.must_let_go(), time.monotonic()
        for key, (_, until) in self._held.copy().items():
            if everything or until < now:
                del self._held[key]
        if everything:
            gc.collect()  # a traceback may still refer to a segment


class Shard:
    """The actor that searches a node's segments. It lives as long as the process that made it."""

    def __init__(self, storage_url: str) -> None:
        self._storage_url = storage_url
        self._starting = threading.Lock()
        self._started: OpenSegments | None = None

    @property
    def _open(self) -> OpenSegments:
        """Made in a call, whose error reaches the caller as it is."""
        with self._starting:
            if self._started is None:
                self._started = OpenSegments(self._storage_url)
                threading.Thread(target=self._keep_house, daemon=True).start()
            return self._started

    def _keep_house(self) -> None:
        while True:
            time.sleep(0.5)
            self._open.let_go()
            with suppress(NearkinError):  # the bucket is down; calls that need it will say so
                self._open.executor.files.tidy()

    @ray.method(concurrency_group="pulse")
    def pulse(self) -> None:
        """Is answered however busy the other threads are."""

    def search(
        self, name: str, retrieval: list[Any], queries: Floats, left_out: Integers
    ) -> NodeAnswers:
        """`retrieval` holds a reference, which is followed only if its name is new."""
        searcher = self._open.keep(
            name, _PLAN_SECONDS, lambda: self._searcher(*ray.get(retrieval[0]))
        )
        parts = map_chunks(
            lambda part: find(searcher, queries[part], left_out[part]), len(queries), 16, 256
        )
        return NodeAnswers(*map(np.concatenate, zip(*parts, strict=True)))

    def _searcher(
        self,
        index: IndexRecord,
        name: str,
        k: int,
        named: list[NodeSelection],
        by_id: dict[str, Effort],
    ) -> Searcher:
        selections = []
        for descriptor, rows in named:
            rows = rows if isinstance(rows, RowSet) else ray.get(rows)
            selections.append(Selection(self._open.segment(index, descriptor, name), rows))
        models = {selection.segment.dense.model for selection in selections}
        efforts = {model: by_id[model.id] for model in models if model and model.id in by_id}
        field = index.using(name)
        retrieval = Retrieval(field.metric, field.dimension, k, selections, efforts)
        return self._open.executor.searcher(retrieval)

    def vectors(
        self, index: IndexRecord, stored: SegmentDescriptor, name: str, positions: Positions
    ) -> Array:
        vectors = self._open.segment(index, stored, name).dense.vectors
        assert vectors is not None
        return vectors.take(positions)

    def coded(
        self, index: IndexRecord, stored: SegmentDescriptor, name: str, positions: Positions
    ) -> Entries:
        return self._open.segment(index, stored, name).dense.coded(positions)


class Built(NamedTuple):
    """What a node reports of a segment that it has written."""

    size: int
    errors: dict[str, EncodingErrors]  # by field


def build(
    storage_url: str,
    index: IndexRecord,
    output: SegmentDescriptor,
    inputs: list[tuple[SegmentDescriptor, RowSet]],
) -> Built:
    """A task. It leaves in the node's cache only what searches are using."""
    os.setpriority(os.PRIO_PROCESS, 0, max(10, os.getpriority(os.PRIO_PROCESS, 0)))
    node, encoded = OpenSegments(storage_url), defaultdict[str, EncodingErrors](EncodingErrors)

    def note(name: str, errors: EncodingErrors) -> None:
        encoded[name] += errors

    sources = [Source(node.open(index, stored), rows.positions()) for stored, rows in inputs]
    size = node.executor.build(index, output, node.models(index, output), sources, note).nbytes
    del sources
    node.executor.files.release(key for used in (output, *dict(inputs)) for key in used.keys)
    return Built(size, dict(encoded))
