"""From the engine's rows to Qdrant's points, with the payload and vectors that were asked for."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import repeat
from typing import Any

import msgspec
from msgspec import UNSET, Raw, Struct, UnsetType

from nearkin.api.bodies.encoding import Allowance
from nearkin.api.qdrant.bodies import Shape
from nearkin.api.qdrant.ids import PointId, shown_id
from nearkin.api.qdrant.names import shown_name
from nearkin.api.qdrant.paths import excluding, including, parse_path
from nearkin.api.qdrant.vectors import field_named, normalized
from nearkin.arrays import Floats
from nearkin.documents import Document, decode_metadata
from nearkin.engine import Columns
from nearkin.engine.columns import StoredVector, check_paths, read_columns
from nearkin.engine.requests import Fetch
from nearkin.errors import Invalid
from nearkin.index_record import UNNAMED, IndexRecord
from nearkin.indexes.reading import Row
from nearkin.sparse_vectors import SparseVector

_UNSETS, _VERSIONS = repeat(UNSET), repeat(0)


class PayloadSelector(Shape):
    include: list[str] | None = None
    exclude: list[str] | None = None


WithPayload = bool | list[str] | PayloadSelector
WithVector = bool | list[str]


class Point(Struct, gc=False):
    """A point of an answer. One that a search found has a `score` and a `version`."""

    id: PointId
    payload: Raw | UnsetType = UNSET
    vector: Any = UNSET
    score: float | UnsetType = UNSET
    version: int | UnsetType = UNSET
    order_value: int | float | UnsetType = UNSET


class Projection:
    """What an answer shows of each point. The `include_` attributes are for the engine.

    All the projections of one answer must share its allowance.
    """

    def __init__(
        self,
        index: IndexRecord,
        with_payload: WithPayload | None,
        with_vector: WithVector | None,
        allowance: Allowance,
    ) -> None:
        self._index, self.allowance = index, allowance
        self._choose = _chooser(with_payload)
        self._fields = None
        if isinstance(with_vector, list):
            self._fields = {field_named(name, index) for name in with_vector}
        self.include_metadata = bool(with_payload or self._choose)
        self.include_vector = bool(with_vector)

    def points(self, rows: Columns, scores: Iterable[float] | None = None) -> Iterator[Point]:
        """The rows as points, read lazily. With `scores`, it ends when those run out."""
        payloads = _UNSETS if rows.metadata is None else self._payloads(rows.metadata)
        vectors = _UNSETS if rows.vectors is None else map(self._vectors, rows.vectors)
        ranks = () if scores is None else (scores, _VERSIONS)
        return map(Point, map(shown_id, rows.ids), payloads, vectors, *ranks)

    def encoded(self, points: Iterable[Point]) -> list[Raw]:
        """Each point as JSON, counted against the limits on an answer's size and on memory."""
        return [Raw(self.allowance.encode(point)) for point in points]

    def encoded_at_once(self, points: Iterable[Point]) -> Raw:
        """All the points as one JSON list, which is quicker. For rows that are in memory."""
        return Raw(self.allowance.encode(list(points)))

    def _payloads(self, stored: Iterable[bytes]) -> Iterator[Raw]:
        if self._choose:
            stored = map(msgspec.json.encode, map(self._choose, map(decode_metadata, stored)))
        return (Raw(text or b"{}") for text in stored)

    def _vectors(self, stored: StoredVector) -> Any:
        held = ({UNNAMED: stored.values} if len(stored.values) else {}) | stored.named
        shown = {
            shown_name(name): self._vector(name, vector)
            for name, vector in held.items()
            if self._fields is None or name in self._fields
        }
        return shown[UNNAMED] if shown.keys() == {UNNAMED} else shown

    def _vector(self, name: str, vector: Floats | SparseVector) -> list[float] | SparseVector:
        if isinstance(vector, SparseVector):
            return vector
        if self._index.using(name).metric == "cosine":
            vector = normalized(vector)
        values: list[float] = vector.tolist()
        return values


def columns_of(rows: list[Row], projection: Projection) -> Columns:
    return read_columns(rows, fetch_of([], projection))


def fetch_of(ids: list[str], projection: Projection) -> Fetch:
    """The engine's request for what the projection shows of these rows."""
    return Fetch(list(ids), projection.include_metadata, projection.include_vector)


def _chooser(asked: WithPayload | None) -> Callable[[Document], Document] | None:
    if asked is None or isinstance(asked, bool):
        return None
    if isinstance(asked, list):
        asked = PayloadSelector(include=asked)
    paths = asked.exclude if asked.include is None else asked.include
    if paths is None or None not in (asked.include, asked.exclude):
        raise Invalid("with_payload takes either include or exclude")
    check_paths(paths, "with_payload")
    if asked.include == []:
        return lambda _: {}
    choose = excluding if asked.include is None else including
    return partial(choose, paths=list(map(parse_path, paths)))
