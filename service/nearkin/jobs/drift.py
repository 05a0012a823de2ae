"""Notices when new rows no longer resemble those that the model was trained on."""

from typing import Any

from sqlalchemy import Connection, select, update

from nearkin.catalogue.tables import models
from nearkin.index_record import IndexRecord

# New rows have drifted if their codes are this much worse than those of rows held out of training,
DRIFTED_AT = 1.1
# and they are this share of the index, which also bounds how often drift can cause a training.
NEW_SHARE = 0.2


def note_new_rows(connection: Connection, index: IndexRecord, rows: int, error: float) -> None:
    """`error` is the rows' total. Earlier rows fade, so that a long calm cannot hide a change."""
    before = select(models.c.new_rows, models.c.new_error).filter_by(id=index.model_id)
    new_rows, new_error = connection.execute(before).one()
    weight = min(new_rows, max(0, NEW_SHARE * index.live_rows - rows))
    mean = (weight * new_error + error) / (weight + rows)
    model = update(models).filter_by(id=index.model_id)
    connection.execute(model.values(new_rows=new_rows + rows, new_error=mean))


def has_drifted(index: IndexRecord, model: Any) -> bool:
    is_worse = model.new_error > DRIFTED_AT * max(model.error, 1e-6)
    return bool(is_worse and model.new_rows >= NEW_SHARE * index.live_rows)
