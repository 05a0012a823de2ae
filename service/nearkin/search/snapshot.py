"""One version of an index, which never changes: its segments, its tail, and which rows are live."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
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

    @cached_property
    def selector(self) -> Selector:
        """Of the segments that have live rows. Row addresses number them as it does."""
        return Selector(
            [segment for segment in self.segments if segment.live.count], self.index.analyzer
        )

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
        return sum(segment.live.count for segment in self.segments if not segment.dense.model)

    def locate(self, namespace: bytes, ids: Texts) -> Iterator[tuple[Segment, Integers, Positions]]:
        """Per segment that has any: the indices in `ids` of its live rows, and their positions."""
        for segment in self.segments:
            found = segment.data.find_ids(namespace, ids)
            indices = np.flatnonzero(found >= 0)
            if len(indices):
                positions = found[indices].astype(np.uint32)
                if (live := segment.live.holds(positions)).any():
                    yield segment.data, indices[live], positions[live]
