"""What can be asked of the engine, apart from vectors, with each option's type and default.

Requests about rows are msgspec structs, since pydantic takes longer over a query than the search
does. A filter in them is JSON text, and an empty `Raw` is a field that was left out.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

import msgspec
from msgspec import Meta, Raw, Struct, field
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, field_validator, model_validator

from nearkin.arrays import Metric
from nearkin.catalogue.indexes import NAME
from nearkin.catalogue.jobs import Kind, State
from nearkin.engine import index_metadata
from nearkin.errors import Invalid
from nearkin.formats import FORMATS, FileOptions, format_of
from nearkin.formats.files import naming
from nearkin.index_record import KeepVectors
from nearkin.jobs.kinds.compare import MOST_CANDIDATES
from nearkin.quantize.options import TrainingOptions
from nearkin.search import filters
from nearkin.sparse_vectors import SparseVector
from nearkin.text.analyzer import LANGUAGES, MOST_TEXT_FIELDS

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
Name = Annotated[str, Field(json_schema_extra={"pattern": f"^{NAME.pattern}$"})]
Target = Annotated[
    float, Field(gt=0, le=1, description="The recall that searches must reach; 0.95 by default")
]
TextFields = Annotated[
    list[str], Field(max_length=MOST_TEXT_FIELDS, description="Metadata paths to index as words")
]
Language = Annotated[
    str, Field(description="By which words are stemmed", json_schema_extra={"enum": [*LANGUAGES]})
]
IndexMetadata = Annotated[dict[str, Any], AfterValidator(index_metadata.checked)]
_USING = "The name of a dense vector; left out, the unnamed one"
Using = Annotated[str | None, Field(description=_USING)]
MOST_NAMED_VECTORS = 16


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


class StoreRequest(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _null_means_default(cls, sent: Any) -> Any:
        if not isinstance(sent, dict):
            return sent
        optional = {name for name, field in cls.model_fields.items() if not field.is_required()}
        return {name: v for name, v in sent.items() if v is not None or name not in optional}


class NamedVector(StoreRequest):
    """The settings of the vectors that rows have under one name: `sparse`, or a `dimension`.

    A dense one takes the index's own setting for each that it leaves out.
    """

    sparse: bool = False
    idf: bool | None = Field(
        None, description="Weigh a query's indices by their rarity, as BM42 needs"
    )
    dimension: int | None = Field(None, ge=1)
    metric: Metric | None = None
    target_recall: Target | None = None
    keep_vectors: Literal["float32", "float16"] | None = None
    auto_train: bool | None = None

    @model_validator(mode="after")
    def _of_one_kind(self) -> Self:
        if self.sparse == (self.dimension is not None):
            raise ValueError('a named vector takes either a dimension, or else "sparse": true')
        for setting in self.model_dump(exclude_none=True, exclude={"sparse"}):
            if (setting == "idf") != self.sparse:
                raise ValueError(
                    f"a {'sparse' if self.sparse else 'dense'} vector has no {setting}"
                )
        return self


class NewIndex(StoreRequest):
    name: Name
    dimension: int | None = Field(None, ge=1, description="Of each row's dense vector, if any")
    metric: Metric = "cosine"
    target_recall: Target | None = None
    keep_vectors: KeepVectors = "float32"
    auto_train: bool | None = Field(None, description="On by default, unless keep_vectors is none")
    text_fields: TextFields | None = None
    language: Language | None = None
    vectors: dict[str, NamedVector] | None = Field(None, max_length=MOST_NAMED_VECTORS)
    metadata: IndexMetadata | None = Field(None, description="Yours, such as the embedding model")
    exist_ok: bool = Field(False, description="Accept an index of this name and these settings")


class IndexChanges(StoreRequest):
    target_recall: Target | None = None
    auto_train: bool | None = None
    text_fields: TextFields | None = None
    language: Language | None = None
    metadata: IndexMetadata | None = Field(None, description="A JSON merge patch; null removes")
    using: str | None = Field(None, description="Whose target_recall and auto_train these are")


class TrainingRequest(TrainingOptions):
    """All optional. The service chooses what is left out, and reports its choices in `model`."""

    using: Using = None

    def options(self) -> TrainingOptions:
        return TrainingOptions(**self.model_dump(exclude={"using"}))


class FieldChoice(BaseModel):
    model_config = ConfigDict(extra="forbid")

    using: Using = None


class AliasTarget(StoreRequest):
    index: str


class Comparison(StoreRequest):
    candidates: list[TrainingOptions] | None = Field(
        None, min_length=1, max_length=MOST_CANDIDATES, description="By default, each method"
    )
    using: Using = None


class IndexChoice(BaseModel):
    model_config = ConfigDict(extra="forbid")

    prefix: str = Field("", description="Only the indexes whose names start with this")
    limit: int | None = Field(None, ge=1, le=10_000, description="With none, all are listed")
    cursor: str | None = Field(None, pattern=r"^[!-~]*$", description="From the page before")


class JobChoice(BaseModel):
    model_config = ConfigDict(extra="forbid")

    index: str | None = None
    kind: Kind | None = None
    state: State | None = None
    automatic: bool | None = Field(None, description="Only upkeep, or only what was asked for")
    limit: int = Field(1000, ge=1, le=10_000)


class NamespaceListing(BaseModel):
    model_config = ConfigDict(extra="forbid")

    prefix: str = Field("", description="Only the names that start so")
    cursor: str | None = None
    limit: int = Field(100, ge=1, le=10_000)


def _option(description: str) -> Any:
    return Field(None, description=description, max_length=256)


class FileQuery(FieldChoice):
    format: str | None = _option(f"{', '.join(FORMATS)}; add .gz to a gzipped text format")
    filename: str | None = _option("What to call the file. Its extension may give the format")
    id_column: str | None = _option("By default the column called id. Empty numbers the rows")
    vector_column: str | None = _option(
        "A name, a path such as result.embedding, a pattern such as dim_*, or a range such as x..z"
    )
    metadata_column: str | None = _option("A column of objects, whose fields become the row's own")
    namespace_column: str | None = _option("A column that names each row's namespace")
    ignore: tuple[str, ...] = Field((), description="A column or a pattern to leave out")
    text_column: tuple[str, ...] = Field(
        (), description="A CSV column or a pattern to keep as text, though it looks like numbers"
    )
    header: bool | None = Field(None, description="Whether a CSV file names its columns")
    delimiter: str | None = _option("Of a CSV file")
    decimal: str | None = _option("A CSV file's decimal mark: a point or a comma")
    encoding: str | None = _option("Of a text file; UTF-8 by default")
    escapes: bool | None = Field(
        None, description="Whether a backslash starts an escape, as in Postgres's text format"
    )

    @field_validator("ignore", "text_column", mode="before")
    @classmethod
    def _one_stands_for_a_list(cls, given: Any) -> Any:
        return [given] if isinstance(given, str) else given or ()

    def options(self) -> FileOptions:
        reading = self.model_dump(exclude={"format", "namespace", "using"})
        with naming(self.filename or ""):
            format = self.format or (format_of(Path(self.filename)) if self.filename else "npy")
            return FileOptions(format, **reading)


class ImportQuery(FileQuery):
    namespace: str | None = Field(
        None, description="Where the rows go; by default, the default one"
    )


def refusal_of(problems: Sequence[Mapping[str, Any]], skipped: int = 0) -> Invalid:
    """The error for pydantic's problems, less the first `skipped` steps of their locations."""

    def describe(problem: Mapping[str, Any]) -> str:
        where = ".".join(map(str, problem["loc"][skipped:])) or "the body"
        if problem["type"] == "extra_forbidden":
            return f"unknown field {where!r}; check its spelling"
        return f"{where}: {problem['msg'].removeprefix('Value error, ')}"

    return Invalid("; ".join(map(describe, problems[:5])))
