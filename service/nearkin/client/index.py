"""The client's methods that concern one index."""

import io
import re
from collections import deque
from collections.abc import (
    AsyncGenerator,
    AsyncIterator,
    Callable,
    Iterable,
    Iterator,
    Mapping,
    Sequence,
)
from typing import TYPE_CHECKING, Any, Self, TypeVar, Unpack, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nearkin.client.answers import (
    ExportedRow,
    Facet,
    Hit,
    Hits,
    IndexInfo,
    Job,
    NamespacePage,
    Page,
    Recall,
    Result,
    Row,
    Rows,
    Schema,
)
from nearkin.client.encoding import (
    Id,
    checked_name,
    checked_namespace,
    each_to_json,
    metadata_to_json,
    named_to_json,
    packed_part,
    to_floats,
    to_json,
)
from nearkin.client.modes import Blocking, finish, finish_each, operation
from nearkin.client.options import (
    Deletion,
    Effort,
    Exporting,
    Fields,
    FileOptions,
    Filter,
    Frame,
    Listing,
    SearchOptions,
    SparseVector,
    TrainingOptions,
    refuse_unknown,
)
from nearkin.client.transport import Columns, Transport, Upload
from nearkin.client.waiting import wait_for_job, wait_for_upkeep
from nearkin.errors import Invalid, NearkinError, TooLarge

if TYPE_CHECKING:
    from nearkin.formats import Inputs

T = TypeVar("T")
Metadata = Mapping[str, Any]
Options = Mapping[str, Any]
Progress = Callable[[float], object]

_BATCH_ROWS = 10_000
_BATCH_HITS = 20_000
_WRITES = ("upsert", "update", "delete", "add_samples")
_IN_A_NAMESPACE = frozenset(
    (
        "upsert",
        "update",
        "delete",
        "fetch",
        "update_matching",
        "count",
        "facets",
        "page",
        "search",
        "search_many",
        "recall",
        "import_file",
    )
)


class _Index:
    def __init__(self, transport: Transport, name: str, namespace: str | None = None) -> None:
        self._transport, self.name, self._namespace = transport, checked_name(name), namespace

    def __repr__(self) -> str:
        within = "" if self._namespace is None else f", namespace {self._namespace!r},"
        return f"<{type(self).__name__} {self.name!r}{within} at {self._transport.url}>"

    def namespace(self, name: Id) -> Self:
        """The same index, with every call about rows going to this namespace. Nothing is sent."""
        return type(self)(self._transport, self.name, checked_namespace(name))

    @operation
    async def namespaces(self, prefix: str = "") -> dict[str, int]:
        """The number of rows in each namespace that has any, in the order of their names."""
        index, page, counts = await self._pinned(), NamespacePage([], ""), dict[str, int]()
        while page.cursor is not None:
            listing = {"prefix": prefix, "cursor": page.cursor, "limit": _BATCH_ROWS}
            page = await index._call("namespaces", NamespacePage, listing)
            counts.update((namespace.name, namespace.count) for namespace in page.namespaces)
        return counts

    @operation
    async def delete_namespace(self, name: Id) -> None:
        """Deletes all of a namespace's rows, if it has any."""
        await self._call("delete_namespace", bytes, {"name": checked_namespace(name)})

    @operation
    async def describe(self) -> IndexInfo:
        return await self._call("describe", IndexInfo)

    @operation
    async def schema(self) -> Schema:
        """The part of `describe` that is also open to a key that is bound to a namespace."""
        return await self._call("schema", Schema)

    @operation
    async def configure(
        self,
        *,
        target_recall: float | None = None,
        auto_train: bool | None = None,
        text_fields: Sequence[str] | None = None,
        language: str | None = None,
        metadata: Metadata | None = None,
        using: str | None = None,
    ) -> IndexInfo:
        """After a change to the text's fields or language, `settle` waits until it is indexed.

        `metadata` is merged into the index's, and a field that is None is removed.
        `using` names the dense vector whose `target_recall` and `auto_train` these are.
        """
        changes = {
            "target_recall": target_recall,
            "auto_train": auto_train,
            "text_fields": text_fields,
            "language": language,
            "metadata": metadata,
            **_using(using),
        }
        return await self._call("configure", IndexInfo, changes)

    @operation
    async def upsert(
        self,
        ids: Iterable[Id],
        vectors: ArrayLike | None = None,
        metadata: Iterable[Metadata | None] | Frame | None = None,
        *,
        named: Iterable[Mapping[str, ArrayLike | SparseVector | None] | None] | None = None,
        delete: Deletion | None = None,
        namespace: Id | None = None,
    ) -> int:
        """Adds rows, replacing any with the same id. Each batch is stored whole or not at all.

        `metadata` is a mapping for each row, or a DataFrame.
        `named` has each row's vectors by name. `vectors` is left out if the index has no dimension.
        `delete`, which has `ids` or a `filter`, is applied first. It all goes in one batch then.
        """
        names, matrix = (
            each_to_json(ids, "ids"),
            None if vectors is None else to_floats(vectors, "vectors", 2),
        )
        fields = [b"null"] * len(names) if metadata is None else metadata_to_json(metadata)
        by_name = None if named is None else named_to_json(named)
        rows, options = Columns(names, matrix, fields, by_name), _named(namespace)
        if delete is not None:
            return await self._call("upsert", int, {"delete": delete, **options}, rows)
        return sum(await self._in_batches("upsert", int, rows, options))

    @operation
    async def update(
        self,
        ids: Iterable[Id] | None = None,
        metadata: Iterable[Metadata] | Frame | Metadata | None = None,
        *,
        filter: Filter | None = None,
        namespace: Id | None = None,
    ) -> int:
        """Merges fields into rows' metadata; None removes one. Unknown ids are not counted.

        `metadata` has a patch for each id or, with a filter, is the one for all its rows.
        """
        if (ids is None) == (filter is None) or metadata is None:
            raise Invalid("give either ids or filter, with the metadata to merge into those rows")
        if ids is None:
            asked = {"filter": filter, "metadata": metadata, **_named(namespace)}
            return await self._call("update_matching", int, asked)
        rows = Columns(each_to_json(ids, "ids"), metadata=metadata_to_json(metadata))
        return sum(await self._in_batches("update", int, rows, _named(namespace)))

    @operation
    async def delete(
        self,
        ids: Iterable[Id] | None = None,
        *,
        filter: Filter | None = None,
        namespace: Id | None = None,
    ) -> int:
        """Removes the rows with these ids, or those that match, and counts them."""
        if (ids is None) == (filter is None):
            raise Invalid("give either ids or filter, to say which rows to delete")
        if ids is None:
            return await self._call("delete", int, {"filter": filter, **_named(namespace)})
        rows = Columns(each_to_json(ids, "ids"))
        return sum(await self._in_batches("delete", int, rows, _named(namespace)))

    @operation
    async def fetch(self, ids: Iterable[Id], **fields: Unpack[Fields]) -> Rows:
        """The rows in the order asked for, with their vectors. Unknown ids are left out."""
        wanted, options = Columns(each_to_json(ids, "ids")), {"include_vector": True, **fields}
        batches = await self._in_batches("fetch", list[Row], wanted, options)
        return Rows(row for batch in batches for row in batch)

    @operation
    async def count(self, filter: Filter | None = None, *, namespace: Id | None = None) -> int:
        return await self._call("count", int, {"filter": filter, **_named(namespace)})

    @operation
    async def facets(
        self,
        field: str,
        filter: Filter | None = None,
        limit: int = 10,
        *,
        namespace: Id | None = None,
    ) -> list[Facet]:
        """A field's commonest values among the matching rows, each with its count of rows."""
        asked = {"field": field, "filter": filter, "limit": limit, **_named(namespace)}
        return await self._call("facets", list[Facet], asked)

    @operation
    async def search(
        self,
        vector: ArrayLike | SparseVector | None = None,
        k: int = 10,
        *,
        text: str | None = None,
        queries: Sequence[Mapping[str, Any]] | None = None,
        id: Id | None = None,
        after: Hit | Mapping[str, Any] | None = None,
        **options: Unpack[SearchOptions],
    ) -> Hits:
        """The k best rows for a vector or the stored row with this id, for a text, or for both.

        `queries` takes their place, with any parts to fuse. For the next page, give the last hit as
        `after`, or its `id` and its `distance` or `score` in a mapping.
        """
        asked: dict[str, Any] = {"k": k, **options}
        query = None
        if isinstance(vector, Mapping):
            query = Columns(named=[to_json(vector, "vector")])
        elif vector is not None:
            query = Columns(vectors=to_floats(vector, "vector", 1)[None])
        if text is not None:
            asked["text"] = text
        if queries is not None:
            asked["queries"] = [packed_part(q, f"queries[{at}]") for at, q in enumerate(queries)]
        if id is not None:
            asked["id"] = id
        if after is not None:
            asked["after"] = _last_hit(after)
        result = await self._call("search", Result, asked, query)
        return Hits(result.hits, result.explain)

    @operation
    async def search_many(
        self,
        vectors: ArrayLike | Sequence[SparseVector] | None = None,
        k: int = 10,
        *,
        texts: Iterable[str] | None = None,
        **options: Unpack[SearchOptions],
    ) -> list[Hits]:
        """The hits of each vector, of each text, or of each vector fused with its text."""
        if vectors is None and texts is None:
            raise Invalid("give vectors or texts to search by, or both")
        words = None if texts is None else each_to_json(texts, "texts")
        if vectors is None:
            queries = Columns(texts=words)
        elif isinstance(vectors, Sequence) and any(isinstance(v, Mapping) for v in vectors[:1]):
            queries = Columns(named=each_to_json(cast(Any, vectors), "vectors"), texts=words)
        else:
            queries = Columns(vectors=to_floats(cast(Any, vectors), "vectors", 2), texts=words)
        each = (options.get("candidates") or k) * (options.get("group_size") or 1)
        most = max(1, min(_BATCH_ROWS, _BATCH_HITS // max(each, 1)))
        asked = {"k": k, **options}
        batches = await self._in_batches("search_many", list[Result], queries, asked, most)
        return [Hits(result.hits, result.explain) for batch in batches for result in batch]

    @operation
    async def recall(
        self, queries: ArrayLike | None = None, k: int = 10, **options: Unpack[Effort]
    ) -> Recall:
        """Measures a search with these options against exact search; by default on stored rows."""
        sent = None if queries is None else Columns(vectors=to_floats(queries, "queries", 2))
        return await self._call("recall", Recall, {"k": k, **options}, sent)

    @operation
    async def import_file(
        self,
        path: "Inputs",
        *,
        wait: bool = True,
        progress: Progress | None = None,
        namespace: Id | None = None,
        using: str | None = None,
        **options: Unpack[FileOptions],
    ) -> Job:
        """Adds all the rows, or none, of a file, a folder, a pattern, a list of those, or a stream.

        `progress` hears the share that has been uploaded.
        `using` names the dense vector that the file's vectors are, in an index with no dimension.
        """
        asked = {**options, **_named(namespace), **_using(using)}
        job = await self._upload("import_file", Job, path, progress, asked)
        return await self._awaited(job, wait)

    @operation
    async def add_samples(self, vectors: ArrayLike, *, using: str | None = None) -> int:
        """Adds vectors to train on, and returns how many that dense vector now has."""
        samples = Columns(vectors=to_floats(vectors, "vectors", 2))
        return (await self._in_batches("add_samples", int, samples, _using(using)))[-1]

    @operation
    async def import_samples(
        self,
        path: "Inputs",
        *,
        progress: Progress | None = None,
        using: str | None = None,
        **options: Unpack[FileOptions],
    ) -> int:
        """The same as add_samples, from a file."""
        return await self._upload("add_samples", int, path, progress, {**options, **_using(using)})

    @operation
    async def delete_samples(self, *, using: str | None = None) -> None:
        await self._call("delete_samples", bytes, _using(using))

    @operation
    async def train(
        self, *, wait: bool = True, using: str | None = None, **options: Unpack[TrainingOptions]
    ) -> Job:
        """Trains on the samples or, if there are none, on the stored rows."""
        return await self._awaited(
            await self._call("train", Job, {**options, **_using(using)}), wait
        )

    @operation
    async def compare(
        self,
        candidates: Sequence[TrainingOptions] | None = None,
        *,
        wait: bool = True,
        using: str | None = None,
    ) -> Job:
        """Trains and measures each set of options, and changes nothing. See the job's result."""
        options = {} if candidates is None else {"candidates": candidates}
        return await self._awaited(
            await self._call("compare", Job, {**options, **_using(using)}), wait
        )

    @operation
    async def compact(self, *, wait: bool = True) -> Job:
        """Removes every deleted row from the files now."""
        return await self._awaited(await self._call("compact", Job), wait)

    @operation
    async def settle(
        self, timeout: float | None = None, until: Callable[[IndexInfo], object] | None = None
    ) -> IndexInfo:
        """Waits until no work is pending, such as the training after an import.

        Raises JobFailed if upkeep is failing. `until` is given the index several times a second
        while work is pending, and ends the wait by returning a true value.
        """
        return await wait_for_upkeep(self._transport, self.name, timeout, until)

    @operation
    async def model(self, *, using: str | None = None) -> dict[str, NDArray[Any]]:
        """The rotation, centroids and codebooks."""
        with np.load(io.BytesIO(await self._call("model", bytes, _using(using)))) as arrays:
            return dict(arrays)

    async def _pinned(self) -> Self:
        """The index by its own name, since an alias could be moved between two requests."""
        name = (await self._call("schema", Schema)).name
        return type(self)(self._transport, name, self._namespace)

    async def _page(
        self, filter: Filter | None, size: int, cursor: str | None, fields: Listing
    ) -> Page:
        refuse_unknown(fields, {"filter", "size", *Listing.__annotations__}, "pages")
        listing = {"filter": filter, "limit": size, "cursor": cursor, **fields}
        return await self._call("page", Page, listing)

    def _export(
        self, filter: Filter | None, fields: Exporting
    ) -> AsyncGenerator[ExportedRow, None]:
        refuse_unknown(fields, {"filter", *Exporting.__annotations__}, "export")
        asked: Options = {"filter": filter, "include_vector": True, **fields}
        if self._namespace is not None:
            asked = self._within_namespace(asked)
        return self._transport.export(self.name, asked)

    async def _awaited(self, job: Job, wait: bool) -> Job:
        return await wait_for_job(self._transport, job) if wait else job

    async def _call(
        self,
        operation: str,
        answer: type[T],
        options: Options | None = None,
        data: Columns | Upload | None = None,
    ) -> T:
        if self._namespace is not None and operation in _IN_A_NAMESPACE:
            options = self._within_namespace(options or {})
        return await self._transport.call(operation, self.name, answer, options, data)

    def _within_namespace(self, options: Options) -> Options:
        named = options.get("namespace")
        if named is not None and checked_namespace(named) != self._namespace:
            raise Invalid(f"this handle is for the namespace {self._namespace!r}, not {named!r}")
        return {**options, "namespace": self._namespace}

    async def _upload(
        self,
        operation: str,
        answer: type[T],
        inputs: "Inputs",
        progress: Progress | None,
        options: Options,
    ) -> T:
        from nearkin.formats import as_archive, format_for, gather, name_for

        with gather(inputs) as files:
            format = format_for(files, options.get("format"))
            upload = Upload(as_archive(files) if len(files) > 1 else files, progress)
            asked = {**options, "format": format, "filename": name_for(files)}
            return await self._call(operation, answer, asked, upload)

    async def _in_batches(
        self,
        operation: str,
        answer: type[T],
        rows: Columns,
        options: Options | None = None,
        most: int = _BATCH_ROWS,
    ) -> list[T]:
        """A batch that is refused as too large has not run. It and the rest go again in halves."""
        batches = deque(rows.batches(most, self._transport.batch_bytes))
        index, answers, start = self, [], 0
        while batches:
            if index is self and len(batches) > 1:
                index = await self._pinned()
            try:
                answers.append(await index._call(operation, answer, options, batch := batches[0]))
            except NearkinError as error:
                if isinstance(error, TooLarge) and len(batch) > 1:
                    half = int(batch.sizes().sum()) // 2
                    batches = deque(part for left in batches for part in left.batches(most, half))
                    continue
                done = f"; the first {start} were done" if start and operation in _WRITES else ""
                error.args = (_renumber(str(error), rows.name, start) + done,)
                raise
            start += len(batches.popleft())
        return answers


def _named(namespace: Id | None) -> Options:
    return {} if namespace is None else {"namespace": checked_namespace(namespace)}


def _using(name: str | None) -> Options:
    return {} if name is None else {"using": name}


def _last_hit(after: Hit | Mapping[str, Any]) -> Mapping[str, Any]:
    if not isinstance(after, Hit):
        return after
    return {"id": after.id, "distance": after.distance, "score": after.score}


def _renumber(message: str, field: str, start: int) -> str:
    """The engine counts rows from the start of the batch, and the caller from that of them all."""
    return re.sub(
        rf"(?<![\w.]){field}\[(\d+)\]", lambda m: f"{field}[{start + int(m[1])}]", message
    )


class Index(_Index, Blocking):
    """An index, or an alias, as Client.index and Client.create_index give it."""

    def pages(
        self, filter: Filter | None = None, size: int = 1000, **fields: Unpack[Listing]
    ) -> Iterator[Rows]:
        """Every matching row, in the order of the ids, or else of the field `order_by`."""
        index, page = finish(self._pinned()), Page([], "")
        while page.cursor is not None:
            page = finish(index._page(filter, size, page.cursor, fields))
            if page.items:
                yield Rows(page.items)

    def export(
        self, filter: Filter | None = None, **fields: Unpack[Exporting]
    ) -> Iterator[ExportedRow]:
        """Every matching row with its vectors, as they all were at one moment."""
        return finish_each(self._export(filter, fields))


class AsyncIndex(_Index):
    """The same as Index, with each method awaited."""

    async def pages(
        self, filter: Filter | None = None, size: int = 1000, **fields: Unpack[Listing]
    ) -> AsyncIterator[Rows]:
        """Every matching row, in the order of the ids, or else of the field `order_by`."""
        index, page = await self._pinned(), Page([], "")
        while page.cursor is not None:
            page = await index._page(filter, size, page.cursor, fields)
            if page.items:
                yield Rows(page.items)

    def export(
        self, filter: Filter | None = None, **fields: Unpack[Exporting]
    ) -> AsyncGenerator[ExportedRow, None]:
        """Every matching row with its vectors, as they all were at one moment."""
        return self._export(filter, fields)
