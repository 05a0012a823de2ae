"""Decides how a search will run on a snapshot: which rows to score exactly, and which to probe."""

import math
from dataclasses import dataclass
from itertools import compress
from typing import Literal, NamedTuple

from nearkin import _native
from nearkin.errors import Invalid
from nearkin.search.answers import NarrowableSearcher, Searcher
from nearkin.search.effort import EXHAUSTIVE, Effort
from nearkin.search.executor import Retrieval
from nearkin.search.filters import Filter
from nearkin.search.selection import RowSet, Selection
from nearkin.search.snapshot import Snapshot
from nearkin.storage.model_file import StoredModel
from nearkin.storage.segments.excerpts import has_excerpt
from nearkin.storage.segments.namespaces import DEFAULT_NAMESPACE, namespace_digest
from nearkin.storage.segments.segment import Segment

# How many of a batch's queries a thread takes at a time. Exact ones share a pass over the vectors.
CHUNK_QUERIES = {"index": 64, "mixed": 256, "exact": 256}
# The caution for a share s of rows that calibration has not seen is 4s + 6s².
_CAUTION_PER_UNSEEN, _CAUTION_PER_SQUARED_UNSEEN = 4, 6
# For a namespace that was too small, or too new, to be calibrated apart.
_CAUTION_IF_UNMEASURED = 1
# Testing a row against a condition takes about as long as reading this many bytes.
_BYTES_PER_TEST = 64
_SEEN_SLOTS = 16

Method = Literal["exact", "index", "mixed"]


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
    method: Method
    selected: _native.Selected
    cost: float  # about how many bytes a usual query reads
    planner: "Planner"

    def matching(self) -> int:
        """How many rows it searches among. Under a broad filter, this takes a pass over them."""
        return sum(rows.count() for rows in self.selected.rows())


def plan_search(snapshot: Snapshot, options: SearchOptions) -> Plan:
    plan: Plan | None = snapshot.plans.get(options)
    if plan is None:
        plan = make_plan(snapshot, options)
        snapshot.plans.put(options, plan)
    return plan


def make_plan(snapshot: Snapshot, options: SearchOptions) -> Plan:
    """A new plan, which is not cached."""
    planner = _planner(snapshot, options)
    plan = planner.plan(snapshot.selector.select(options.namespace, options.filter), math.inf)
    assert plan
    return plan


def plan_quickly(snapshot: Snapshot, options: SearchOptions, most_cost: float) -> Plan | None:
    """A plan for the event loop: None if planning would take long, or it exceeds `most_cost`.

    Most filters are sent only once, so a plan is cached when its options come for a second time.
    """
    if not snapshot.selector.is_warm():
        return None
    planner = _planner(snapshot, options)
    selected = snapshot.selector.select_quickly(options.namespace, options.filter)
    plan = planner.plan(selected, most_cost) if selected else None
    if plan and planner.has_just_seen(options):
        snapshot.plans.put(options, plan)
    return plan


def _planner(snapshot: Snapshot, options: SearchOptions) -> "Planner":
    k, _, exact, target_recall, nprobe, rerank, namespace = options
    digest = namespace_digest(namespace)
    own = digest if digest in snapshot.measured_namespaces else None
    key = k, exact, target_recall, nprobe, rerank, own
    planner: Planner | None = snapshot.planners.get(key)
    if planner is None:
        planner = Planner(snapshot, options)
        snapshot.planners.put(key, planner)
    return planner


class Planner:
    """Plans the searches of one snapshot that differ only in the rows that they select.

    A request may bring a filter or a namespace of its own, so all the rest is worked out once.
    """

    def __init__(self, snapshot: Snapshot, options: SearchOptions) -> None:
        index, self._executor = snapshot.index, snapshot.executor
        if index.keep_vectors == "none" and index.model_id:
            options = _from_codes_alone(options)
        self._segments = snapshot.selector.segments
        self._row_bytes = index.vector_bytes
        selections = [Selection(s.data, s.live) for s in snapshot.searched]
        self._retrieval = Retrieval(index.metric, index.dimension, options.k, selections, {})
        models = filter(None, dict.fromkeys(segment.dense.model for segment in self._segments))
        probings = (_Probing.of(snapshot, stored, selections, options) for stored in models)
        self._probings = list(filter(None, probings))
        self._searchers: dict[tuple[_Probing, ...], NarrowableSearcher] = {}
        self._seen = [0] * _SEEN_SLOTS
        self.was_costly = False  # whether the latest query was an unusual one, which read far more

    def plan(self, selected: _native.Selected, most_cost: float) -> Plan | None:
        counts = selected.estimates()
        exactly, cost = sum(counts), 0.0
        listing_cost = _BYTES_PER_TEST * selected.listing_cost() / max(exactly, 1)  # for each row
        probed: tuple[_Probing, ...] = ()
        for probing in self._probings:
            matching = sum(compress(counts, probing.is_of_segment))
            probe_cost = probing.cost(selected, matching, self._row_bytes)
            exact_cost = matching * (self._row_bytes + listing_cost)
            if probing.is_by_hand or matching == probing.live or probe_cost <= exact_cost:
                probed, cost, exactly = (*probed, probing), cost + probe_cost, exactly - matching
        cost += exactly * (self._row_bytes + listing_cost)
        if cost > most_cost:
            return None
        searcher = self._searchers.get(probed) or self._searcher(probed)
        method: Method = "exact" if not probed else "mixed" if exactly else "index"
        return Plan(searcher.narrowed(selected), self._segments, method, selected, cost, self)

    def has_just_seen(self, options: SearchOptions) -> bool:
        """Notes the options, and says whether they are among the latest that it has noted."""
        code = hash(options)
        was_seen, self._seen[code % _SEEN_SLOTS] = self._seen[code % _SEEN_SLOTS] == code, code
        return was_seen

    def _searcher(self, probed: tuple["_Probing", ...]) -> NarrowableSearcher:
        efforts = {probing.stored: probing.effort for probing in probed}
        searcher = self._executor.searcher(self._retrieval._replace(efforts=efforts))
        return self._searchers.setdefault(probed, searcher)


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


@dataclass(frozen=True, eq=False, slots=True)
class _Probing:
    """How the segments that share a model would be probed."""

    stored: StoredModel
    is_of_segment: list[bool]
    live: int
    shared: list[tuple[int, RowSet]]  # the number and live rows of each that may have excerpts
    effort: Effort
    is_by_hand: bool
    share: float  # of the entries, that a usual query scans if all rows match
    least_share: float
    reranked: int
    record_bytes: int  # of all of a row's entries
    setup_bytes: int

    @classmethod
    def of(
        cls,
        snapshot: Snapshot,
        stored: StoredModel,
        selections: list[Selection],
        options: SearchOptions,
    ) -> "_Probing | None":
        """The probing of this model's segments, or None if they must be scored exactly."""
        model, k = stored.model, options.k
        target = options.target_recall or snapshot.index.target_recall
        calibrated = calibrated_effort(snapshot, stored, k, target, options.namespace)
        is_by_hand = options.nprobe is not None or options.rerank is not None
        if options.exact or (calibrated is None and not is_by_hand):
            return None

        effort, share = calibrated or (EXHAUSTIVE, 1)
        if options.nprobe and not options.target_recall:
            effort, share = effort._replace(scan_tolerance=math.inf), 0
        rerank = options.rerank and max(options.rerank, k)
        is_of_segment = [selection.segment.dense.model is stored for selection in selections]
        return cls(
            stored,
            is_of_segment,
            live=sum(selection.rows.count for selection in compress(selections, is_of_segment)),
            shared=[
                (number, selection.rows)
                for number, selection in compress(enumerate(selections), is_of_segment)
                if len(selection.segment.namespaces) > 1 and snapshot.index.keep_vectors != "none"
            ],
            effort=effort._replace(least_lists=options.nprobe or 1, rerank=rerank),
            is_by_hand=is_by_hand,
            share=share,
            least_share=(options.nprobe or 0) / model.lists,
            reranked=3 * k if options.rerank is None else options.rerank,
            record_bytes=model.record_bytes * model.entries_per_row,
            setup_bytes=model.setup_bytes,
        )

    def cost(self, selected: _native.Selected, matching: int, row_bytes: int) -> float:
        """About how many bytes a usual query would read.

        Under a filter that is unrelated to the query, the scan grows about as the square root of
        how many rows there are to each one that matches.
        """
        live = among = self.live
        spans = selected.spans() if self.shared else []
        for number, rows in self.shared:
            if not spans[number] or has_excerpt(spans[number], rows.size):
                among += spans[number] - rows.count
        share = max(self.share * math.sqrt(among / max(matching, 1)), self.least_share)
        scanned, reranked = min(share, 1) * live, min(matching, self.reranked)
        return scanned * self.record_bytes + reranked * row_bytes + self.setup_bytes
