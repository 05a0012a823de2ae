"""The scan's estimates, against tables of floats.

The models' matrices are exact in bytes, so all that the scan may lose is the rounding of each table
entry and weight: about a step in 126, where a wrong lane or table is off by tens of steps.
"""

import math
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nearkin import _native
from nearkin.quantize.codes.codebooks import pack_codes
from nearkin.quantize.codes.corrections import pack_corrections, round_scales
from nearkin.quantize.methods.opq import Optimized
from nearkin.quantize.model import Model
from nearkin.quantize.partition import Partition
from nearkin.quantize.space import Space
from nearkin.search.effort import Effort
from tests.engine.parts import METRICS, coded_part, generators, plain_part, search, selection

pytestmark = pytest.mark.usefixtures("simd")

list_sizes = st.lists(
    st.sampled_from([0, 0, 1, 7, 31, 33, 63, 64, 65, 128, 150, 250, 300]), min_size=1, max_size=5
).filter(any)
shares = st.sampled_from([1, 0.5, 0.03])


def byte_matrix(rng, rows, columns, length):
    """Whole steps, with the 127th in every row and column. A row is about `length` long."""
    steps = rng.integers(-127, 128, (rows, columns))
    diagonal = np.arange(max(rows, columns))
    steps[diagonal % rows, diagonal % columns] = 127 * rng.choice([-1, 1], len(diagonal))
    return (steps * length / 73 / math.sqrt(columns)).astype(np.float32)


class GivenRotated(Model):
    """Its centroids are given along the coded axes, so that they too can be whole bytes."""

    rotated_partition = property(lambda self: self.partition)


def make_model(rng, metric, widths, entries, lists, uncoded=0):
    bounds = np.cumsum([0, *widths]).tolist()
    dimension = bounds[-1] + uncoded
    quantizer = Optimized(
        byte_matrix(rng, bounds[-1], dimension, 1).T,
        bounds,
        byte_matrix(rng, entries, bounds[-1], 0.3),
    )
    mean = (rng.standard_normal(dimension) * 0.1 / math.sqrt(dimension)).astype(np.float32)
    centroids = Partition(byte_matrix(rng, lists, bounds[-1], 0.3))
    return GivenRotated(
        Space(metric, mean, 0.5), centroids, np.ones(lists, np.float32), quantizer, 0.1
    )


def probe_everything(model, rerank=0, finely=False):
    effort = Effort(0, 0 if finely else math.inf, rerank=rerank)
    return [_native.Probe(model.native, [0], effort.native())]


class Rows:
    def __init__(self, rng, model, sizes, codes=None):
        self.model, count = model, sum(sizes)
        self.lists = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
        drawn = rng.integers(
            len(model.quantizer.codebooks), size=(count, model.quantizer.subquantizers)
        )
        self.codes = (drawn if codes is None else codes).astype(np.uint8)
        self.offsets = (rng.integers(-256, 256, count) / 512).astype(np.float32)
        self.scales = round_scales(rng.uniform(0.5, 2, count).astype(np.float32))

    def part(self, vectors=None):
        codes = pack_codes(self.codes, self.model.quantizer.bits)
        terms = pack_corrections(self.offsets, self.scales).view(np.uint8).reshape(-1, 4)
        return coded_part(self.model, self.lists, np.hstack([terms, codes]), vectors)

    def expected(self, query, finely):
        """Each row's distance (squared, under l2), and how far the scan may be from it."""
        model, query = self.model, query.astype(np.float64)
        metric, mean, scale = model.space.metric, model.space.mean, model.space.scale
        length, centroids = np.linalg.norm(query), model.partition.centres(self.lists)
        if metric == "dot":
            inside, weight, unit, origin = query / length, 1, length * scale, -query @ mean
            bases = -centroids @ model.quantizer.axes @ inside
        else:
            inside = (query / (length if metric == "cosine" else 1) - mean) / scale
            weight, unit, origin = 2, scale**2 / (2 if metric == "cosine" else 1), 0
            bases = inside @ inside + np.vecdot(
                centroids, centroids - 2 * model.quantizer.axes @ inside
            )

        rotated, codebooks = model.quantizer.axes @ inside, model.quantizer.codebooks
        sums, step = np.zeros(len(self.codes)), 0
        for codes, (a, b) in zip(self.codes.T, pairwise(model.quantizer.bounds), strict=True):
            sums += (codebooks[:, a:b] @ rotated[a:b])[codes]
        sharing = {1: 4, 2: 2}.get(model.quantizer.bits, 1)  # slices to a table
        slices = list(pairwise(model.quantizer.bounds))
        for first in range(0, len(slices), sharing):
            group = slices[first : first + sharing]
            longest = sum((codebooks[:, a:b] ** 2).sum(1).max() for a, b in group) ** 0.5
            a, b = group[0][0], group[-1][1]
            step = max(step, np.linalg.norm(rotated[a:b]) * longest / 126)
        values = origin + unit * (bases + self.offsets - weight * self.scales * sums)

        # Half a step for each table and column or, where there are many, six standard deviations.
        roundings = model.quantizer.subquantizers + len(rotated)
        steps = 0 if finely else min(roundings / 2, 6 * math.sqrt(roundings / 12))
        in_16_bits = np.linalg.norm(inside) * 1e-4
        allowed = unit * (
            weight * (self.scales * steps * step + in_16_bits) + 2e-6 * (1 + abs(bases))
        )
        limits = {"cosine": (0, 2), "l2": (0, None), "dot": (-np.inf, None)}[metric]
        return values.clip(*limits), allowed


def check_estimates(rows, queries, flags, finely=False):
    metric, selected = rows.model.space.metric, selection(rows.part(), flags)
    found = search(
        metric, queries, len(flags) + 1, selected, probe_everything(rows.model, finely=finely)
    )
    for query, (positions, distances) in zip(queries, found, strict=True):
        assert sorted(positions) == np.flatnonzero(flags).tolist()
        assert (np.diff(distances) >= 0).all()
        values, allowed = rows.expected(query, finely)
        errors = abs((distances**2 if metric == "l2" else distances) - values[positions])
        assert (errors <= allowed[positions]).all(), (errors / allowed[positions]).max()


def draw_queries(rng, model, count=3):
    dimension = len(model.space.mean)
    return (rng.standard_normal((count, dimension)) / math.sqrt(dimension)).astype(np.float32)


@pytest.mark.parametrize("entries", [2, 4, 8, 16, 32, 256])
@settings(max_examples=30)
@given(
    rng=generators,
    metric=st.sampled_from(METRICS),
    widths=st.lists(st.integers(1, 5), min_size=1, max_size=21),
    uncoded=st.integers(0, 3),
    sizes=list_sizes,
    share=shares,
)
def test_estimates_match_float_tables(entries, rng, metric, widths, uncoded, sizes, share):
    model = make_model(rng, metric, widths, entries, len(sizes), uncoded)
    flags = rng.random(sum(sizes)) < share
    check_estimates(Rows(rng, model, sizes), draw_queries(rng, model), flags)
    check_estimates(Rows(rng, model, sizes), draw_queries(rng, model), flags, finely=True)


@pytest.mark.parametrize("entries", [16, 256])
@pytest.mark.parametrize("tables", [256, 257, 258, 515, 1031])
def test_many_tables(entries, tables):
    rng, sizes = np.random.default_rng(tables), [70, 0, 3]
    model = make_model(rng, "l2", [1] * tables, entries, len(sizes))
    check_estimates(Rows(rng, model, sizes), draw_queries(rng, model), np.ones(73, bool))


@pytest.mark.parametrize("entries", [16, 256])
@pytest.mark.parametrize("tables", [257, 258, 513, 771])
def test_sums_of_the_largest_entries_do_not_overflow(entries, tables):
    rng = np.random.default_rng(tables)
    levels = np.linspace(-127, 127, entries).round().astype(np.float32) / 127 / tables
    quantizer = Optimized(
        np.eye(tables, dtype=np.float32), list(range(tables + 1)), np.tile(levels[:, None], tables)
    )
    origin, radii = np.zeros((1, tables), np.float32), np.ones(1, np.float32)
    model = Model(Space("dot", origin[0], 1), Partition(origin), radii, quantizer, 0.1)
    extremes = (entries - 1) * (rng.random((100, tables)) < np.linspace(-0.1, 1.1, 100)[:, None])
    rows = Rows(rng, model, [100], rng.permutation(extremes))
    assert (rows.codes == entries - 1).all(1).any()
    check_estimates(rows, np.ones((1, tables), np.float32), np.ones(100, bool))


def test_more_lists_than_one_panel_holds():
    rng = np.random.default_rng(0)
    sizes = rng.integers(0, 3, 1100).tolist()
    model = make_model(rng, "l2", [2] * 5, 256, len(sizes))
    check_estimates(Rows(rng, model, sizes), draw_queries(rng, model), np.ones(sum(sizes), bool))


@settings(max_examples=30)
@given(
    rng=generators,
    metric=st.sampled_from(METRICS),
    entries=st.sampled_from([16, 256]),
    sizes=list_sizes,
    share=shares,
    k=st.integers(1, 20),
)
def test_a_small_k_gives_the_least_estimates(rng, metric, entries, sizes, share, k):
    model = make_model(rng, metric, [2] * 7, entries, len(sizes))
    selected = selection(Rows(rng, model, sizes).part(), rng.random(sum(sizes)) < share)
    queries, probes = draw_queries(rng, model), probe_everything(model)
    few, every = (search(metric, queries, n, selected, probes) for n in (k, sum(sizes) + k))
    for (_, least), (_, distances) in zip(few, every, strict=True):
        assert least.tolist() == distances[:k].tolist()


@settings(max_examples=30)
@given(
    rng=generators,
    metric=st.sampled_from(METRICS),
    stored=st.sampled_from([np.float32, np.float16]),
    sizes=list_sizes,
    share=shares,
    effort=st.sampled_from([{"rerank": 1000}, {"rerank": None, "finely": True}]),
)
def test_reranking_every_row_is_exact_search(rng, metric, stored, sizes, share, effort):
    model = make_model(rng, metric, [3] * 3, 16, len(sizes))
    vectors, flags = draw_queries(rng, model, sum(sizes)).astype(stored), rng.random(sum(sizes))
    queries, coded = draw_queries(rng, model), Rows(rng, model, sizes).part(vectors)
    probes = probe_everything(model, **effort)
    reranked = search(metric, queries, 5, selection(coded, flags < share), probes)
    exact = search(metric, queries, 5, selection(plain_part(vectors), flags < share))
    np.testing.assert_equal(reranked, exact)


@settings(max_examples=15)
@given(rng=generators, sizes=list_sizes, share=shares)
def test_rows_that_are_left_out_are_not_scanned(rng, sizes, share):
    model, count = make_model(rng, "l2", [2] * 7, 16, len(sizes)), sum(sizes)
    part, flags = Rows(rng, model, sizes).part(), rng.random(count) < share
    query, probes = draw_queries(rng, model, 1), probe_everything(model)
    left_out = np.append(search("l2", query, 3, selection(part, flags), probes)[0][0], -1)
    without = flags & ~np.isin(np.arange(count), left_out)
    np.testing.assert_equal(
        search("l2", query, 3, selection(part, flags), probes, left_out[None]),
        search("l2", query, 3, selection(part, without), probes),
    )


@pytest.mark.parametrize("metric", ["l2", "dot"])
@pytest.mark.parametrize("entries", [16, 256])
def test_the_scan_reads_what_the_model_encodes(metric, entries):
    """Rows that the codebooks hold exactly get their true distances, but for rounding."""
    rng, dimension = np.random.default_rng(entries), 15
    rotation = np.linalg.qr(rng.standard_normal((dimension, dimension)))[0].astype(np.float32)
    codebooks = byte_matrix(rng, entries, dimension, 1)
    quantizer = Optimized(rotation, [0, 3, 6, 9, 12, 15], codebooks)
    centroid, radii = byte_matrix(rng, 1, dimension, 1), np.ones(1, np.float32)
    space = Space(metric, np.full(dimension, 0.2, np.float32), 2)
    codes = rng.integers(entries, size=(200, 5)).astype(np.uint32)
    vectors = space.leave(
        centroid + quantizer.decode(codes, np.zeros(len(codes), np.uint32)) @ quantizer.axes
    )
    model = Model(space, Partition(centroid), radii, quantizer, 0.1)

    lists, records, errors = model.encode(vectors)
    assert errors.max() < 1e-5
    np.testing.assert_allclose(model.decode(lists, records), vectors, atol=1e-5)
    queries, flags = 3 * draw_queries(rng, model), np.ones(200, bool)
    selected = selection(coded_part(model, lists, records), flags)
    estimated = search(metric, queries, 200, selected, probe_everything(model))
    exact = search(metric, queries, 200, selection(plain_part(vectors), flags))
    for (rows, estimates), (true_rows, distances) in zip(estimated, exact, strict=True):
        errors = estimates[np.argsort(rows)] - distances[np.argsort(true_rows)]
        assert abs(errors).max() < 0.15 * distances.std()
