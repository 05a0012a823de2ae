"""The next page of a search: the best rows that rank after the last hit of the page before.

A row's distance does not depend on how it was found, so the pages cannot overlap.
"""

from bisect import bisect_left, bisect_right
from itertools import chain

import numpy as np

from nearkin.engine.stages.retriever import Ranking, Retriever
from nearkin.errors import Invalid

MOST_DEPTH = 1_000_000
_LARGEST = float(np.finfo(np.float32).max)


def first_depth(k: int) -> int:
    """Enough for the second page."""
    return 4 * k + 2


def page_after(
    retriever: Retriever, ranking: Ranking, k: int, last_distance: float, last_id: bytes
) -> Ranking:
    # A client may have held the distance as a float32, and written it with fewer digits.
    last_distance = float(np.float32(min(max(last_distance, -_LARGEST), _LARGEST)))
    while True:
        depth, start = len(ranking.addresses), _start(retriever, ranking, last_distance, last_id)
        end = start + k + 1
        # A search's misses crowd at its end, so a page is taken only from its first half.
        if ranking.is_complete or 2 * end <= depth or end <= MOST_DEPTH <= depth:
            break
        if depth >= MOST_DEPTH:
            raise Invalid(
                f"this page lies past the limit of the nearest {MOST_DEPTH} rows; narrow the "
                "search with a filter, or list the rows instead"
            )
        # Depths double from the first, so that the plans for them are few, and stay cached.
        is_near = end <= depth
        ranking = retriever.retrieve(min((2 if is_near else 4) * depth, MOST_DEPTH))
    # Another CPU may round the last hit's distance differently, and so rank it after itself.
    ids = chain.from_iterable(retriever.read("ids", ranking.addresses[start:end]))
    page = [rank for rank, row_id in enumerate(ids, start) if row_id != last_id][:k]
    return Ranking(
        [ranking.addresses[rank] for rank in page], [ranking.distances[rank] for rank in page], True
    )


def _start(retriever: Retriever, ranking: Ranking, distance: float, row_id: bytes) -> int:
    """How many of the rows rank no later than this distance and id."""
    first, stop = (cut(ranking.distances, distance) for cut in (bisect_left, bisect_right))
    tied = retriever.read("ids", ranking.addresses[first:stop])
    return first + sum(bisect_right(ids, row_id) for ids in tied)
