"""Exact distances against float64, and the screened path that batches take."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.engine.parts import METRICS, generators, plain_part, search, selection

pytestmark = [
    pytest.mark.usefixtures("simd"),
    pytest.mark.parametrize("metric", METRICS),
    pytest.mark.parametrize("stored", [np.float32, np.float16]),
]
dimensions = st.integers(1, 70) | st.sampled_from([127, 129, 383, 1537])


def reference(metric, rows, query):
    """The distances, and the size of what was summed for each."""
    rows, query = rows.astype(np.float64), query.astype(np.float64)
    if metric == "l2":
        distances = np.linalg.norm(rows - query, axis=1)
        return distances, distances
    if metric == "dot":
        return -rows @ query, abs(rows) @ abs(query)
    return 1 - rows @ query / np.linalg.norm(rows, axis=1) / np.linalg.norm(query), 1


@settings(max_examples=25)
@given(
    rng=generators,
    dimension=dimensions,
    count=st.integers(1, 200),
    share=st.sampled_from([1, 0.5, 0.05]),
    size=st.sampled_from([1e-5, 1, 1000]),  # the least is subnormal in float16
)
def test_distances_match_float64(metric, stored, rng, dimension, count, share, size):
    signs = rng.choice([-size, size], (count, dimension))
    rows = (signs * rng.uniform(0.1, 3, signs.shape)).astype(stored)
    queries = (size * rng.standard_normal((2, dimension))).astype(np.float32)
    flags = rng.random(count) < share
    found = search(metric, queries, count + 1, selection(plain_part(rows), flags))
    for query, (positions, distances) in zip(queries, found, strict=True):
        assert sorted(positions) == np.flatnonzero(flags).tolist()
        hits = list(zip(distances, positions, strict=True))
        assert hits == sorted(hits)
        expected, summed = reference(metric, rows[positions], query)
        assert (abs(distances - expected) <= 3e-6 * summed).all()


@settings(max_examples=20)
@given(
    rng=generators,
    dimension=dimensions,
    count=st.integers(1, 300),
    batch=st.sampled_from([12, 17, 64, 65, 130]),
    k=st.integers(1, 12),
    away=st.sampled_from([0, 30, 10_000]),
    share=st.sampled_from([1, 0.4]),
)
def test_a_batch_finds_what_single_queries_do(
    metric, stored, rng, dimension, count, batch, k, away, share
):
    rows = (away + rng.standard_normal((count, dimension))).astype(stored)
    rows[count // 2 :: 3] = rows[0]  # ties, which a screen must not break
    queries = (away + rng.standard_normal((batch, dimension))).astype(np.float32)
    queries[0] = rows[0]
    selected = selection(plain_part(rows), rng.random(count) < share)
    singly = [search(metric, query[None], k, selected)[0] for query in queries]
    np.testing.assert_equal(search(metric, queries, k, selected), singly)


@pytest.mark.parametrize("batch", [1, 40])
def test_a_query_can_leave_a_row_out(metric, stored, batch):
    rows = np.random.default_rng(0).standard_normal((100, 9)).astype(stored)
    selected, queries = selection(plain_part(rows), np.ones(100, bool)), rows[:batch].astype("f4")
    without = search(metric, queries, 5, selected, left_out=np.arange(batch)[:, None])
    for row, (positions, _) in enumerate(search(metric, queries, 6, selected)):
        assert without[row][0].tolist() == positions[positions != row][:5].tolist()
