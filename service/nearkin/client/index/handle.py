"""What every method of an index is built on: its calls, in a namespace and in batches."""

import re
from collections import deque
from collections.abc import Mapping
from typing import Any, Self, TypeVar

from nearkin.client.answers import Schema
from nearkin.client.encoding import Id, checked_name, checked_namespace
from nearkin.client.transport import Columns, Transport, Upload
from nearkin.errors import Invalid, NearkinError, TooLarge

T = TypeVar("T")
Options = Mapping[str, Any]
BATCH_ROWS = 10_000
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


class Handle:
    """An index's name, and perhaps a namespace's, with the transport that reaches them."""

    def __init__(self, transport: Transport, name: str, namespace: str | None = None) -> None:
        self._transport, self.name, self._namespace = transport, checked_name(name), namespace

    def __repr__(self) -> str:
        within = "" if self._namespace is None else f", namespace {self._namespace!r},"
        return f"<{type(self).__name__} {self.name!r}{within} at {self._transport.url}>"

    def namespace(self, name: Id) -> Self:
        """The same index, with every call about rows going to this namespace. Nothing is sent."""
        return type(self)(self._transport, self.name, checked_namespace(name))

    async def _pinned(self) -> Self:
        """The index by its own name, since an alias could be moved between two requests."""
        name = (await self._call("schema", Schema)).name
        return type(self)(self._transport, name, self._namespace)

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

    async def _in_batches(
        self,
        operation: str,
        answer: type[T],
        rows: Columns,
        options: Options | None = None,
        most: int = BATCH_ROWS,
    ) -> list[T]:
        """Calls the operation on each batch of the rows, and lists the answers.

        A batch that is refused as too large has not run. It and the rest go again in halves.
        """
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
                error.args = (_renumber(str(error), rows, start) + done,)
                raise
            start += len(batches.popleft())
        return answers


def in_namespace(namespace: Id | None) -> Options:
    return {} if namespace is None else {"namespace": checked_namespace(namespace)}


def on_vector(name: str | None) -> Options:
    return {} if name is None else {"using": name}


def _renumber(message: str, rows: Columns, start: int) -> str:
    """An error's message, with its rows counted from the call's first and not the batch's."""
    names = rows.name if rows.texts is None else f"{rows.name}|texts"
    return re.sub(
        rf"(?<![\w.])({names})\[(\d+)\]", lambda m: f"{m[1]}[{start + int(m[2])}]", message
    )
