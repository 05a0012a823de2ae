"""Plans a search of a namespace's text, or of its sparse vectors of one name.

A plan has the statistics of the namespace's live rows, and serves any query, filter and k.
"""

from nearkin import _native
from nearkin.search.selection import LiveSegment
from nearkin.search.snapshot import Snapshot
from nearkin.storage.segments.sparse import FieldKey
from nearkin.text.analyzer import Analyzer

# A quick plan counts at most this many rows, and indexes at most this much of the log. Each takes
# a fraction of a millisecond.
_QUICK_ROWS, _QUICK_BYTES = 2**20, 2**13


def plan_sparse(snapshot: Snapshot, key: FieldKey, namespace: bytes) -> _native.SparsePlan:
    plan: _native.SparsePlan | None = snapshot.planners.get((key, namespace))
    if plan is None:
        if isinstance(key, Analyzer):
            snapshot.selector.require_text()
        segments = snapshot.searched
        plan = _native.SparsePlan(
            [segment.data.native for segment in segments],
            [_corpus(segment, key, namespace) for segment in segments],
            isinstance(key, Analyzer) or snapshot.index.vectors[key]["idf"],
        )
        snapshot.planners.put((key, namespace), plan)
    return plan


def is_quick_to_plan(snapshot: Snapshot, key: FieldKey, namespace: bytes) -> bool:
    if snapshot.planners.get((key, namespace)):
        return True
    counts = [(s.data, len(s.data.namespaces.rows(namespace))) for s in snapshot.segments]
    unindexed = sum(segment.sparse.bytes_to_index(key) for segment, count in counts if count)
    return unindexed <= _QUICK_BYTES and sum(count for _, count in counts) <= _QUICK_ROWS


def _corpus(segment: LiveSegment, key: FieldKey, namespace: bytes) -> _native.Corpus | None:
    """Kept on the field, since most writes leave most segments as they were."""
    if not (rows := segment.data.namespaces.rows(namespace)):
        return None
    field, live = segment.data.sparse.field(key), segment.live
    if (corpus := field.corpora.get((live, rows))) is None:
        bits = None if live.bits is None else _native.Region(live.bits)
        corpus = _native.Corpus(field.native, bits, rows.start, rows.stop)
        field.corpora.put((live, rows), corpus)
    return corpus
