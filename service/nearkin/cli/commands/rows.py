"""`nearkin list`, `nearkin facets` and `nearkin update`."""

from itertools import chain, islice
from typing import Annotated

import typer

from nearkin.cli.options import (
    FilterText,
    IndexName,
    Namespace,
    grouped,
    parse_filter,
    parse_object,
)
from nearkin.cli.remote import Remote
from nearkin.cli.views import counted, facets_view, rows_view
from nearkin.client import Invalid
from nearkin.client.options import OrderBy

_PAGE_ROWS = 1000


@grouped
def list_rows(
    name: IndexName,
    remote: Remote,
    namespace: Namespace = None,
    filter: FilterText = None,
    order_by: Annotated[
        str | None, typer.Option(metavar="FIELD", help="Sort by this field, and not by id.")
    ] = None,
    desc: Annotated[bool, typer.Option("--desc", help="The greatest value first.")] = False,
    limit: Annotated[int, typer.Option(min=1, help="The most rows to show.")] = 20,
    field: Annotated[
        list[str] | None, typer.Option(help="Only this metadata field; may be repeated.")
    ] = None,
) -> None:
    """Show the first rows, in the order of their ids or of a field."""
    if desc and order_by is None:
        raise Invalid("--desc needs --order-by")
    order = None
    if order_by is not None:
        order = OrderBy(field=order_by, direction="desc" if desc else "asc")
    pages = remote.client.index(name).pages(
        parse_filter(filter),
        min(limit, _PAGE_ROWS),
        order_by=order,
        namespace=namespace,
        include_metadata=field or True,
    )
    rows = list(islice(chain.from_iterable(pages), limit))
    items = [{"id": row.id, "metadata": row.metadata} for row in rows]
    remote.answer({"items": items}, rows_view(rows))


@grouped
def facets(
    name: IndexName,
    field: Annotated[str, typer.Argument(metavar="FIELD", help="A metadata field, or its path.")],
    remote: Remote,
    namespace: Namespace = None,
    filter: FilterText = None,
    limit: Annotated[int, typer.Option(help="The most values to show.")] = 10,
) -> None:
    """Count the rows that have each value of a field, commonest first."""
    index = remote.client.index(name)
    values = index.facets(field, parse_filter(filter), limit, namespace=namespace)
    remote.answer({"values": values}, facets_view(field, values))


@grouped
def update(
    name: IndexName,
    remote: Remote,
    filter: Annotated[str, typer.Option(metavar="JSON", help="Which rows to change.")],
    metadata: Annotated[
        str, typer.Option(metavar="JSON", help="The fields to set; null removes one.")
    ],
    namespace: Namespace = None,
) -> None:
    """Merge fields into the metadata of every row that matches a filter."""
    matching, patch = parse_filter(filter), parse_object(metadata, "--metadata")
    updated = remote.client.index(name).update(filter=matching, metadata=patch, namespace=namespace)
    remote.answer({"updated": updated}, f"Updated {counted(updated, 'row')}.")
