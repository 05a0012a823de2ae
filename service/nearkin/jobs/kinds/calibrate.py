"""Measures recall against effort again, on the rows that the index has now."""

import msgspec

from nearkin.catalogue.edits import Edit, Recalibration
from nearkin.jobs.calibration import calibrate_index
from nearkin.jobs.context import JobContext


def run_calibrate(context: JobContext) -> None:
    base = context.field()
    segments = [s for s in base.segments if s.live.count and s.dense.model is base.model]
    rows = sum(segment.live.count for segment in segments)
    if not rows:
        return context.succeed({"queries": 0})
    calibration = calibrate_index(base.executor, base.index.metric, segments, context.progress)
    seen = base.index.changes - (base.count - rows)  # rows with no codes yet are changes to come
    saved = msgspec.to_builtins(calibration, str_keys=True)
    edit = Edit(recalibration=Recalibration(base.index.model_id, saved, seen))
    with context.publishing() as (connection, now):
        context.store.apply(connection, now.index, edit)
        return context.queue.succeed(connection, context.job, {"queries": calibration.queries})
