"""Calibrates an index as a whole, and each of its large namespaces apart.

The whole's recall is an average, in which one namespace's surplus would hide another's shortfall.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import msgspec

from nearkin.arrays import Metric
from nearkin.indexes.namespaces import count_namespaces
from nearkin.jobs.context import Progress
from nearkin.search.calibrate import QUERIES, calibrate
from nearkin.search.effort import Calibration
from nearkin.search.executor import Executor
from nearkin.search.selection import LiveSegment
from nearkin.storage.segments.namespaces import namespace_digest

# The largest namespaces are calibrated apart: at most this many, of at least this many rows.
_MOST_APART, _LEAST_ROWS = 24, 2000
# With this share, the whole's calibration is as good as its own.
_NEARLY_ALL = 0.99
# A namespace gets its share of the usual number of queries, but no fewer than this.
_LEAST_QUERIES = 600


def calibrate_index(
    executor: Executor,
    metric: Metric,
    segments: Sequence[LiveSegment],
    progress: Progress,
    codes_only: bool = False,
) -> Calibration:
    """As `calibrate`, with each large namespace's own calibration added."""
    counts = sum((Counter(count_namespaces(segment)) for segment in segments), Counter[bytes]())
    total, [(largest, most)] = counts.total(), counts.most_common(1)
    if codes_only or most >= _NEARLY_ALL * total:
        whole = calibrate(executor, metric, segments, progress, codes_only)
        return msgspec.structs.replace(whole, namespaces={namespace_digest(largest): None})

    def part(number: int) -> Progress:
        return lambda done: progress((number + done) / (1 + len(large)))

    large = [name for name, rows in counts.most_common(_MOST_APART) if rows >= _LEAST_ROWS]
    whole, apart = calibrate(executor, metric, segments, part(0)), {}
    for number, name in enumerate(large, 1):
        own = (replace(s, live=s.live.within(s.data.namespaces.rows(name))) for s in segments)
        queries = max(_LEAST_QUERIES, max(QUERIES.values()) * counts[name] // total)
        apart[namespace_digest(name)] = calibrate(
            executor, metric, [s for s in own if s.live.count], part(number), most_queries=queries
        )
    return msgspec.structs.replace(whole, namespaces=apart)
