"""The rounds of retrieval that a search needs, and the limits on them on the event loop."""

from time import perf_counter

from nearkin import _native
from nearkin.search.filters import Filter
from nearkin.search.plan import Plan, SearchOptions, make_plan, plan_quickly, plan_search
from nearkin.search.snapshot import Snapshot

# About a millisecond of reading, and of writing hits.
CHEAP_SECONDS = 0.001
CHEAP_BYTES = 2**25
CHEAP_HITS = 256


class NotCheap(Exception):
    """A search that began on the event loop turns out to need more than it may take there."""


def cheap_plan(snapshot: Snapshot, options: SearchOptions, cached: Plan | None) -> Plan | None:
    if options.k > CHEAP_HITS:
        return None
    plan = cached or plan_quickly(snapshot, options, CHEAP_BYTES)
    return plan if plan and plan.cost <= CHEAP_BYTES and not plan.planner.was_costly else None


class Rounds:
    """Plans one search's rounds. In a hurry, it raises NotCheap in place of any costly step."""

    __slots__ = ("_filter", "_selected", "_snapshot", "deadline", "latest")

    def __init__(
        self, snapshot: Snapshot, condition: Filter | None, is_hurried: bool, queries: int = 1
    ) -> None:
        self._snapshot, self._filter = snapshot, condition
        self.deadline = perf_counter() + queries * CHEAP_SECONDS if is_hurried else 0
        self.latest: dict[str, Plan] = {}  # by field, of those that are not narrowed
        self._selected: _native.Selected | None = None  # not narrowed either

    def plan(self, name: str, options: SearchOptions) -> Plan:
        """A round's plan, for the dense field of this name.

        A narrowed plan is not cached, since the next query would narrow in another way.
        """
        snapshot, is_narrowed = self._snapshot.using(name), options.filter is not self._filter
        if not self.deadline:
            plan: Plan | None = (make_plan if is_narrowed else plan_search)(snapshot, options)
        else:
            plan = cheap_plan(snapshot, options, snapshot.plans.get(options))
        if plan is None:
            raise NotCheap
        if not is_narrowed:
            self.latest[name] = plan
        return plan

    def select(self, namespace: bytes, narrowing: Filter | None) -> _native.Selected:
        """The search's rows, or those that also match `narrowing`. Requires one namespace."""
        if narrowing:
            return self._select(namespace, self._filter & narrowing if self._filter else narrowing)
        self._selected = self._selected or self._select(namespace, self._filter)
        return self._selected

    def _select(self, namespace: bytes, condition: Filter | None) -> _native.Selected:
        selector = self._snapshot.selector
        if not self.deadline:
            return selector.select(namespace, condition)
        if (selected := selector.select_quickly(namespace, condition)) is None:
            raise NotCheap
        return selected

    def mind_deadline(self) -> None:
        if self.deadline and perf_counter() > self.deadline:
            raise NotCheap
