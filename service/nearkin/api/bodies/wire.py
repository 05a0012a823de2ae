"""The bodies of the routes that carry vectors.

They extend the engine's requests. Vectors and metadata stay raw here, to be decoded row by row with
errors that name the row. An empty `Raw` is a field that was left out.
"""

from typing import Annotated

from msgspec import UNSET, Meta, Raw, Struct, UnsetType, field

from nearkin.engine.columns import Explanation
from nearkin.engine.requests import (
    DENSE_FORMS,
    SPARSE_FORM,
    AnyVector,
    Effort,
    Id,
    QueryOptions,
    RowRequest,
    SingleOptions,
    UpdateMatching,
    UpsertOptions,
)
from nearkin.indexes.facets import Facet
from nearkin.sparse_vectors import SparseVector

Vector = Annotated[
    Raw,
    Meta(
        description="Numbers, or a base64 string of little-endian float32",
        extra_json_schema={"anyOf": DENSE_FORMS},
    ),
]
Metadata = Annotated[Raw, Meta(extra_json_schema={"type": "object"})]
NamedVectors = Annotated[
    Raw,
    Meta(
        extra_json_schema={
            "type": ["object", "null"],
            "additionalProperties": {"anyOf": [*DENSE_FORMS, SPARSE_FORM, {"type": "null"}]},
        }
    ),
]


class Samples(RowRequest):
    vectors: list[Vector]
    using: Annotated[str, Meta(description="The name of their dense vector")] | None = None


class NewItem(RowRequest):
    """It needs a `vector` if the index has a dimension, and may lack any of the named ones."""

    id: Id
    vector: Vector = field(default_factory=Raw)
    vectors: NamedVectors = field(default_factory=Raw)
    metadata: Annotated[Raw, Meta(extra_json_schema={"type": ["object", "null"]})] = field(
        default_factory=Raw
    )


class Upsert(UpsertOptions):
    items: list[NewItem]


class Patch(RowRequest):
    id: Id
    metadata: Annotated[Metadata, Meta(description="A JSON merge patch: null removes")]


class Update(UpdateMatching):
    """Either `items`, or a `filter` with `metadata`."""

    items: list[Patch] | None = None


class Search(SingleOptions):
    """By a `vector` or a stored row's `id`, by a `text`, by one of each, or else by `queries`."""

    vector: AnyVector = field(default_factory=Raw)


class BatchSearch(QueryOptions):
    """By `vectors` or stored rows' `ids`, by `texts`, or by one of each for each query."""

    vectors: list[AnyVector] | None = None
    ids: list[Id] | None = None
    texts: list[str] | None = None


class RecallCheck(Effort):
    queries: list[Vector] | None = None


class Item(Struct, gc=False):
    id: str
    metadata: Metadata | UnsetType = UNSET
    vector: list[float] | bytes | UnsetType = UNSET
    approximate: Annotated[bool, Meta(description="A vector is not the one sent")] | UnsetType = (
        UNSET
    )
    vectors: dict[str, list[float] | bytes | SparseVector] | UnsetType = UNSET


class Hit(Struct, gc=False):
    """It has a `distance` if it was found by a dense vector alone, and otherwise a `score`."""

    id: str
    distance: float | UnsetType = UNSET
    score: float | UnsetType = UNSET
    metadata: Metadata | UnsetType = UNSET
    vector: list[float] | bytes | UnsetType = UNSET
    approximate: bool | UnsetType = UNSET
    vectors: dict[str, list[float] | bytes | SparseVector] | UnsetType = UNSET
    group: str | int | float | bool | UnsetType = UNSET


class Hits(Struct):
    hits: list[Hit]
    explain: Explanation | UnsetType = UNSET


class Results(Struct):
    results: list[Hits]


class ExportedItem(Item, omit_defaults=True):
    namespace: str = ""


class Items(Struct):
    items: list[Item]


class Page(Items):
    cursor: str | None


class Facets(Struct):
    values: list[Facet]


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
