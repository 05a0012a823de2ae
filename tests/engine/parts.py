"""The native module's objects, made from plain arrays."""

import numpy as np
from hypothesis import strategies as st

from nearkin import _native

METRICS = ("cosine", "l2", "dot")
generators = st.integers(0, 2**32).map(np.random.default_rng)


def region(array):
    return _native.Region(np.array(array).reshape(-1).view(np.uint8))


def texts(strings, offset_type=np.uint32):
    """With no `offset_type`, the strings must be of one length."""
    offsets = np.cumsum([0, *map(len, strings)]).astype(offset_type) if offset_type else []
    data = np.frombuffer(b"".join(strings), np.uint8)
    return _native.Texts(region(offsets), region(data), len(strings))


def _labels(count):
    """Ids that sort as the rows' positions do, and no metadata."""
    return texts([b"%06d" % row for row in range(count)]), texts([b""] * count)


def plain_part(vectors):
    halves = vectors.dtype == np.float16
    labels = _labels(len(vectors))
    return _native.Part(*labels, region(vectors), halves, vectors.shape[1], None, None)


def coded_part(model, lists, records, vectors=None):
    """The rows must be sorted by list."""
    starts = np.searchsorted(lists, np.arange(model.lists + 1)).tolist()
    codes = _native.Codes(region(_native.Codes.pack(records, starts)), starts, records.shape[1])
    stored = None if vectors is None else region(vectors)
    halves = vectors is not None and vectors.dtype == np.float16
    dimension = len(model.space.mean)
    return _native.Part(*_labels(len(records)), stored, halves, dimension, model.native, codes)


def selection(part, flags):
    packed = np.packbits(flags, bitorder="little")
    mask = None if flags.all() else region(np.pad(packed, (0, _native.MASK_SLACK_BYTES)))
    return _native.Selection(part, mask, int(flags.sum()))


def search(metric, queries, k, selected, probes=(), left_out=None):
    """Per query, the positions of its hits and their distances."""
    plan = _native.Plan(_native.Metric[metric], queries.shape[1], k, [selected], list(probes))
    answers = plan.search(queries, left_out)
    return [
        (places[places >= 0], np.array(answers.distances(query)))
        for query, places in enumerate(answers.places())
    ]
