"""Runs the searches that wait together on the event loop, a step at a time for all of them.

The scan's data and the interpreter's evict each other from the processor's caches. So it is much
quicker to plan all the searches, then to scan for all, and only then to read their hits.
"""

from collections.abc import Iterable, Sequence
from itertools import chain

from nearkin.engine.columns import Hits
from nearkin.engine.index import Prepared
from nearkin.engine.search import Search


def run_together(searches: Sequence[Prepared]) -> list[Hits | None]:
    """The hits of each query of each search in turn, or None where that would not be cheap.

    Requires that a search with stages is a single one.
    """
    are_cheap = [isinstance(one, Search) and one.is_cheap() for one in searches]
    return list(chain.from_iterable(list(map(_start, searches, are_cheap))))


def _start(search: Prepared, is_cheap: bool) -> Iterable[Hits | None]:
    if not isinstance(search, Search):
        return search.run_each_if_cheap()
    if is_cheap and search.has_stages:
        return [search.run_if_cheap()]
    return search.run_here() if is_cheap else [None] * search.query_count
