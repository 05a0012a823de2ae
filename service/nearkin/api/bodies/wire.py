"""The bodies of the routes that carry vectors.

These are msgspec structs, since pydantic takes longer over a query than the search does. Vectors,
metadata and filters stay raw here, to be decoded row by row with errors that name the row. An empty
`Raw` is a field that was left out.
"""

from typing import Annotated, Literal

from msgspec import UNSET, Meta, Raw, Struct, UnsetType, field

_NULL = Raw(b"null")
_NUMBERS = {"type": "array", "items": {"type": "number"}}
Vector = Annotated[
    Raw,
    Meta(
        description="Numbers, or a base64 string of little-endian float32",
        extra_json_schema={"anyOf": [_NUMBERS, {"type": "string", "contentEncoding": "base64"}]},
    ),
]
Filter = Annotated[
    Raw,
    Meta(
        description="MongoDB's $eq $ne $gt $gte $lt $lte $in $nin $exists $and $or $not",
        extra_json_schema={"type": ["object", "null"]},
    ),
]
Metadata = Annotated[Raw, Meta(extra_json_schema={"type": "object"})]
Id = Annotated[str | int, Meta(description="An integer is taken as its decimal text")]
Fields = Annotated[bool | list[str], Meta(description="All, none, or just these dotted paths")]
VectorForm = Annotated[
    bool | Literal["base64"], Meta(description="As numbers, or as base64 of little-endian float32")
]
Positive = Annotated[int, Meta(ge=1)]
Count = Annotated[int, Meta(ge=0)]


class _Request(Struct, forbid_unknown_fields=True, kw_only=True):
    pass


class Samples(_Request):
    vectors: list[Vector]


class NewItem(_Request):
    id: Id
    vector: Vector
    metadata: Annotated[Raw, Meta(extra_json_schema={"type": ["object", "null"]})] = field(
        default_factory=Raw
    )


class Upsert(_Request):
    items: list[NewItem]


class Patch(_Request):
    id: Id
    metadata: Annotated[Metadata, Meta(description="A JSON merge patch: null removes")]


class Update(_Request):
    items: list[Patch]


class Fetch(_Request):
    ids: list[Id]
    include_metadata: Fields = True
    include_vector: VectorForm = True


class Delete(_Request):
    """Either `ids` or `filter`."""

    ids: list[Id] | None = None
    filter: Filter = field(default_factory=Raw)


class Matching(_Request):
    filter: Filter = field(default_factory=Raw)


class Listing(Matching):
    limit: Positive = 100
    cursor: str | None = None
    include_metadata: Fields = True
    include_vector: VectorForm = False


class Effort(Matching):
    k: Positive = 10
    exact: bool = False
    target_recall: Annotated[float, Meta(gt=0, le=1)] | None = None
    nprobe: (
        Annotated[Positive, Meta(description="Probe this many lists, or more if k needs")] | None
    ) = None
    rerank: Annotated[Count, Meta(description="Rescore this many rows; 0 for none")] | None = None


class _Search(Effort):
    max_distance: float | None = None
    include_metadata: Fields = True
    include_vector: VectorForm = False
    explain: bool = False


class Search(_Search):
    """Either `vector`, or the `id` of a stored row."""

    vector: Vector = field(default_factory=Raw)
    id: Id | None = None

    def __post_init__(self) -> None:
        if self.vector == _NULL:
            self.vector = Raw()


class BatchSearch(_Search):
    """Either `vectors`, or the `ids` of stored rows."""

    vectors: list[Vector] | None = None
    ids: list[Id] | None = None


class RecallCheck(Effort):
    queries: list[Vector] | None = None


class Item(Struct, gc=False):
    id: str
    metadata: Metadata | UnsetType = UNSET
    vector: list[float] | bytes | UnsetType = UNSET
    approximate: Annotated[bool, Meta(description="The vector is not the one sent")] | UnsetType = (
        UNSET
    )


class Hit(Struct, gc=False):
    id: str
    distance: float
    metadata: Metadata | UnsetType = UNSET
    vector: list[float] | bytes | UnsetType = UNSET
    approximate: bool | UnsetType = UNSET


class Explanation(Struct):
    plan: Literal["exact", "index", "mixed"]
    rows_matching: int
    lists_probed: int
    rows_scanned: Annotated[int, Meta(description="Scored from their codes")]
    rows_reranked: int
    rows_scored_exactly: int
    milliseconds: Annotated[float, Meta(description="To plan and search; in a batch, the mean")]


class Hits(Struct):
    hits: list[Hit]
    explain: Explanation | UnsetType = UNSET


class Results(Struct):
    results: list[Hits]


class Items(Struct):
    items: list[Item]


class Page(Items):
    cursor: str | None


class SampleTotal(Struct):
    samples: int


class Upserted(Struct):
    upserted: int


class Updated(Struct):
    updated: int


class Deleted(Struct):
    deleted: int


class Counted(Struct):
    count: int


class Recall(Struct):
    recall: float
    standard_error: float
    queries: int
    k: int
