"""The bodies of the routes that carry vectors.

They extend the engine's requests. Vectors and metadata stay raw here, to be decoded row by row with
errors that name the row. An empty `Raw` is a field that was left out.
"""

from typing import Annotated

from msgspec import UNSET, Meta, Raw, Struct, UnsetType, field

from nearkin.engine.columns import Explanation
from nearkin.engine.requests import (
    Effort,
    Id,
    QueryOptions,
    RowRequest,
    Scoped,
    SingleOptions,
    UpsertOptions,
)

_NUMBERS = {"type": "array", "items": {"type": "number"}}
Vector = Annotated[
    Raw,
    Meta(
        description="Numbers, or a base64 string of little-endian float32",
        extra_json_schema={"anyOf": [_NUMBERS, {"type": "string", "contentEncoding": "base64"}]},
    ),
]
Metadata = Annotated[Raw, Meta(extra_json_schema={"type": "object"})]


class Samples(RowRequest):
    vectors: list[Vector]


class NewItem(RowRequest):
    id: Id
    vector: Vector
    metadata: Annotated[Raw, Meta(extra_json_schema={"type": ["object", "null"]})] = field(
        default_factory=Raw
    )


class Upsert(UpsertOptions):
    items: list[NewItem]


class Patch(RowRequest):
    id: Id
    metadata: Annotated[Metadata, Meta(description="A JSON merge patch: null removes")]


class Update(Scoped):
    items: list[Patch]


class Search(SingleOptions):
    """Either `vector`, or the `id` of a stored row."""

    vector: Vector = field(default_factory=Raw)


class BatchSearch(QueryOptions):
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
    group: str | int | float | bool | UnsetType = UNSET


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
    deleted: Annotated[int, Meta(description="If `delete` was sent")] | UnsetType = UNSET


class Updated(Struct):
    updated: int


class Deleted(Struct):
    deleted: int


class Counted(Struct):
    count: int
