"""Notices when new rows no longer resemble those that the model was trained on."""

from dataclasses import replace

from nearkin.catalogue.manifest import ModelSummary
from nearkin.index_record import IndexRecord
from nearkin.storage.segments.dense_builder import EncodingErrors

# New rows have drifted if their codes are this much worse than those of rows held out of training,
DRIFTED_AT = 1.1
# and they are this share of the index, which also bounds how often drift can cause a training.
NEW_SHARE = 0.2
# The mean square of ordinary rows' errors is under this many times the square of their mean.
_USUAL_MEAN_SQUARE = 3
_LEAST_ERROR = 1e-6


def with_new_rows(model: ModelSummary, errors: EncodingErrors, live_rows: int) -> ModelSummary:
    """Counts newly encoded rows. Earlier ones lose weight, so they cannot hide a change."""
    weight = min(model.new_rows, max(0, NEW_SHARE * live_rows - errors.rows))
    mean = (weight * model.new_error + errors.total) / (weight + errors.rows)
    return replace(model, new_rows=model.new_rows + errors.rows, new_error=mean)


def extra_changes(model: ModelSummary, errors: EncodingErrors, live_rows: int) -> int:
    """How many more changes new rows count as, for being coded far worse than the others.

    A few such rows can matter to every search, as long ones do under dot, so they must outdate the
    calibration as many ordinary rows would.
    """
    as_ordinary_rows = errors.squares / max(model.error, _LEAST_ERROR) ** 2
    return int(min(live_rows, max(0, as_ordinary_rows - _USUAL_MEAN_SQUARE * errors.rows)))


def has_drifted(index: IndexRecord, model: ModelSummary) -> bool:
    is_worse = model.new_error > DRIFTED_AT * max(model.error, _LEAST_ERROR)
    return is_worse and model.new_rows >= NEW_SHARE * index.live_rows
