"""The native module's objects, made from plain arrays."""

from typing import NamedTuple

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


class Part(NamedTuple):
    view: _native.SegmentView
    entry_rows: np.ndarray | None = None


def plain_part(vectors):
    dense = _native.DenseField(
        region(vectors), vectors.dtype == np.float16, vectors.shape[1], None, None
    )
    return Part(_native.SegmentView(*_labels(len(vectors)), dense))


def codes_of(lists, records, list_count):
    """The rows' codes, and the row of each entry."""
    rows = np.argsort(lists, kind="stable").astype(np.uint32)
    starts = np.searchsorted(lists[rows], np.arange(list_count + 1)).tolist()
    packed = region(_native.Codes.pack(records[rows], starts))
    return _native.Codes(packed, starts, records.shape[1], region(rows), None), rows


def coded_part(model, lists, records, vectors=None):
    codes, entry_rows = codes_of(lists, records, model.lists)
    stored = None if vectors is None else region(vectors)
    halves = vectors is not None and vectors.dtype == np.float16
    dense = _native.DenseField(stored, halves, len(model.space.mean), model.native, codes)
    return Part(_native.SegmentView(*_labels(len(records)), dense), entry_rows)


def bits(flags):
    return np.pad(np.packbits(flags, bitorder="little"), (0, _native.MASK_SLACK_BYTES))


def selection(part, flags):
    rows = entries = None
    if not flags.all():
        rows = region(bits(flags))
        entries = None if part.entry_rows is None else region(bits(flags[part.entry_rows]))
    return _native.Selection(part.view, rows, entries, int(flags.sum()))


def search(metric, queries, k, selected, probes=(), left_out=None):
    """Per query, the positions of its hits and their distances."""
    plan = _native.Plan(_native.Metric[metric], queries.shape[1], k, [selected], list(probes))
    answers = plan.search(queries, left_out)
    return [
        (addresses[addresses >= 0], np.array(answers.distances(query)))
        for query, addresses in enumerate(answers.addresses())
    ]
