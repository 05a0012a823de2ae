"""Reads all the rows of one snapshot, so that an export is of one moment."""

import sys
from collections.abc import Iterator
from typing import NamedTuple

from nearkin.engine.columns import Columns, check_paths, read_columns
from nearkin.engine.grants import Grant
from nearkin.engine.requests import ExportRequest
from nearkin.errors import Invalid
from nearkin.indexes.checks import checked_filter
from nearkin.indexes.listing import list_rows
from nearkin.indexes.namespaces import list_namespaces
from nearkin.indexes.ordering import ById
from nearkin.indexes.reading import count_rows
from nearkin.search.snapshot import Snapshot
from nearkin.settings import Settings

_PAGE_ROWS = 1000


class Export(NamedTuple):
    """Rows by namespace and then by id. Its snapshot stays open for as long as it is kept."""

    total: int
    pages: Iterator[tuple[str, Columns]]  # each of one namespace


def export_rows(snapshot: Snapshot, grant: Grant, asked: ExportRequest, limits: Settings) -> Export:
    if asked.all_namespaces and asked.namespace is not None:
        raise Invalid("send either namespace or all_namespaces")
    if isinstance(asked.include_metadata, list):
        check_paths(asked.include_metadata)
    condition = checked_filter(asked.filter, limits)
    if asked.all_namespaces and grant.namespace is None:
        names = [name for name, _ in list_namespaces(snapshot, b"", None, sys.maxsize)]
    else:
        names = [grant.namespace_for(asked.namespace, limits)]
    counts = {name: count_rows(snapshot, name, condition) for name in names}

    def pages() -> Iterator[tuple[str, Columns]]:
        for name, count in counts.items():
            after = None
            for _ in range(0, count, _PAGE_ROWS):
                found = list_rows(snapshot, name, condition, ById(), after, _PAGE_ROWS)
                after = found[-1][0]
                yield name.decode(), read_columns([row for _, row in found], asked)

    return Export(sum(counts.values()), pages())
