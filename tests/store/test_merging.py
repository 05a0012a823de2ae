import math
import shutil
from itertools import count
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nearkin.catalogue.manifest import SegmentSummary
from nearkin.jobs.merging import MOST_DEAD_SHARE, SegmentLimit, choose_merges
from nearkin.storage.files.folder import Folder
from tests.faults.stocking import contents, stock

ROW_BYTES, VECTOR_BYTES, CAP = 100, 80, 100_000
LIMIT = SegmentLimit(CAP, VECTOR_BYTES)
INDEX = SimpleNamespace(model_id="new", text_signature=None, named_models={})
_ids = map(str, count())


def segment(rows, live_rows, model_id="new", has_vectors=True):
    return SegmentSummary(next(_ids), model_id, has_vectors, rows, live_rows, rows * ROW_BYTES)


@st.composite
def segments(draw):
    rows, has_vectors = draw(st.integers(1, CAP // ROW_BYTES)), draw(st.booleans())
    model_id = draw(st.sampled_from(["new", "old", None][: 2 + has_vectors]))
    return segment(rows, draw(st.just(rows) | st.integers(0, rows)), model_id, has_vectors)


def merge_until_done(summaries, thorough=False, limit=LIMIT):
    """Also returns how many rows were written."""
    written = 0
    for _ in range(len(summaries) + 2):
        if not (merges := choose_merges(summaries, INDEX, limit, thorough=thorough)):
            return summaries, written
        chosen = [summary for merge in merges for summary in merge]
        assert len(chosen) == len(set(chosen))
        summaries = [summary for summary in summaries if summary not in chosen]
        for merge in merges:
            (model_id,) = {"new" if s.has_vectors else s.model_id for s in merge}
            if rows := sum(summary.live_rows for summary in merge):
                summaries.append(segment(rows, rows, model_id, all(s.has_vectors for s in merge)))
                written += rows
    raise AssertionError("merging does not end")


@given(st.lists(segments(), max_size=30), st.booleans())
def test_merging_ends_under_the_cap_with_nothing_outdated(before, thorough):
    after, _ = merge_until_done(before, thorough)
    assert sum(s.live_rows for s in after) == sum(s.live_rows for s in before)
    for summary in after:
        assert summary.bytes <= CAP
        assert summary.model_id == "new" or not summary.has_vectors
        assert summary.rows - summary.live_rows <= (not thorough) * MOST_DEAD_SHARE * summary.rows


def test_a_segment_over_the_cap_is_left_alone_unless_far_over_and_asked():
    rows = CAP // 100
    over, far_over = segment(rows + 1, rows + 1), segment(2 * rows, 2 * rows)
    assert choose_merges([over, far_over], INDEX, LIMIT) == []
    assert choose_merges([over, far_over], INDEX, LIMIT, thorough=True) == [[far_over]]


@pytest.mark.parametrize(("has_vectors", "rows"), [(True, 160), (False, 32)])
def test_what_a_merge_holds_in_memory_has_a_limit_of_its_own(has_vectors, rows):
    limit = SegmentLimit(CAP, VECTOR_BYTES, most_beside_vectors=3300)
    before = [segment(8, 8, has_vectors=has_vectors) for _ in range(40)]
    after, _ = merge_until_done(before, True, limit)
    assert {summary.rows for summary in after} == {rows}


@pytest.mark.parametrize(
    ("total", "free", "gibibytes"), [(1000, 500, 8), (64, 60, 4), (1000, 6, 3), (1000, 0, 1)]
)
def test_segments_are_as_large_as_the_disk_can_rewrite(
    tmp_path, monkeypatch, total, free, gibibytes
):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: (total << 30, 0, free << 30))
    assert Folder(tmp_path).usual_segment_bytes() == gibibytes << 30


def test_steady_flushes_leave_few_segments_and_rewrite_each_row_a_few_times():
    summaries, written, flushes, roomy = [], 0, 2000, SegmentLimit(10**9, VECTOR_BYTES)
    for _ in range(flushes):
        summaries, rows = merge_until_done([*summaries, segment(1, 1)], limit=roomy)
        written += rows
        assert len(summaries) <= math.log2(flushes)
    assert written / flushes <= 3 * math.log2(flushes)


@pytest.mark.parametrize("job", ["compact", "train"])
def test_a_lowered_limit_splits_a_segment(open_local, vectors, job):
    before = open_local()
    stock(before, vectors)
    before.run("compact")
    [whole], rows = before.snapshot().segments, contents(before)
    after = open_local(max_segment_bytes=whole.data.nbytes // 4 + 1)
    after.run(job)
    after.settle()
    assert (len(after.snapshot().segments), contents(after)) == (4, rows)


def test_a_training_counts_the_codes_that_it_will_write(open_local, vectors):
    local = open_local()
    stock(local, vectors)
    local.run("compact")
    [segment] = local.snapshot().segments
    model, limit = (
        segment.dense.model,
        SegmentLimit(10**12, 4 * segment.dense.dimension, 10**6),
    )
    codes = limit.share_once_encoded(segment, model) - limit.share_once_encoded(segment, None)
    assert codes == pytest.approx(2 * segment.live.count * model.model.record_bytes / 10**6)
