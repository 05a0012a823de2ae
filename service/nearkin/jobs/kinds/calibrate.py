"""Measures recall against effort again, on the rows that the index has now."""

import msgspec
from sqlalchemy import update

from nearkin.catalogue.indexes import change_layout
from nearkin.catalogue.tables import models
from nearkin.jobs.context import Run
from nearkin.search.calibrate import calibrate_on_rows


def run_calibrate(run: Run) -> None:
    base = run.snapshot()
    pieces = [p for p in base.pieces if p.live.count and p.segment.model is base.model]
    rows = sum(piece.live.count for piece in pieces)
    if not rows:
        return run.succeed({"queries": 0})
    calibration = calibrate_on_rows(base.index.metric, pieces, run.progress)
    with run.publishing() as (connection, now):
        connection.execute(
            update(models)
            .filter_by(id=base.index.model_id)
            .values(
                calibration=msgspec.to_builtins(calibration, str_keys=True),
                # Rows that had no codes yet still count as changes to come.
                calibrated_at_changes=base.index.changes - (base.count - rows),
            )
        )
        change_layout(connection, now.index)
        return run.queue.succeed(connection, run.job, {"queries": calibration.queries})
