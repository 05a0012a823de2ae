"""The client's methods that concern one index."""

from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from typing import Unpack

from nearkin.client.answers import ExportedRow, Page, Rows
from nearkin.client.index.managing import Managing
from nearkin.client.index.rows import RowAccess
from nearkin.client.index.searching import Searching
from nearkin.client.modes import Blocking, finish, finish_each
from nearkin.client.options import Exporting, Filter, Listing


class Index(RowAccess, Searching, Managing, Blocking):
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


class AsyncIndex(RowAccess, Searching, Managing):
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
