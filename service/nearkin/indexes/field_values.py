"""The values of a metadata field as postings hold them, for facets and for ordering."""

from collections.abc import Iterator
from typing import Any

from nearkin._native import value_key
from nearkin.arrays import Positions, chunks
from nearkin.documents import Document, decode_metadata
from nearkin.errors import Damaged, Invalid
from nearkin.indexes.reading import count_rows
from nearkin.search.filters import Filter, PicksFromList
from nearkin.search.snapshot import Snapshot
from nearkin.storage.container import RUN_CHECK
from nearkin.storage.segments.postings import PATH_KEY_BYTES
from nearkin.storage.segments.segment import Segment

Value = bool | int | float | str


def values_at(fields: Document, path: str) -> Iterator[Value]:
    """The strings, numbers and booleans that have terms under the path.

    So the elements of a list count, but no step is a position in one.
    """
    for name, field in fields.items():
        if path.startswith(name) and path[len(name) : len(name) + 1] in ("", "."):
            values: list[Any] = field if isinstance(field, list) else [field]
            if name == path:
                yield from (value for value in values if isinstance(value, Value))
                continue
            for inner in (value for value in values if isinstance(value, dict)):
                yield from values_at(inner, path[len(name) + 1 :])


def documents_at(segment: Segment, positions: Positions) -> Iterator[Document]:
    for part in chunks(len(positions), 128):
        yield from map(decode_metadata, segment.metadata.get(positions[part]))


def values_of_terms(segment: Segment, path: str, ranks: Positions) -> Iterator[Value]:
    """A term may have only the start of a string, so each is read from one row that has it."""
    postings = segment.complete_postings
    documents = documents_at(segment, postings.rows.take(postings.starts.take(ranks)))
    for term, document in zip(postings.terms.get(ranks), documents, strict=True):
        key = term[PATH_KEY_BYTES:]
        found = [value for value in values_at(document, path) if value_key(value) == key]
        if not found:
            raise Damaged(f"a segment's postings do not fit its metadata{RUN_CHECK}")
        yield found[0]


def refuse_list_positions(snapshot: Snapshot, namespace: bytes, path: str, option: str) -> None:
    """A number may also be a field's name, so it is refused only where it meets a list."""
    if "." in path and count_rows(snapshot, namespace, Filter.of(PicksFromList(path))):
        raise Invalid(
            f"{option} is {path!r}, which picks a position in a list; name the whole list, or "
            "store that element as a field"
        )
