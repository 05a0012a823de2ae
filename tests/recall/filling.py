"""Adds rows so that the model and its calibration do not depend on timing."""

_MOST_BYTES = 2**26  # only the benchmark's sets are larger


def add_at_once(index, rows, ids=None, metadata=None):
    """A pause between two writes could bring on a training or a calibration with part of them."""
    index.add(rows, ids, metadata, batch=len(rows) if rows.nbytes < _MOST_BYTES else 1000)
