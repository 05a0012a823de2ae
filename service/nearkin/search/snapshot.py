"""One version of an index, which never changes: its segments, its tail, and which rows are live."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from nearkin.arrays import Integers, Positions
from nearkin.index_record import IndexRecord
from nearkin.recent import Recent
from nearkin.search.effort import Calibration
from nearkin.search.executor import Executor
from nearkin.search.filters import Filter
from nearkin.search.selection import LiveSegment
from nearkin.search.selector import Selector
from nearkin.storage.model_file import StoredModel
from nearkin.storage.segments.namespaces import namespace_digest
from nearkin.storage.segments.segment import Segment
from nearkin.storage.texts import Texts

_PLAN_BYTES_PER_SEGMENT = 1024  # apart from its selected rows


@dataclass(frozen=True, eq=False)
class Snapshot:
    """An index at one version, with the executor that opened its segments and searches them."""

    executor: Executor
    index: IndexRecord
    segments: tuple[LiveSegment, ...]
    models: Mapping[str, StoredModel]
    calibrations: Mapping[str, Calibration]
    is_view: bool = False

    def using(self, name: str) -> "Snapshot":
        """The index as if it had only this dense field, and only the rows that are in it.

        Whatever searches, trains or measures the unnamed field does so for a named one on this.
        The unnamed field needs a view of its own only if some rows lack its vector.
        """
        if name == self.index.field_name and (self.is_view or self._has_every_row):
            return self
        if name not in self._views:
            segments = tuple(segment.using(name) for segment in self.searched)
            index = self.index.using(name)
            self._views[name] = replace(self, index=index, segments=segments, is_view=True)
        return self._views[name]

    @cached_property
    def _has_every_row(self) -> bool:
        return all(segment.dense.slots is None for segment in self.segments)

    def chosen(self, using: str | None) -> "Snapshot":
        """The dense field that a request's `using` means."""
        return self.using(self.index.chosen(using).field_name)

    @cached_property
    def _views(self) -> dict[str, "Snapshot"]:
        return {}

    @property
    def fields(self) -> list["Snapshot"]:
        """Itself, which stands for the unnamed dense field, and then each named one."""
        return [self, *map(self.using, self.index.named_dense)]

    @cached_property
    def searched(self) -> list[LiveSegment]:
        """The segments that have live rows, in any field. Row addresses number them so."""
        return [s for s in self.segments if s.live.count or self.is_view]

    @cached_property
    def selector(self) -> Selector:
        return Selector(self.searched, self.index.analyzer)

    @cached_property
    def plans(self) -> Recent[Any, Any]:
        """Searches already planned, by their options, which have a `filter`; see search.plan."""
        plan_bytes = self._plan_bytes

        def weigh(options: Any, plan: Any) -> int:
            condition: Filter | None = options.filter
            return plan_bytes + int(plan.selected.nbytes()) + (condition.nbytes if condition else 0)

        return Recent(16, weigh)

    @cached_property
    def planners(self) -> Recent[Any, Any]:
        """What the plans of searches that differ only in their filter or namespace share."""
        plan_bytes = self._plan_bytes
        return Recent(32, lambda key, planner: 2 * plan_bytes)

    @property
    def _plan_bytes(self) -> int:
        return _PLAN_BYTES_PER_SEGMENT * len(self.segments)

    @property
    def model(self) -> StoredModel | None:
        return self.models[self.index.model_id] if self.index.model_id else None

    def models_of(self, ids: Mapping[str, str | None]) -> dict[str, StoredModel | None]:
        return {name: self.models[key] if key else None for name, key in ids.items()}

    @cached_property
    def measured_namespaces(self) -> set[str]:
        """The digests of those that calibration or audits know. All others take the same effort."""
        calibrated = (calibration.namespaces for calibration in self.calibrations.values())
        return set(self.index.live_calibration or ()).union(*calibrated)

    def live_caution(self, namespace: bytes) -> float:
        """What audits have found that a namespace's real queries need, beyond the calibration."""
        live = (self.index.live_calibration or {}).get(namespace_digest(namespace))
        return float(live["caution"]) if live else 0

    @property
    def count(self) -> int:
        return sum(segment.live.count for segment in self.segments)

    @property
    def unindexed(self) -> int:
        """How many rows have a vector and no code."""
        field = self.using(self.index.field_name)
        return sum(segment.live.count for segment in field.segments if not segment.dense.model)

    def recounted(self, before: IndexRecord, added: int = 0) -> dict[str, int]:
        """A named field's counters, after a change to `before` that added this many of its rows.

        A change that only adds rows, or only removes them, need not say.
        """
        growth = self.count - before.live_rows
        changes = before.changes + added + abs(added - growth)
        return {"live_rows": self.count, "unindexed": self.unindexed, "changes": changes}

    def locate(self, namespace: bytes, ids: Texts) -> Iterator[tuple[Segment, Integers, Positions]]:
        """Per segment that has any: the indices in `ids` of its live rows, and their positions."""
        for segment in self.segments:
            found = segment.data.find_ids(namespace, ids)
            indices = np.flatnonzero(found >= 0)
            if len(indices):
                positions = found[indices].astype(np.uint32)
                if (live := segment.live.holds(positions)).any():
                    yield segment.data, indices[live], positions[live]
