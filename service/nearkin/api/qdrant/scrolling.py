"""Points in the order of their ids, or of the values of a payload field."""

from itertools import islice
from typing import Annotated, Literal

from msgspec import Meta, Raw

from nearkin.api.qdrant.bodies import Shape, decode, first_byte
from nearkin.api.qdrant.paths import checked_path
from nearkin.api.qdrant.projection import Point, Projection, columns_of
from nearkin.engine import Index
from nearkin.errors import Invalid
from nearkin.indexes.by_value import ValueWalk
from nearkin.indexes.decoding import is_absent
from nearkin.indexes.listing import list_rows
from nearkin.indexes.ordering import ByNumericId
from nearkin.indexes.reading import Row
from nearkin.search.filters import Filter
from nearkin.times import microseconds_of


class _OrderBy(Shape):
    key: str
    direction: Literal["asc", "desc"] | None = None
    start_from: Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)] | float | str | None = None


def ordered(
    index: Index, condition: Filter | None, order_by: Raw, limit: int, projection: Projection
) -> list[Point]:
    """The first points, by id if `order_by` is absent. Requires a limit that has been checked."""
    if is_absent(order_by):
        return list(
            projection.points(columns_of(rows_by_id(index, condition, b"", limit), projection))
        )
    walk = _walk(order_by).over(index.snapshot, index.namespace(None), condition)
    found = list(islice(walk, limit))
    points = list(projection.points(columns_of([row for _, row in found], projection)))
    for point, (value, _) in zip(points, found, strict=True):
        point.order_value = value
    return points


def rows_by_id(index: Index, condition: Filter | None, first: bytes, limit: int) -> list[Row]:
    """Rows in the order of their ids, from `first`, which no row need have, or from the start."""
    order = ByNumericId()
    after = order.just_before(first) if first else None
    found = list_rows(index.snapshot, index.namespace(None), condition, order, after, limit)
    return [row for _, row in found]


def _walk(order_by: Raw) -> ValueWalk:
    if first_byte(order_by) == b'"':
        asked = _OrderBy(key=decode(order_by, str, "order_by"))
    else:
        asked = decode(order_by, _OrderBy, "order_by")
    start = asked.start_from
    if isinstance(start, str) and (start := microseconds_of(start)) is None:
        raise Invalid(
            "order_by.start_from must be a number, or a time such as 2024-05-01T12:00:00Z"
        )
    return ValueWalk(checked_path(asked.key), asked.direction == "desc", start)
