"""Decides how a search will run on a snapshot: which rows to score exactly, and which to probe."""

import math
from collections import defaultdict
from dataclasses import dataclass
from typing import Literal, NamedTuple

from nearkin.errors import Invalid
from nearkin.search.answers import Searcher
from nearkin.search.effort import EXHAUSTIVE, Effort
from nearkin.search.executor import Retrieval
from nearkin.search.filters import Filter
from nearkin.search.selection import Selection
from nearkin.search.snapshot import Snapshot
from nearkin.storage.model_file import StoredModel
from nearkin.storage.segments.namespaces import DEFAULT_NAMESPACE, namespace_digest
from nearkin.storage.segments.segment import Segment

# How many of a batch's queries a thread takes at a time. Exact ones share a pass over the vectors.
CHUNK_QUERIES = {"index": 64, "mixed": 256, "exact": 256}
# The caution for a share s of rows that calibration has not seen is 4s + 6s².
_CAUTION_PER_UNSEEN, _CAUTION_PER_SQUARED_UNSEEN = 4, 6
# For a namespace that was too small, or too new, to be calibrated apart.
_CAUTION_IF_UNMEASURED = 1


class SearchOptions(NamedTuple):
    """All that decides a plan, besides the snapshot."""

    k: int = 10
    filter: Filter | None = None
    exact: bool = False
    target_recall: float | None = None
    nprobe: int | None = None
    rerank: int | None = None
    namespace: bytes = DEFAULT_NAMESPACE


class Plan(NamedTuple):
    """A search of one snapshot with one set of options, ready for any queries."""

    searcher: Searcher
    segments: list[Segment]  # of each selection, as row addresses number them
    method: Literal["exact", "index", "mixed"]
    matching: int
    cost: float  # about how many bytes a usual query reads
    was_costly: bool = False  # whether the latest query was an unusual one, which read far more


@dataclass
class _Counts:
    """The rows of the segments that share a model."""

    live: int = 0
    matching: int = 0


def plan_search(snapshot: Snapshot, options: SearchOptions) -> Plan:
    plan: Plan | None = snapshot.plans.get(options)
    if plan is None:
        plan = make_plan(snapshot, options)
        snapshot.plans.put(options, plan)
    return plan


def make_plan(snapshot: Snapshot, options: SearchOptions) -> Plan:
    index = snapshot.index
    if index.keep_vectors == "none" and index.model_id:
        options = _from_codes_alone(options)
    digest = options.namespace + (options.filter.digest if options.filter else b"")
    segments = [segment for segment in snapshot.segments if segment.live.count]
    selections = [
        Selection(s.data, s.select(options.namespace, options.filter), digest) for s in segments
    ]
    groups: defaultdict[StoredModel | None, _Counts] = defaultdict(_Counts)
    for segment, selection in zip(segments, selections, strict=True):
        group = groups[segment.dense.model]
        group.live += segment.live.count
        group.matching += selection.rows.count

    efforts, cost, exactly = {}, 0.0, 0
    for stored, group in groups.items():
        exact_cost = float(group.matching * index.dimension * index.vector_type().itemsize)
        probing = _probing(snapshot, stored, group, options, exact_cost) if stored else None
        if stored and probing:
            efforts[stored] = probing[0]
            cost += probing[1]
        else:
            cost, exactly = cost + exact_cost, exactly + group.matching
    retrieval = Retrieval(index.metric, index.dimension, options.k, selections, efforts)
    return Plan(
        snapshot.executor.searcher(retrieval),
        [segment.data for segment in segments],
        "exact" if not efforts else "mixed" if exactly else "index",
        sum(group.matching for group in groups.values()),
        cost,
    )


def _from_codes_alone(options: SearchOptions) -> SearchOptions:
    asked = {
        "exact": options.exact,
        "rerank": options.rerank,
        "target_recall": options.target_recall,
    }
    for name, value in asked.items():
        if value:
            raise Invalid(
                f"{name} needs the stored vectors, and this index keeps only codes "
                "(keep_vectors is none); leave it out, or raise nprobe to search more lists"
            )
    return options._replace(rerank=0)


def calibrated_effort(
    snapshot: Snapshot,
    stored: StoredModel,
    k: int,
    target: float,
    namespace: bytes = DEFAULT_NAMESPACE,
) -> tuple[Effort, float] | None:
    """As `Calibration.effort`, plus caution for unseen rows and for what audits have found."""
    index, calibration = snapshot.index, snapshot.calibrations[stored.id]
    if (found := calibration.effort(k, target)) is None or index.keep_vectors == "none":
        return found
    (effort, share), digest = found, namespace_digest(namespace)
    if own := calibration.namespaces.get(digest):
        if (found := own.effort(k, target)) is None:
            return None
        effort = found[0]
    unseen = calibration.unseen_share(index.changes - index.unindexed, index.live_rows)
    caution = unseen * (_CAUTION_PER_UNSEEN + _CAUTION_PER_SQUARED_UNSEEN * unseen)
    caution += snapshot.live_caution(namespace)
    if digest not in calibration.namespaces:
        caution += _CAUTION_IF_UNMEASURED
    return effort._replace(caution=caution), min(1, share * math.exp(caution / 2))


def _probing(
    snapshot: Snapshot,
    stored: StoredModel,
    group: _Counts,
    options: SearchOptions,
    exact_cost: float,
) -> tuple[Effort, float] | None:
    """The effort and its cost, or None where scoring exactly is required or is cheaper."""
    model, k = stored.model, options.k
    live, matching = group.live, group.matching
    target = options.target_recall or snapshot.index.target_recall
    calibrated = calibrated_effort(snapshot, stored, k, target, options.namespace)
    by_hand = options.nprobe is not None or options.rerank is not None
    if options.exact or (calibrated is None and not by_hand):
        return None

    effort, share = calibrated or (EXHAUSTIVE, 1)
    if options.nprobe and not options.target_recall:
        effort, share = effort._replace(scan_tolerance=math.inf), 0
    # Under a filter the probe goes on until it has seen as many matching rows.
    share = max(share * live / max(matching, 1), (options.nprobe or 0) / model.lists)
    scanned = min(share * live, live, 64 * matching)
    reranked = min(matching, 3 * k if options.rerank is None else options.rerank)
    cost = scanned * model.record_bytes + exact_cost * reranked / max(matching, 1)
    cost += model.partition.centroids.size + model.quantizer.axes.size
    # Vectors come from main memory at about half the rate of codes, which mostly stay in cache.
    if (options.filter or matching < live) and not by_hand and 2 * exact_cost < cost:
        return None
    rerank = options.rerank and max(options.rerank, k)
    return effort._replace(least_lists=options.nprobe or 1, rerank=rerank), cost
