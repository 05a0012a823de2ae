"""The native module's objects, made from plain arrays."""

import numpy as np
from hypothesis import strategies as st

from nearkin import _native
from nearkin.quantize.model import Entries
from nearkin.storage.segments.dense_builder import code_arrays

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
    dense = _native.DenseField(
        region(vectors), vectors.dtype == np.float16, vectors.shape[1], None, None
    )
    return _native.SegmentView(*_labels(len(vectors)), dense)


def codes_of(lists, records, list_count):
    """From each row's list and record, or from those of its two entries."""
    each = lists.shape[1] if lists.ndim == 2 else 1
    entries = Entries(lists.reshape(-1, each), records.reshape(-1, each, records.shape[-1]))
    arrays = code_arrays(entries, list_count, is_small=True)
    return _native.Codes(
        region(arrays["codes"]),
        arrays["list_starts"].tolist(),
        records.shape[-1],
        each,
        region(arrays["entry_rows"]),
        region(arrays["row_entries"]) if each > 1 else None,
    )


def coded_part(model, lists, records, vectors=None):
    codes = codes_of(lists, records, model.lists)
    stored = None if vectors is None else region(vectors)
    halves = vectors is not None and vectors.dtype == np.float16
    dense = _native.DenseField(stored, halves, len(model.space.mean), model.native, codes)
    return _native.SegmentView(*_labels(len(records)), dense)


def bits(flags):
    return np.pad(np.packbits(flags, bitorder="little"), (0, _native.MASK_SLACK_BYTES))


def selection(part, flags):
    return _native.Selection(part, None if flags.all() else region(bits(flags)), int(flags.sum()))


def search(metric, queries, k, selected, probes=(), left_out=None):
    """Per query, the positions of its hits and their distances."""
    plan = _native.Plan(_native.Metric[metric], queries.shape[1], k, [selected], list(probes))
    answers = plan.search(queries, left_out)
    return [
        (addresses[addresses >= 0], np.array(answers.distances(query)))
        for query, addresses in enumerate(answers.addresses())
    ]
