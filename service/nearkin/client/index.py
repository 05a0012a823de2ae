"""What can be done to one index."""

import io
import re
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, Self, Unpack

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nearkin.client.answers import Hits, IndexInfo, Job, Page, Recall, Result, Row, Rows, decode
from nearkin.client.connection import Connection, Repeat, Upload
from nearkin.client.encoding import (
    Id,
    batches,
    each_to_json,
    path_part,
    to_base64,
    to_body,
    to_floats,
    to_json,
)
from nearkin.client.modes import Blocking, finish, operation
from nearkin.client.options import (
    Effort,
    Fields,
    FileOptions,
    Filter,
    SearchOptions,
    TrainingOptions,
    refuse_unknown,
)
from nearkin.client.waiting import wait_for_job, wait_for_upkeep
from nearkin.errors import Invalid, NearkinError

Metadata = Mapping[str, Any]
Progress = Callable[[float], object]

_BATCH_ROWS = 10_000
_BATCH_HITS = 20_000


class _Index:
    def __init__(self, connection: Connection, name: str) -> None:
        self._connection, self.name = connection, name
        self._path = f"/v1/indexes/{path_part(name)}"

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name!r} at {self._connection.url}>"

    @operation
    async def describe(self) -> IndexInfo:
        return await self._describe()

    @operation
    async def configure(
        self, *, target_recall: float | None = None, auto_train: bool | None = None
    ) -> IndexInfo:
        body = to_json({"target_recall": target_recall, "auto_train": auto_train})
        answer = await self._connection.request("PATCH", self._path, body, repeat="keyed")
        return decode(answer, IndexInfo)

    @operation
    async def upsert(
        self,
        ids: Iterable[Id],
        vectors: ArrayLike,
        metadata: Iterable[Metadata | None] | None = None,
    ) -> int:
        """Adds rows, replacing any with the same id. Each batch is stored whole or not at all."""
        names, matrix = each_to_json(ids, "ids"), to_floats(vectors, "vectors", 2)
        fields = [b"null"] * len(names) if metadata is None else each_to_json(metadata, "metadata")
        _check_lengths(names, vectors=len(matrix), metadata=len(fields))
        items = (
            b'{"id":%s,"vector":%s,"metadata":%s}' % row
            for row in zip(names, map(to_base64, matrix), fields, strict=True)
        )
        answers = await self._write_batches("vectors", "items", items, "keyed")
        return sum(decode(answer, int, "upserted") for answer in answers)

    @operation
    async def update(self, ids: Iterable[Id], metadata: Iterable[Metadata]) -> int:
        """Merges fields into rows' metadata; None removes one. Unknown ids are not counted."""
        names, patches = each_to_json(ids, "ids"), each_to_json(metadata, "metadata")
        _check_lengths(names, metadata=len(patches))
        items = (b'{"id":%s,"metadata":%s}' % row for row in zip(names, patches, strict=True))
        answers = await self._write_batches("vectors/update", "items", items, "keyed")
        return sum(decode(answer, int, "updated") for answer in answers)

    @operation
    async def delete(self, ids: Iterable[Id] | None = None, *, filter: Filter | None = None) -> int:
        """Removes the rows with these ids, or those that match, and counts them."""
        if (ids is None) == (filter is None):
            raise Invalid("give either ids or filter, to say which rows to delete")
        # A second copy would count nothing, and a filter would also take the rows added between.
        if ids is None:
            answers = [await self._post("vectors/delete", to_json({"filter": filter}), "unsafe")]
        else:
            names = each_to_json(ids, "ids")
            answers = await self._write_batches("vectors/delete", "ids", names, "unsafe")
        return sum(decode(answer, int, "deleted") for answer in answers)

    @operation
    async def fetch(self, ids: Iterable[Id], **fields: Unpack[Fields]) -> Rows:
        """The rows in the order asked for, with their vectors. Unknown ids are left out."""
        options = _in_base64({"include_vector": True, **fields})
        answers = await self._post_batches(
            "vectors/fetch", "ids", each_to_json(ids, "ids"), options
        )
        return Rows(row for answer in answers for row in decode(answer, list[Row], "items"))

    @operation
    async def count(self, filter: Filter | None = None) -> int:
        return decode(await self._post("vectors/count", to_json({"filter": filter})), int, "count")

    @operation
    async def search(
        self,
        vector: ArrayLike | None = None,
        k: int = 10,
        *,
        id: Id | None = None,
        **options: Unpack[SearchOptions],
    ) -> Hits:
        """The k rows nearest to a vector, or to the stored row with this id."""
        query = b"null" if vector is None else to_base64(to_floats(vector, "vector", 1))
        by_id = {} if id is None else {"id": id}
        body = to_body("vector", query, _in_base64({"k": k, **by_id, **options}))
        result = decode(await self._post("search", body), Result)
        return Hits(result.hits, result.explain)

    @operation
    async def search_many(
        self, vectors: ArrayLike, k: int = 10, **options: Unpack[SearchOptions]
    ) -> list[Hits]:
        """The hits of each row of a matrix."""
        queries = map(to_base64, to_floats(vectors, "vectors", 2))
        most = max(1, min(_BATCH_ROWS, _BATCH_HITS // max(k, 1)))
        answers = await self._post_batches(
            "search/batch", "vectors", queries, _in_base64({"k": k, **options}), most
        )
        results = (found for answer in answers for found in decode(answer, list[Result], "results"))
        return [Hits(result.hits, result.explain) for result in results]

    @operation
    async def recall(
        self, queries: ArrayLike | None = None, k: int = 10, **options: Unpack[Effort]
    ) -> Recall:
        """Measures a search with these options against exact search; by default on stored rows."""
        sent = b"null"
        if queries is not None:
            sent = b"[%s]" % b",".join(map(to_base64, to_floats(queries, "queries", 2)))
        body = to_body("queries", sent, {"k": k, **options})
        return decode(await self._post("recall", body), Recall)

    @operation
    async def import_file(
        self,
        path: str | PathLike[str],
        *,
        wait: bool = True,
        progress: Progress | None = None,
        **options: Unpack[FileOptions],
    ) -> Job:
        """Adds all of a file's rows or none. `progress` hears the share that has been uploaded."""
        answer = await self._upload("imports", Upload(Path(path), progress), options)
        return await self._job(answer, wait)

    @operation
    async def add_samples(self, vectors: ArrayLike) -> int:
        """Adds vectors to train on, and returns how many the index now has."""
        samples = map(to_base64, to_floats(vectors, "vectors", 2))
        answers = await self._write_batches("samples", "vectors", samples, "keyed")
        return decode(answers[-1], int, "samples")

    @operation
    async def import_samples(
        self,
        path: str | PathLike[str],
        *,
        progress: Progress | None = None,
        **options: Unpack[FileOptions],
    ) -> int:
        """The same as add_samples, from a file."""
        answer = await self._upload("samples", Upload(Path(path), progress), options)
        return decode(answer, int, "samples")

    @operation
    async def delete_samples(self) -> None:
        await self._connection.request("DELETE", f"{self._path}/samples", repeat="unsafe")

    @operation
    async def train(self, *, wait: bool = True, **options: Unpack[TrainingOptions]) -> Job:
        """Trains on the samples or, if there are none, on the stored rows."""
        return await self._job(await self._post("train", to_json(options), "keyed"), wait)

    @operation
    async def compare(
        self, candidates: Sequence[TrainingOptions] | None = None, *, wait: bool = True
    ) -> Job:
        """Trains and measures each set of options, and changes nothing. See the job's result."""
        body = to_json({} if candidates is None else {"candidates": candidates})
        return await self._job(await self._post("compare", body, "unsafe"), wait)

    @operation
    async def compact(self, *, wait: bool = True) -> Job:
        """Removes every deleted row from the files now."""
        return await self._job(await self._post("compact", b""), wait)

    @operation
    async def settle(
        self, timeout: float | None = None, until: Callable[[IndexInfo], object] | None = None
    ) -> IndexInfo:
        """Waits until no work is pending, such as the training after an import.

        Raises JobFailed if upkeep is failing. `until` is given the index several times a second
        while work is pending, and ends the wait by returning a true value.
        """
        return await wait_for_upkeep(self._connection, self._describe, timeout, until)

    @operation
    async def model(self) -> dict[str, NDArray[Any]]:
        """The rotation, centroids and codebooks."""
        archive = await self._connection.request("GET", f"{self._path}/model")
        with np.load(io.BytesIO(archive)) as arrays:
            return dict(arrays)

    async def _describe(self) -> IndexInfo:
        return decode(await self._connection.request("GET", self._path), IndexInfo)

    async def _pinned(self) -> Self:
        """The index by its own name, since an alias could be moved between two pages."""
        return type(self)(self._connection, (await self._describe()).name)

    async def _page(
        self, filter: Filter | None, size: int, cursor: str | None, fields: Fields
    ) -> Page:
        refuse_unknown(fields, {"filter", "size", *Fields.__annotations__}, "pages")
        body = _in_base64({"filter": filter, "limit": size, "cursor": cursor, **fields})
        return decode(await self._post("vectors/list", to_json(body)), Page)

    async def _job(self, answer: bytes, wait: bool) -> Job:
        job = decode(answer, Job)
        return await wait_for_job(self._connection, job) if wait else job

    async def _post(self, route: str, body: bytes, repeat: Repeat = "safe") -> bytes:
        return await self._connection.request("POST", f"{self._path}/{route}", body, repeat=repeat)

    async def _upload(self, route: str, file: Upload, options: FileOptions) -> bytes:
        from nearkin.formats import format_of

        query = {**options, "format": options.get("format") or format_of(file.path)}
        return await self._connection.request("POST", f"{self._path}/{route}", file, query, "keyed")

    async def _write_batches(
        self, route: str, field: str, items: Iterable[bytes], repeat: Repeat
    ) -> list[bytes]:
        return await self._post_batches(route, field, items, {}, writes=repeat)

    async def _post_batches(
        self,
        route: str,
        field: str,
        items: Iterable[bytes],
        options: Mapping[str, object],
        most: int = _BATCH_ROWS,
        writes: Repeat | None = None,
    ) -> list[bytes]:
        answers, start = [], 0
        for batch in batches(items, most, self._connection.batch_bytes):
            body = to_body(field, b"[%s]" % b",".join(batch), options)
            try:
                answers.append(await self._post(route, body, writes or "safe"))
            except NearkinError as error:
                done = f"; the first {start} were done" if writes and start else ""
                error.args = (_renumber(str(error), field, start) + done,)
                raise
            start += len(batch)
        return answers


def _renumber(message: str, field: str, start: int) -> str:
    """The server counts rows from the start of the batch, and the caller from that of them all."""
    return re.sub(
        rf"(?<![\w.]){field}\[(\d+)\]", lambda m: f"{field}[{start + int(m[1])}]", message
    )


def _check_lengths(ids: Sequence[bytes], **lengths: int) -> None:
    for name, length in lengths.items():
        if length != len(ids):
            raise Invalid(f"there are {len(ids)} ids, but {name} has {length} rows")


def _in_base64(options: dict[str, Any]) -> dict[str, Any]:
    return options | {"include_vector": "base64"} if options.get("include_vector") else options


class Index(_Index, Blocking):
    """An index, or an alias, as Client.index and Client.create_index give it."""

    def pages(
        self, filter: Filter | None = None, size: int = 1000, **fields: Unpack[Fields]
    ) -> Iterator[Rows]:
        """Every matching row, in the order of the ids."""
        index, page = finish(self._pinned()), Page([], "")
        while page.cursor is not None:
            page = finish(index._page(filter, size, page.cursor, fields))
            if page.items:
                yield Rows(page.items)


class AsyncIndex(_Index):
    """The same as Index, with each method awaited."""

    async def pages(
        self, filter: Filter | None = None, size: int = 1000, **fields: Unpack[Fields]
    ) -> AsyncIterator[Rows]:
        """Every matching row, in the order of the ids."""
        index, page = await self._pinned(), Page([], "")
        while page.cursor is not None:
            page = await index._page(filter, size, page.cursor, fields)
            if page.items:
                yield Rows(page.items)
