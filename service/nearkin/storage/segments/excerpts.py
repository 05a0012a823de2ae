"""Excerpts: the entries of one namespace, stored a second time by themselves.

A namespace that is a small part of its segment has few of any list's entries, so a probe of the
segment's codes would mostly scan other tenants' rows. It scans the namespace's excerpt instead.

excerpts                 each one's first position and its end; absent if there are none
excerpt.N.codes, ...     its codes, list_starts and entry_rows, laid out as the field's own are
"""

from collections.abc import Iterable

# Fewer rows than these are scored exactly about as fast. The share also bounds the number of
# excerpts, each of which has a start for every list.
_LEAST_ROWS, _LEAST_SHARE = 2000, 1 / 200
_MOST_SHARE = 1 / 2


def has_excerpt(rows: int, segment_rows: int) -> bool:
    """Whether a namespace with this many of a stored segment's rows, live or not, has one."""
    return max(_LEAST_ROWS, _LEAST_SHARE * segment_rows) <= rows <= _MOST_SHARE * segment_rows


def choose_excerpts(namespaces: Iterable[range], segment_rows: int) -> list[range]:
    return [rows for rows in namespaces if has_excerpt(len(rows), segment_rows)]
