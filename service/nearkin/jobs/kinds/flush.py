"""Moves the write log's rows into a segment, encoding them if there is a model."""

from collections import defaultdict
from contextlib import suppress

from nearkin.catalogue.edits import Edit, LogPrefix
from nearkin.jobs.context import JobContext
from nearkin.jobs.rebuild import Rebuild, Superseded, destination
from nearkin.search.selection import LiveSegment
from nearkin.storage.model_file import StoredModel


def run_flush(context: JobContext) -> None:
    context.succeed({"rows": flush_tail(context)})


def flush_tail(context: JobContext) -> int:
    """Flushes every write acknowledged so far. Returns how many rows this call moved."""
    base = context.snapshot()
    through, moved = base.index.version, 0
    while base.index.tail_bytes and base.index.flushed_through < through and not moved:
        groups: defaultdict[StoredModel | None, list[LiveSegment]] = defaultdict(list)
        for segment in base.segments:
            if not segment.id:
                groups[destination(base, segment)].append(segment)
        rebuild, tail = Rebuild(context, base), LogPrefix(base.index.version, base.index.tail_bytes)
        for model, segments in groups.items():
            rebuild.rewrite(segments, model)
        with suppress(Superseded):
            with context.publishing() as (connection, now):
                rebuild.publish(connection, now, Edit(flushed=tail))
            moved = sum(segment.live.count for segment in rebuild.outputs)
        base = context.snapshot()
    if not base.index.tail_bytes:  # while writes go on, they reuse the space
        context.store.database.reclaim_space()
    return moved
