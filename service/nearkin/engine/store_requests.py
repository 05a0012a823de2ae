"""What can be asked about indexes, aliases, jobs and files, with each option's type and default.

These are pydantic models. Requests about rows, which must be quick to decode, are in `requests`.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self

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
from nearkin.text.analyzer import LANGUAGES, MOST_TEXT_FIELDS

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
