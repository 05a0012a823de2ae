"""The methods that write and read rows, and their namespaces."""

from collections.abc import AsyncGenerator, Iterable, Mapping
from typing import Unpack

from numpy.typing import ArrayLike

from nearkin.client.answers import ExportedRow, Facet, NamespacePage, Page, Row, Rows
from nearkin.client.encoding import (
    Id,
    checked_namespace,
    each_to_json,
    metadata_to_json,
    named_to_json,
    to_floats,
)
from nearkin.client.index.handle import BATCH_ROWS, Handle, Options, in_namespace
from nearkin.client.modes import operation
from nearkin.client.options import (
    Deletion,
    Exporting,
    Fields,
    Filter,
    Frame,
    Listing,
    Metadata,
    SparseVector,
    refuse_unknown,
)
from nearkin.client.transport import Columns
from nearkin.errors import Invalid


class RowAccess(Handle):
    @operation
    async def namespaces(self, prefix: str = "") -> dict[str, int]:
        """The number of rows in each namespace that has any, in the order of their names."""
        index, page, counts = await self._pinned(), NamespacePage([], ""), dict[str, int]()
        while page.cursor is not None:
            listing = {"prefix": prefix, "cursor": page.cursor, "limit": BATCH_ROWS}
            page = await index._call("namespaces", NamespacePage, listing)
            counts.update((namespace.name, namespace.count) for namespace in page.namespaces)
        return counts

    @operation
    async def delete_namespace(self, name: Id) -> None:
        """Deletes all of a namespace's rows, if it has any."""
        await self._call("delete_namespace", bytes, {"name": checked_namespace(name)})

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
        names = each_to_json(ids, "ids")
        matrix = None if vectors is None else to_floats(vectors, "vectors", 2)
        fields = [b"null"] * len(names) if metadata is None else metadata_to_json(metadata)
        by_name = None if named is None else named_to_json(named)
        rows, options = Columns(names, matrix, fields, by_name), in_namespace(namespace)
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
            asked = {"filter": filter, "metadata": metadata, **in_namespace(namespace)}
            return await self._call("update_matching", int, asked)
        rows = Columns(each_to_json(ids, "ids"), metadata=metadata_to_json(metadata))
        return sum(await self._in_batches("update", int, rows, in_namespace(namespace)))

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
            return await self._call("delete", int, {"filter": filter, **in_namespace(namespace)})
        rows = Columns(each_to_json(ids, "ids"))
        return sum(await self._in_batches("delete", int, rows, in_namespace(namespace)))

    @operation
    async def fetch(self, ids: Iterable[Id], **fields: Unpack[Fields]) -> Rows:
        """The rows in the order asked for, with their vectors. Unknown ids are left out."""
        wanted, options = Columns(each_to_json(ids, "ids")), {"include_vector": True, **fields}
        batches = await self._in_batches("fetch", list[Row], wanted, options)
        return Rows(row for batch in batches for row in batch)

    @operation
    async def count(self, filter: Filter | None = None, *, namespace: Id | None = None) -> int:
        return await self._call("count", int, {"filter": filter, **in_namespace(namespace)})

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
        asked = {"field": field, "filter": filter, "limit": limit, **in_namespace(namespace)}
        return await self._call("facets", list[Facet], asked)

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
