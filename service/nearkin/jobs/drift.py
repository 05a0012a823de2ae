"""Notices when new rows no longer resemble those that the model was trained on."""

from dataclasses import replace

from nearkin.catalogue.manifest import ModelSummary
from nearkin.index_record import IndexRecord

# New rows have drifted if their codes are this much worse than those of rows held out of training,
DRIFTED_AT = 1.1
# and they are this share of the index, which also bounds how often drift can cause a training.
NEW_SHARE = 0.2


def with_new_rows(model: ModelSummary, rows: int, error: float, live_rows: int) -> ModelSummary:
    """`error` is the rows' total. Earlier rows fade, so that a long calm cannot hide a change."""
    weight = min(model.new_rows, max(0, NEW_SHARE * live_rows - rows))
    mean = (weight * model.new_error + error) / (weight + rows)
    return replace(model, new_rows=model.new_rows + rows, new_error=mean)


def has_drifted(index: IndexRecord, model: ModelSummary) -> bool:
    is_worse = model.new_error > DRIFTED_AT * max(model.error, 1e-6)
    return is_worse and model.new_rows >= NEW_SHARE * index.live_rows
