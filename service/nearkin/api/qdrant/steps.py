"""Translates a query and its prefetches to a tree of steps, each of which one engine call ranks."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Literal

import numpy as np
from msgspec import Raw, Struct

from nearkin.api.qdrant.bodies import decode, first_byte, unsupported
from nearkin.api.qdrant.filters import translate_filter
from nearkin.api.qdrant.ids import PointId, stored_ids
from nearkin.api.qdrant.names import stored_name
from nearkin.api.qdrant.query_bodies import Examples, FusionParams, Mmr, Prefetch, QueryKinds
from nearkin.api.qdrant.vectors import check_plain, field_named, normalized
from nearkin.arrays import Floats
from nearkin.engine import Index
from nearkin.engine.columns import StoredVector
from nearkin.engine.requests import Fetch
from nearkin.engine.stages.rounds import NotCheap
from nearkin.errors import Invalid, NotFound
from nearkin.indexes.decoding import decode_sparse, decode_vectors, is_absent
from nearkin.search.filters import ID_PATH, AnyOf, Filter, HasVector, Not, OneOf
from nearkin.settings import Settings
from nearkin.sparse_vectors import SparseVector

Vector = Floats | SparseVector  # a dense one is a matrix, with a row for each search
Opener = Callable[[str], Index]  # opens an index by its stored name

DEFAULT_LIMIT = 10
UNSCORED = 1.0  # the score of a point that was ordered or sampled
MOST_PREFETCHES, MOST_EXAMPLES = 64, 1024
_RRF_K = 2
_UNSUPPORTED = ("discover", "context", "formula", "relevance_feedback", "text")


class Nearest(Struct, gc=False):
    field: str
    vector: Vector
    is_exact: bool
    mmr: Mmr | None


class Fusion(Struct, gc=False):
    rrf_k: int | None  # None to fuse by the distributions of the scores
    weights: list[float]


class Ordered(Struct, gc=False):
    order_by: Raw  # empty for the order of the ids
    score: float = UNSCORED


RankBy = Nearest | Fusion | Ordered | Literal["random"]


class Step(Struct, gc=False):
    """A query or a prefetch. It ranks what its prefetches found or, with none, every point."""

    by: RankBy
    prefetches: list["Step"]
    filter: Filter | None
    limit: int
    threshold: float | None


def joined(first: Filter | None, second: Filter | None) -> Filter | None:
    """The filter that matches what both do. None matches every point."""
    return first & second if first and second else first or second


def stored_vector(stored: StoredVector, field: str) -> Vector | None:
    vector = stored.named.get(field) if field else stored.values
    if vector is None or isinstance(vector, SparseVector):
        return vector
    return vector[None] if len(vector) else None


def translate_query(asked: Prefetch, index: Index, limits: Settings, opener: Opener | None) -> Step:
    """A query as a tree of steps. With no `opener`, a query by a point's id raises NotCheap."""
    translator = _Translator(index, limits, opener)
    root = translator.step(asked)
    if translator.examples:
        root.filter = joined(root.filter, Filter.of(Not(OneOf(ID_PATH, translator.examples))))
    return root


def translate_alike(alike: Sequence[Prefetch], index: Index, limits: Settings) -> Step:
    """Several queries as one step, for the event loop. Requires that their `likeness` is equal."""
    root = translate_query(alike[0], index, limits, None)
    if len(alike) > 1:
        if not isinstance(by := root.by, Nearest) or isinstance(by.vector, SparseVector):
            raise NotCheap
        field, others = index.snapshot.index.using(by.field), [one.query for one in alike[1:]]
        by.vector = np.concatenate([by.vector, decode_vectors(others, field, "query".format)])
    return root


class _Translator:
    __slots__ = ("_index", "_limits", "_opener", "_prefetch_count", "examples")

    def __init__(self, index: Index, limits: Settings, opener: Opener | None) -> None:
        self._index, self._limits, self._opener, self._prefetch_count = index, limits, opener, 0
        self.examples: list[str] = []  # ids that the query searches by, which its answer leaves out

    def step(self, asked: Prefetch) -> Step:
        prefetches = []
        if asked.prefetch:
            listed = asked.prefetch if isinstance(asked.prefetch, list) else [asked.prefetch]
            self._prefetch_count += len(listed)
            if self._prefetch_count > MOST_PREFETCHES:
                raise Invalid(f"the query has over the limit of {MOST_PREFETCHES} prefetches")
            prefetches = list(map(self.step, listed))
        by = self._rank_by(asked, len(prefetches))
        if asked.score_threshold is not None and isinstance(by, Ordered):
            raise Invalid("score_threshold needs a query that gives scores")
        condition = translate_filter(asked.filter, self._index.snapshot.index, self._limits)
        threshold = asked.score_threshold
        if isinstance(by, Nearest) and self._has_no_direction(by):  # so every score is 0
            scored = HasVector(by.field) if threshold is None or threshold < 0 else AnyOf([])
            by, condition = Ordered(Raw(), 0.0), joined(condition, Filter.of(scored))
        return Step(by, prefetches, condition, asked.limit or DEFAULT_LIMIT, threshold)

    def _has_no_direction(self, by: Nearest) -> bool:
        """True for a zero vector under cosine. The first value nearly always settles it."""
        if isinstance(by.vector, SparseVector) or by.vector.item(0) or by.vector.any():
            return False
        return self._index.snapshot.index.using(by.field).metric == "cosine"

    def _rank_by(self, asked: Prefetch, prefetches: int) -> RankBy:
        if is_absent(query := asked.query):
            if prefetches:
                raise Invalid("a query is needed to merge the prefetches")
            return Ordered(Raw())
        if first_byte(query) != b"{":
            return self._nearest(asked, query)
        kinds = decode(query, QueryKinds, "query")
        if not is_absent(kinds.nearest):
            return self._nearest(asked, kinds.nearest, kinds.mmr)
        if kinds.recommend:
            return self._nearest(asked, kinds.recommend)
        if kinds.fusion or kinds.rrf or kinds.dbsf:
            return _fusion(kinds, asked, prefetches)
        if not is_absent(kinds.order_by):
            return Ordered(kinds.order_by)
        if kinds.sample:
            return kinds.sample
        names = decode(query, dict[str, Raw], "query")
        if "model" not in names and (lacked := [name for name in _UNSUPPORTED if name in names]):
            raise unsupported(f"{lacked[0]} queries")
        return self._nearest(asked, query)

    def _nearest(self, asked: Prefetch, target: Raw | Examples, mmr: Mmr | None = None) -> Nearest:
        field = field_named(asked.using, self._index.snapshot.index)
        if isinstance(target, Examples):
            vector = self._average(target, asked, field)
        else:
            vector = self._vector(target, asked, field)
        return Nearest(field, vector, bool(asked.params and asked.params.exact), mmr)

    def _vector(self, sent: Raw, asked: Prefetch, field: str) -> Vector:
        record, start = self._index.snapshot.index, first_byte(sent)
        if start != b"[" and start != b"{":
            return self._looked_up(decode(sent, PointId, "query"), asked, field)  # type: ignore[arg-type]
        try:
            if record.is_dense(field):
                return decode_vectors([sent], record.using(field), "query".format)
            return decode_sparse(sent, "query")
        except Invalid:
            check_plain(sent)  # names a multivector or inference, if that is the cause
            raise

    def _looked_up(self, point_id: PointId, asked: Prefetch, field: str) -> Vector:
        if self._opener is None:
            raise NotCheap
        source, name, own = self._index, asked.using, self._index.snapshot.index
        if lookup := asked.lookup_from:
            source = self._opener(stored_name(lookup.collection))
            name = name if lookup.vector is None else lookup.vector
        theirs = source.snapshot.index
        their_field = field_named(name, theirs)
        rows = source.fetch(Fetch([*stored_ids([point_id])], include_metadata=False))
        if not rows.ids:
            raise NotFound(f"No point with id {point_id} found")
        if (vector := stored_vector(next(iter(rows.vectors or ())), their_field)) is None:
            raise NotFound(f"the point {point_id} has no vector {name or ''!r}")
        if theirs.dimensions.get(their_field) != own.dimensions.get(field):
            raise Invalid(f"the vector of the point {point_id} is of another kind or dimension")
        if theirs.id == own.id:
            self.examples += rows.ids
        if isinstance(vector, SparseVector) or theirs.using(their_field).metric != "cosine":
            return vector
        return normalized(vector)

    def _average(self, examples: Examples, asked: Prefetch, field: str) -> Vector:
        """The vector to recommend by: mean(positive) + (mean(positive) - mean(negative))."""
        liked, disliked = examples.positive or [], examples.negative or []
        if not liked:
            raise Invalid("recommend needs at least one positive example")
        if len(liked) + len(disliked) > MOST_EXAMPLES:
            raise Invalid(f"recommend has over the limit of {MOST_EXAMPLES} examples")
        weights = [(2 if disliked else 1) / len(liked)] * len(liked)
        weights += [-1 / len(disliked) for _ in disliked]
        return _weighted_sum([self._vector(one, asked, field) for one in liked + disliked], weights)


def _weighted_sum(vectors: list[Vector], weights: list[float]) -> Vector:
    if dense := [vector for vector in vectors if not isinstance(vector, SparseVector)]:
        return np.array([weights], np.float32) @ np.concatenate(dense)
    sums = defaultdict[int, float](float)
    for vector, weight in zip(vectors, weights, strict=True):
        assert isinstance(vector, SparseVector)
        for index, value in zip(vector.indices, vector.values, strict=True):
            sums[index] += weight * value
    return SparseVector(list(sums), list(sums.values()))


def _fusion(kinds: QueryKinds, asked: Prefetch, prefetches: int) -> Fusion:
    if not prefetches:
        raise Invalid("a fusion needs prefetches")
    if asked.using:
        raise Invalid("a fusion takes no using; give that in each prefetch")
    options = kinds.rrf or kinds.dbsf or FusionParams()
    weights = [1.0] * prefetches if options.weights is None else options.weights
    if len(weights) != prefetches:
        raise Invalid(f"the fusion has {len(weights)} weights for {prefetches} prefetches")
    return Fusion((options.k or _RRF_K) if kinds.rrf or kinds.fusion == "rrf" else None, weights)
