"""Rebuilds what can be derived. No row is changed or given up, or else nothing is done.

A segment's lookups and filter terms come from its ids and metadata, as does its text. Its codes
come from its vectors and its model, its sparse postings from its sparse vectors, and a model from a
new training.
"""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from nearkin.catalogue import new_id
from nearkin.catalogue.edits import Edit
from nearkin.catalogue.garbage import stage_files
from nearkin.catalogue.indexes import read_index
from nearkin.catalogue.log import read_log
from nearkin.catalogue.manifest import (
    SegmentRecord,
    SegmentSummary,
    read_model_summaries,
    read_segments,
    read_summaries,
)
from nearkin.engine.jobs import Jobs
from nearkin.errors import Damaged, Invalid, Unavailable
from nearkin.index_record import UNNAMED, IndexRecord
from nearkin.indexes.loading import pack_live, unpack_live
from nearkin.indexes.store import Store
from nearkin.quantize.options import TrainingOptions
from nearkin.search.selection import LiveSegment
from nearkin.storage.container import FORMAT_VERSION
from nearkin.storage.model_file import StoredModel, model_key, read_model
from nearkin.storage.segments.builder import merge_rows
from nearkin.storage.segments.descriptor import SegmentDescriptor, dense_layouts
from nearkin.storage.segments.segment import Segment


class _Rewritten(NamedTuple):
    """A damaged segment and its sound copy, each with its id."""

    old_id: str
    old: Segment
    new_id: str
    new: Segment


def repair_index(store: Store, index: IndexRecord, damaged: Collection[str]) -> list[str]:
    """Says what it did. Raises Damaged if part of the damage cannot be derived."""
    with store.database.read() as connection:
        summaries = read_summaries(connection, index.id)
        models = read_model_summaries(connection, index.id).values()
        lost = {model.id for model in models if model_key(index.id, model.id) in damaged}
        only_codes = {summary.model_id for summary in summaries if not summary.has_vectors}
        logged = (entry.model_id for entry in read_log(connection, index.id))
        if lost & {*only_codes, *logged}:
            raise Damaged("rows that are only codes cannot do without their model")
    rewritten = [
        _rewrite(store, index, summary, lost)
        for summary in summaries
        if lost.intersection(summary.model_ids.values())
        or any(key in damaged for key in summary.files(index.id))
    ]
    if not rewritten and not lost:
        return []

    with store.database.write() as connection:
        index = read_index(connection, index.id, lock=True)
        current = {record.id: record for record in read_segments(connection, index.id)}
        if any(segment.old_id not in current for segment in rewritten):
            raise Unavailable("a job replaced a segment during its repair; check again")
        edit = Edit(
            added=[_successor(current[segment.old_id], segment) for segment in rewritten],
            removed=[current[segment.old_id] for segment in rewritten],
            untrained=[name for name, model_id in index.model_ids.items() if model_id in lost],
        )
        store.apply(connection, index, edit)
        store.read_back(connection, index.id, None)

    done = [f"rebuilt a segment of {record.rows:,} rows" for record in edit.added]
    for name in edit.untrained:
        model = f"the damaged model of {name!r}" if name else "the damaged model"
        done.append(f"dropped {model}, so searches are exact until the next training")
        with suppress(Invalid):  # too few rows are left to train on
            options = TrainingOptions(**index.using(name).training_options)
            Jobs(store).train(index.name, options, using=name)
            done.append("queued a training")
    return done


def _rewrite(
    store: Store, index: IndexRecord, summary: SegmentSummary, lost: Collection[str]
) -> _Rewritten:
    """Reads only what is not derived, so any damage that it meets is beyond repair."""
    files, has_vectors = store.files, summary.has_vectors
    models = {
        name: StoredModel(model_id, read_model(files.open(model_key(index.id, model_id))))
        for name, model_id in summary.model_ids.items()
        if model_id and model_id not in lost
    }
    needed = {} if has_vectors else {UNNAMED: models[UNNAMED]}
    ids = dict.fromkeys(summary.model_ids) | {name: model.id for name, model in needed.items()}
    underived = dense_layouts(ids, has_vectors)
    source = SegmentDescriptor(index.id, summary.id, underived, has_sparse=summary.has_sparse)
    old = source.open(files, index.dimensions, needed)
    builder = merge_rows([LiveSegment.whole(old).source()], models)
    copy = SegmentDescriptor.new(index, new_id(), models, has_vectors)
    stage_files(store.database, files, copy.contents(index, builder), job_id=None)
    return _Rewritten(summary.id, old, copy.id, copy.open(files, index.dimensions, models))


def _successor(record: SegmentRecord, segment: _Rewritten) -> SegmentRecord:
    """Keeps the dead rows, and so the age. Logged tombstones go by number, and still hold."""
    dead = LiveSegment(segment.old, unpack_live(record.rows, record.live)).dead_numbers()
    live = pack_live(LiveSegment.whole(segment.new).after(dead).live)
    return replace(
        record,
        id=segment.new_id,
        model_id=segment.new.dense.layout.model_id,
        named_models={n: segment.new.fields[n].layout.model_id for n in record.named_models},
        bytes=segment.new.nbytes,
        format_version=FORMAT_VERSION,
        text_signature=segment.new.sparse.signature,
        live=live,
    )
