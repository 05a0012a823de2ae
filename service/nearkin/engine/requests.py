"""What can be asked about rows, apart from their vectors, with each option's type and default.

These are msgspec structs, since pydantic takes longer over a query than the search does. A filter
is JSON text, and an empty `Raw` is a field that was left out. `store_requests` has the rest.
"""

from typing import TYPE_CHECKING, Annotated, Literal

import msgspec
from msgspec import Meta, Raw, Struct, field

from nearkin.search import filters
from nearkin.sparse_vectors import SparseVector

if TYPE_CHECKING:  # a body has its text, but code that makes a request may give a tree, or none
    Filter = Raw | filters.Filter | None
else:
    Filter = Annotated[
        Raw,
        Meta(
            description="$eq $ne $gt $gte $lt $lte $in $nin $all $size $elemMatch $prefix "
            "$text $exists $and $or $not $id",
            extra_json_schema={"type": ["object", "null"]},
        ),
    ]
Id = Annotated[str | int, Meta(description="An integer is taken as its decimal text")]
Namespace = Annotated[
    str | int | None,
    Meta(description="Any text that an id may be; left out, the default namespace"),
]
Fields = Annotated[bool | list[str], Meta(description="All, none, or just these dotted paths")]
VectorForm = Annotated[
    bool | Literal["base64"], Meta(description="As numbers, or as base64 of little-endian float32")
]
DENSE_FORMS = [
    {"type": "array", "items": {"type": "number"}},
    {"type": "string", "contentEncoding": "base64"},
]
SPARSE_FORM = msgspec.json.schema(SparseVector)["$defs"]["SparseVector"]
AnyVector = Annotated[
    Raw,
    Meta(
        description="Numbers, or base64 of little-endian float32; or a sparse vector, with `using`",
        extra_json_schema={"anyOf": [*DENSE_FORMS, SPARSE_FORM]},
    ),
]
Positive = Annotated[int, Meta(ge=1)]
Count = Annotated[int, Meta(ge=0)]


class RowRequest(Struct, forbid_unknown_fields=True, kw_only=True):
    pass


class Scoped(RowRequest, kw_only=True):
    """A request about the rows of one namespace."""

    namespace: Namespace = None


class Fetch(Scoped):
    ids: list[Id]
    include_metadata: Fields = True
    include_vector: VectorForm = True


class Deletion(RowRequest):
    """Either `ids` or `filter`."""

    ids: list[Id] | None = None
    filter: Filter = field(default_factory=Raw)


class Delete(Deletion):
    """Either `ids` or `filter`."""

    namespace: Namespace = None


class UpsertOptions(Scoped, kw_only=True):
    delete: Annotated[Deletion, Meta(description="Applied first, in the same write")] | None = None


class Matching(Scoped):
    filter: Filter = field(default_factory=Raw)


class UpdateMatching(Matching):
    metadata: Annotated[
        Raw,
        Meta(
            description="With `filter`, a JSON merge patch for every row that matches",
            extra_json_schema={"type": "object"},
        ),
    ] = field(default_factory=Raw)


class FacetRequest(Matching, kw_only=True):
    field: Annotated[str, Meta(description="A metadata field, or its dotted path")]
    limit: Annotated[int, Meta(ge=1, le=10_000)] = 10


class OrderBy(RowRequest):
    field: str
    direction: Literal["asc", "desc"] = "asc"


class Listing(Matching):
    order_by: Annotated[OrderBy | str, Meta(description="By default, the ids' order")] | None = None
    limit: Positive = 100
    cursor: str | None = None
    include_metadata: Fields = True
    include_vector: VectorForm = False


class ExportRequest(Matching):
    all_namespaces: bool = False
    include_metadata: Fields = True
    include_vector: VectorForm = True


class Effort(Matching):
    using: Annotated[str, Meta(description="The name of the vector to search by")] | None = None
    k: Positive = 10
    exact: bool = False
    target_recall: Annotated[float, Meta(gt=0, le=1)] | None = None
    nprobe: (
        Annotated[Positive, Meta(description="Probe this many lists, or more if k needs")] | None
    ) = None
    rerank: Annotated[Count, Meta(description="Rescore this many rows; 0 for none")] | None = None


class QueryOptions(Effort):
    max_distance: float | None = None
    include_metadata: Fields = True
    include_vector: VectorForm = False
    explain: bool = False
    group_by: Annotated[str, Meta(description="Find the k best values of this field")] | None = None
    group_size: Annotated[Positive, Meta(description="The most rows of each group")] = 1
    diversity: (
        Annotated[float, Meta(ge=0, le=1, description="Maximal marginal relevance; 0 for none")]
        | None
    ) = None
    candidates: (
        Annotated[Positive, Meta(description="What diversity chooses from; 4k, and at least 20")]
        | None
    ) = None


class LastHit(RowRequest):
    """The last hit of the page before, with its `distance` or its `score`."""

    id: Id
    distance: float | None = None
    score: float | None = None


class QueryPart(RowRequest):
    """One ranking to fuse: by a `text`, or by a `vector`."""

    vector: AnyVector = field(default_factory=Raw)
    text: str | None = None
    using: str | None = None
    weight: Annotated[float, Meta(ge=0, le=1e6)] = 1


class SingleOptions(QueryOptions):
    id: Id | None = None
    text: Annotated[str, Meta(description="Plain words, to rank by BM25")] | None = None
    queries: Annotated[list[QueryPart], Meta(description="Rankings to fuse")] | None = None
    after: LastHit | None = None
