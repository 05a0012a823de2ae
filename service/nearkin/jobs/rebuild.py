"""The routine that flush, compact, train and import share: write segments, then swap them in.

The files are durable before one transaction replaces the inputs with the outputs. Rows that were
deleted meanwhile are carried over by their numbers.
"""

import math
import threading
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from nearkin.arrays import Integers
from nearkin.catalogue import Connection, new_id
from nearkin.catalogue.edits import Drift, Edit
from nearkin.catalogue.garbage import staging
from nearkin.catalogue.manifest import SegmentRecord, read_model_summaries, read_summaries
from nearkin.index_record import UNNAMED, IndexRecord
from nearkin.indexes.loading import pack_live
from nearkin.jobs.context import JobContext
from nearkin.jobs.drift import extra_changes, with_new_rows
from nearkin.jobs.merging import OVERSIZED, SegmentLimit
from nearkin.search.selection import LiveSegment
from nearkin.search.snapshot import Snapshot
from nearkin.storage.model_file import StoredModel
from nearkin.storage.segments.builder import Source
from nearkin.storage.segments.dense_builder import EncodingErrors
from nearkin.storage.segments.descriptor import SegmentDescriptor


class Superseded(Exception):
    """Another job changed the inputs first, so there is nothing to publish."""


def destination(snapshot: Snapshot, segment: LiveSegment) -> StoredModel | None:
    """The model that a segment's rows go to. Rows without vectors stay with the one they have."""
    dense = segment.dense
    return dense.model if dense.vectors is None else snapshot.model


@dataclass
class Rebuild:
    """New segments, written from segments of the snapshot `base`, that have yet to be published."""

    context: JobContext
    base: Snapshot
    inputs: list[LiveSegment] = field(default_factory=list)
    outputs: list[LiveSegment] = field(default_factory=list)
    _errors: defaultdict[str, EncodingErrors] = field(
        default_factory=lambda: defaultdict(EncodingErrors)
    )
    _counting: threading.Lock = field(default_factory=threading.Lock)

    @cached_property
    def limit(self) -> SegmentLimit:
        return SegmentLimit.of(self.base.index, self.context.store)

    def rewrite(
        self,
        segments: Sequence[LiveSegment],
        model: StoredModel | None,
        with_vectors: bool = False,
        progress: Callable[[int], None] = lambda encoded_rows: None,
        name: str = UNNAMED,
    ) -> None:
        """Writes the live rows as a segment. `with_vectors` writes even those that will go.

        `model` is for the dense field of this name, and the others go to their current ones.
        """
        store, index = self.context.store, self.base.index
        models = self.base.models_of(index.model_ids) | {name: model}
        self.inputs += segments
        if not (sources := [segment.source() for segment in segments if segment.live.count]):
            return

        def note_encoded(encoded: str, errors: EncodingErrors) -> None:
            with self._counting:
                self._errors[encoded] += errors
                progress(self._errors[name].rows)

        can_have_vectors = all(source.segment.dense.vectors is not None for source in sources)
        has_vectors = can_have_vectors and (with_vectors or self._keeps_vectors(models[UNNAMED]))
        share = sum(self.limit.share_once_encoded(segment, models[UNNAMED]) for segment in segments)
        for part in _split(segments, sources, share):
            output = SegmentDescriptor.new(index, new_id(), models, has_vectors)
            with staging(store.database, store.files, output.keys, self.context.job.id):
                data = store.executor.build(index, output, models, part, note_encoded)
            self.outputs.append(LiveSegment.whole(data, output.id))

    def _keeps_vectors(self, model: StoredModel | None) -> bool:
        return model is None or self.base.index.keep_vectors != "none"

    def publish(self, connection: Connection, now: Snapshot, edit: Edit) -> None:
        """Applies the edit, with the outputs in place of the inputs.

        Requires `JobContext.publishing` and, to flush the log, that the inputs were the whole tail.
        """
        base, index, store = self.base.index, now.index, self.context.store
        current = {segment.id: segment for segment in now.segments if segment.id}
        replaced = {segment.id: segment for segment in self.inputs if segment.id}
        if index.model_ids != base.model_ids or not replaced.keys() <= current.keys():
            raise Superseded
        stored = read_summaries(connection, index.id)
        died = [_died_between(segment, current[key]) for key, segment in replaced.items()]
        if edit.flushed:
            if index.flushed_through != base.flushed_through:
                raise Superseded
            died += [segment.dead_numbers() for segment in now.segments if not segment.id]
            # The tombstones that leave the log move into the segments' own bitmaps.
            thinned = [current[s.id] for s in stored if current[s.id].live.count != s.live_rows]
            edit = replace(edit, thinned=list(map(self._record, thinned)))
        edit = replace(edit, drifts=self._drifts(connection, index, edit))

        tombstones = np.concatenate([np.empty(0, np.int64), *died])
        added = [self._record(output.after(tombstones)) for output in self.outputs]
        removed = [summary for summary in stored if summary.id in replaced]
        store.apply(connection, index, replace(edit, added=added, removed=removed))
        after = store.read_back(connection, index.id, now)
        if after.count != after.index.live_rows:
            raise RuntimeError(f"a swap would turn {after.index.live_rows} rows into {after.count}")

    def _drifts(self, connection: Connection, index: IndexRecord, edit: Edit) -> list[Drift]:
        trained, drifts = edit.training and edit.training.model.field_name, []
        for name, errors in self._errors.items():
            if errors.rows and name != trained:
                dense = index.using(name)
                model = read_model_summaries(connection, index.id)[dense.model_id]
                live_rows = dense.live_rows + min(edit.imported_rows, errors.rows)
                counted = with_new_rows(model, errors, live_rows)
                drifts.append(Drift(counted, extra_changes(model, errors, live_rows)))
        return drifts

    def _record(self, segment: LiveSegment) -> SegmentRecord:
        assert segment.id
        index, data, dense = self.base.index, segment.data, segment.dense
        has_vectors = self._keeps_vectors(dense.model)
        unkept = dense.vectors.nbytes if dense.vectors is not None and not has_vectors else 0
        return SegmentRecord(
            id=segment.id,
            model_id=dense.layout.model_id,
            has_vectors=has_vectors,
            rows=len(data),
            live_rows=segment.live.count,
            bytes=data.nbytes - unkept,
            text_signature=data.sparse.signature,
            has_sparse=index.has_sparse,
            named_models={name: data.fields[name].layout.model_id for name in index.named_dense},
            live=pack_live(segment.live),
        )


def _split(
    segments: Sequence[LiveSegment], sources: list[Source], share: float
) -> list[list[Source]]:
    """The sources of each output. Only a lone stored segment can be so large as to be split."""
    if len(sources) > 1 or not segments[0].id or share < OVERSIZED:
        return [sources]
    [(data, positions)] = sources
    count = min(len(positions), math.ceil(share))
    return [[Source(data, positions[first::count].copy())] for first in range(count)]


def _died_between(before: LiveSegment, after: LiveSegment) -> Integers:
    positions = np.flatnonzero(before.live.flags() & ~after.live.flags())
    return before.data.numbers(positions.astype(np.uint32))
