"""Merges segments, drops their deleted rows, and encodes those that the model has yet to see."""

from contextlib import suppress

from nearkin.catalogue.edits import Edit
from nearkin.catalogue.manifest import read_summaries
from nearkin.jobs.context import JobContext
from nearkin.jobs.kinds.flush import flush_tail
from nearkin.jobs.merging import SegmentLimit, choose_merges, erasure_cutoff
from nearkin.jobs.rebuild import Rebuild, Superseded, destination


def run_compact(context: JobContext) -> None:
    thorough = not context.job.automatic
    if thorough:
        flush_tail(context)
    with context.store.database.read() as connection:
        summaries = read_summaries(connection, context.job.index_id)
        cutoff = erasure_cutoff(connection, context.store)
    index = context.snapshot().index
    limit = SegmentLimit.of(index, context.store)
    merges = choose_merges(summaries, index, limit, thorough=thorough, erase_through=cutoff)
    replaced = 0
    for done, merge in enumerate(merges):
        context.progress(done / len(merges))
        base, wanted = context.snapshot(), {summary.id for summary in merge}
        segments = [segment for segment in base.segments if segment.id in wanted]
        if len(segments) < len(wanted):
            continue
        rebuild = Rebuild(context, base)
        rebuild.rewrite(segments, destination(base, segments[0]))
        with suppress(Superseded):
            with context.publishing() as (connection, now):
                rebuild.publish(connection, now, Edit())
            replaced += len(segments)
    if thorough:
        context.store.database.erase_deleted()
    context.succeed({"segments_replaced": replaced})
