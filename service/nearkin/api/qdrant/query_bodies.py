"""The bodies of Qdrant's queries. Those of its older routes turn themselves into the same shape."""

from operator import attrgetter
from typing import Annotated, Any, Literal

from msgspec import Meta, Raw
from msgspec.json import encode

from nearkin.api.qdrant.bodies import Shape, WithoutShardKey, decode, first_byte, raw, unsupported
from nearkin.api.qdrant.projection import WithPayload, WithVector
from nearkin.engine.requests import Count, Positive
from nearkin.errors import Invalid
from nearkin.indexes.decoding import is_absent

_NEAREST = b'{"nearest":[', b'{"nearest": ['
_Weight = Annotated[float, Meta(ge=0, le=1e6)]


class Params(Shape):
    """A search's `params`. Those not listed only tune Qdrant's index, and are passed over."""

    exact: bool | None = None
    idf: Any = None
    max_sparse_dims: Any = None

    def __post_init__(self) -> None:
        if self.idf not in (None, "global"):
            raise unsupported("an idf corpus", "give each corpus a collection or a namespace")
        if self.max_sparse_dims is not None:
            raise unsupported("max_sparse_dims", "shorten the query's vector in the client")


class Mmr(Shape):
    diversity: Annotated[float, Meta(ge=0, le=1)] | None = None
    candidates_limit: Count | None = None


class Examples(Shape):
    """The vectors or ids of a `recommend` query."""

    positive: list[Raw] | None = None
    negative: list[Raw] | None = None
    strategy: str | None = None

    def __post_init__(self) -> None:
        if self.strategy not in (None, "average_vector"):
            raise unsupported(f"the strategy {str(self.strategy)[:40]}", "use average_vector")


class FusionParams(Shape):
    k: Annotated[int, Meta(ge=1, le=2**63 - 1)] | None = None
    weights: list[_Weight] | None = None


class QueryKinds(Shape):
    """A `query` that is an object. If it is none of these kinds, it is a vector."""

    nearest: Raw = raw()
    mmr: Mmr | None = None
    recommend: Examples | None = None
    fusion: Literal["rrf", "dbsf"] | None = None
    rrf: FusionParams | None = None
    dbsf: FusionParams | None = None
    order_by: Raw = raw()
    sample: Literal["random"] | None = None


class Lookup(WithoutShardKey, kw_only=True):
    collection: str
    vector: str | None = None


class GroupLookup(Shape, kw_only=True):
    collection: str
    with_payload: WithPayload | None = None
    with_vectors: WithVector | None = None
    with_vector: WithVector | None = None


class Prefetch(WithoutShardKey, kw_only=True):
    prefetch: "Prefetch | list[Prefetch] | None" = None
    query: Raw = raw()
    using: str | None = None
    filter: Raw = raw()
    params: Params | None = None
    score_threshold: float | None = None
    limit: Positive | None = None
    lookup_from: Lookup | None = None


class QueryRequest(Prefetch, kw_only=True):
    offset: Count | None = None
    with_payload: WithPayload | None = None
    with_vector: WithVector | None = None
    with_vectors: WithVector | None = None
    with_prefetch_scores: Any = None
    # These are for the routes that give groups.
    group_by: str | None = None
    group_size: Positive | None = None
    with_lookup: GroupLookup | str | None = None

    def likeness(self) -> object:
        """A key that is equal for queries that differ only in a dense vector, and have no prefetch.

        It also unwraps a `query` of the form `{"nearest": [...]}`, leaving the bare vector.
        """
        text = bytes(self.query)
        # qdrant-client sends this form. Slicing saves a decoder's pass over all the digits.
        if text.startswith(_NEAREST) and text.find(b"]") == len(text) - 2:
            self.query = Raw(text := text[text.index(b"[") : -1])
        return _options_of(self) if text.startswith(b"[") and not self.prefetch else object()


_options_of = attrgetter(*(name for name in QueryRequest.__struct_fields__ if name != "query"))


class _NamedVector(Shape, kw_only=True):
    name: str
    vector: Raw


class SearchRequest(QueryRequest, kw_only=True):
    vector: Raw
    top: Positive | None = None

    def __post_init__(self) -> None:
        WithoutShardKey.__post_init__(self)
        if is_absent(self.vector):
            raise Invalid("vector is missing")
        self.query, self.limit = self.vector, self.limit or self.top
        if first_byte(self.vector) == b"{":
            named = decode(self.vector, _NamedVector, "vector")
            self.query, self.using = named.vector, named.name


class RecommendRequest(QueryRequest, kw_only=True):
    positive: list[Raw] | None = None
    negative: list[Raw] | None = None
    strategy: str | None = None
    top: Positive | None = None

    def __post_init__(self) -> None:
        WithoutShardKey.__post_init__(self)
        examples = Examples(positive=self.positive, negative=self.negative, strategy=self.strategy)
        self.query, self.limit = Raw(encode({"recommend": examples})), self.limit or self.top


class QueryBatch(Shape):
    searches: Raw = raw()


class FacetRequest(WithoutShardKey, kw_only=True):
    """The body of a facet. Its `exact` is passed over, since counts are always exact."""

    key: str
    limit: Positive | None = None
    filter: Raw = raw()
