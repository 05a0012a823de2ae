"""The keyword options of requests. They reach the engine as they are, and it checks them."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, Literal, NotRequired, Protocol, TypedDict

from nearkin.errors import Invalid

Filter = Mapping[str, Any]
Metadata = Mapping[str, Any]
SparseVector = Mapping[str, Any]  # its `indices` and its `values`
KeepVectors = Literal["float32", "float16", "none"]
Rotation = Literal["identity", "random", "parametric", "learned", "itq"]
Partition = Literal["ivf", "multi_index", "none"]


def refuse_unknown(given: Iterable[str], known: Collection[str], method: str) -> None:
    """Refuses any argument that is not known. It is for those that the engine will not check."""
    for name in given:
        if name not in known:
            raise Invalid(f"{method} takes no {name!r}; its options are {', '.join(sorted(known))}")


class Frame(Protocol):
    """A DataFrame, or an Arrow table."""

    @property
    def columns(self) -> Any: ...


class Scoped(TypedDict, total=False):
    namespace: str | int | None


class Deletion(TypedDict, total=False):
    ids: Sequence[str | int]
    filter: Filter


class Effort(Scoped, total=False):
    using: str | None
    filter: Filter | None
    exact: bool
    target_recall: float | None
    nprobe: int | None
    rerank: int | None


class Fields(Scoped, total=False):
    include_metadata: bool | Sequence[str]
    include_vector: bool


class Exporting(Fields, total=False):
    all_namespaces: bool


class OrderBy(TypedDict):
    field: str
    direction: NotRequired[Literal["asc", "desc"]]


class Listing(Fields, total=False):
    order_by: OrderBy | str | None


class Stages(TypedDict, total=False):
    group_by: str | None
    group_size: int
    diversity: float | None
    candidates: int | None


class SearchOptions(Effort, Fields, Stages, total=False):
    max_distance: float | None
    explain: bool


class TrainingOptions(TypedDict, total=False):
    quantizer: str | None
    rotation: Rotation | None
    subquantizers: int | None
    bits: int | None
    code_bytes: int | None
    partition: Partition | None
    spill: bool | None
    lists: int | None
    seed: int | None


class FileOptions(TypedDict, total=False):
    format: str | None
    id_column: str | None
    vector_column: str | None
    metadata_column: str | None
    namespace_column: str | None
    ignore: Sequence[str]
    text_column: Sequence[str]
    header: bool | None
    delimiter: str | None
    decimal: str | None
    encoding: str | None
    escapes: bool | None
