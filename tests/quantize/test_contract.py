"""What every registered method must do, on real embeddings."""

import io
import math
from dataclasses import replace

import numpy as np
import pytest

from nearkin import _native, quantize
from nearkin.quantize.archive import model_arrays
from nearkin.quantize.codes.estimator import CLASSICAL
from nearkin.quantize.methods import METHODS
from nearkin.quantize.methods.lopq import Local
from nearkin.search.effort import Effort
from tests.engine.parts import coded_part, search, selection
from tests.support.embeddings import exact_distances
from tests.support.patches import distortion

DIMENSION = 19
CASES = [
    *((name, "dot", {"lists": 3}) for name in METHODS),
    *((name, "cosine", {"lists": 4, "partition": "multi_index"}) for name in METHODS),
    *(("opq", "l2", {"bits": bits, "subquantizers": 13}) for bits in (1, 2, 3, 5)),
    ("lopq", "l2", {"bits": 2, "subquantizers": 5, "lists": 60}),
    ("additive", "l2", {"bits": 2, "subquantizers": 7, "partition": "none"}),
    ("scalar", "l2", {"code_bytes": 5}),
    ("binary", "l2", {"code_bytes": 1}),
    ("pq", "dot", {"lists": 81, "partition": "multi_index"}),
]


class Case:
    def __init__(self, embeddings, name, metric, options):
        lengths = np.random.default_rng(0).uniform(1, 3, (4700, 1)).astype(np.float32)
        vectors = (embeddings.rows[:4700, :DIMENSION] + 0.01) * lengths
        self.metric, self.training, self.rows = metric, vectors[:4000], vectors[4100:]
        self.queries = vectors[4000:4100]
        sized = {"bits", "code_bytes"} & options.keys()
        self.options = {"quantizer": name} | ({} if sized else {"code_bytes": 4}) | options
        self.trained = quantize.train(self.training, metric, **self.options)
        self.model = self.trained.model
        self.encoded = self.model.encode(self.rows)
        self.decoded = self.model.decode(*self.encoded[:2])

    def compared(self, vectors):
        norms = np.linalg.norm(vectors, axis=1, keepdims=True)
        return vectors / norms if self.metric == "cosine" else vectors

    def scan(self, model, finely):
        """[query][row]: the native scan's estimates, of each row's first entry."""
        model = replace(model, spill=False)
        entries, _ = model.entries(self.rows)
        selected = selection(coded_part(model, *entries), np.ones(len(self.rows), bool))
        probe = _native.Probe(
            model.native, [0], Effort(0, 0 if finely else math.inf, rerank=0).native()
        )
        found = search(self.metric, self.queries, len(self.rows), selected, [probe])
        return np.array([distances[np.argsort(places)] for places, distances in found])


@pytest.fixture(scope="module", params=CASES, ids=lambda case: f"{case[0]}-{case[1]}-{case[2]}")
def case(request, embeddings):
    return Case(embeddings, *request.param)


def test_it_follows_its_options_and_its_budget(case):
    chosen = case.trained.options.model_dump() | {"code_bytes": case.model.code_bytes}
    assert chosen.pop("code_bytes") <= case.options.get("code_bytes", DIMENSION)
    assert all(chosen[key] == case.options[key] for key in chosen.keys() & case.options.keys())
    assert case.encoded.records.shape == (600, 4 + case.model.code_bytes)


def test_the_rotation_is_orthogonal(case):
    for each in case.model.quantizer.codebook_sets():
        matrix = case.model.quantizer.rotation if each.rotation is None else each.rotation
        np.testing.assert_allclose(matrix @ matrix.T, np.eye(len(matrix)), atol=1e-5)


def test_the_training_loss_never_rises(case):
    losses = np.array(case.trained.losses)
    assert (np.diff(losses) <= 1e-5 * losses[:-1]).all()


def test_the_reported_distortion_is_that_of_unseen_rows(case):
    rows = case.compared(case.rows)
    errors = ((case.decoded - rows) ** 2).sum(1)
    assert errors.mean() == pytest.approx(case.trained.distortion, rel=0.15)
    assert errors.mean() < 0.7 * rows.var(0).sum()
    scale = case.model.space.scale
    np.testing.assert_allclose(case.encoded.errors * scale**2, errors, rtol=1e-3, atol=1e-6)


def test_tables_summed_over_a_code_give_the_distance_to_the_decoded_vector(case):
    model, query = case.model, case.compared(case.queries)[0]
    lists, codes = case.encoded.lists[:50], model.codes(case.encoded.records[:50])
    centres = model.space.leave(model.rotated_partition.centres(lists) @ model.quantizer.axes)
    for number, code, centre, decoded in zip(lists, codes, centres, case.decoded, strict=False):
        summed = model.tables(query, number)[np.arange(len(code)), code].sum()
        square = query @ query + decoded @ decoded - 2 * (query @ centre + summed)
        assert square == pytest.approx(((query - decoded) ** 2).sum(), abs=1e-5)


@pytest.mark.parametrize("finely", [False, True])
def test_the_scan_gives_the_distance_to_the_decoded_vector(case, simd, finely):
    classical = replace(case.model, estimator=CLASSICAL)
    expected = exact_distances(case.decoded, case.compared(case.queries), "dot")
    if case.metric != "dot":
        expected = exact_distances(case.decoded, case.compared(case.queries), "l2")
    if case.metric == "cosine":
        expected = np.minimum(expected**2 / 2, 2)
    # Rounding to bytes costs up to this share of the distances' spread. A wrong entry costs it all.
    errors = abs(case.scan(classical, finely) - expected)
    assert errors.max() < (0.1 if finely else 0.2) * expected.std()


def test_the_bias_of_distances_is_small_beside_their_noise(case):
    estimates = case.scan(case.model, finely=True)
    errors = estimates - exact_distances(case.rows, case.queries, case.metric)
    assert abs(errors.mean()) < 0.5 * errors.std()


def test_it_is_saved_and_loaded_whole(case):
    quantize.save(case.model, file := io.BytesIO())
    file.seek(0)
    loaded = quantize.load(file)
    assert type(loaded.quantizer) is METHODS[case.options["quantizer"]]
    np.testing.assert_equal(model_arrays(loaded), model_arrays(case.model))
    np.testing.assert_equal(loaded.encode(case.rows), case.encoded)
    np.testing.assert_equal(case.scan(loaded, False), case.scan(case.model, False))


@pytest.mark.parametrize("name", METHODS)
def test_the_seed_decides_the_model(embeddings, name):
    rows, options = embeddings.rows[:600, :8], {"quantizer": name, "code_bytes": 2, "lists": 2}
    first, again, other = (quantize.train(rows, seed=s, **options).model for s in (7, 7, 8))
    np.testing.assert_equal(model_arrays(first), model_arrays(again))
    assert not np.array_equal(first.quantizer.codebooks, other.quantizer.codebooks)


@pytest.mark.parametrize("name", METHODS)
@pytest.mark.parametrize("kind", ["one vector", "five vectors", "constant columns", "one column"])
def test_awkward_data_gives_a_working_model(embeddings, name, kind):
    rows = {
        "one vector": np.tile(embeddings.rows[:1, :7], (300, 1)),
        "five vectors": np.tile(embeddings.rows[:5, :7], (60, 1)),
        "constant columns": np.pad(embeddings.rows[:300, :2], ((0, 0), (0, 5))),
        "one column": embeddings.rows[:300, :1],
    }[kind]
    trained = quantize.train(rows, "dot", quantizer=name)
    assert distortion(trained.model, rows) <= 0.7 * rows.var(0).sum() + 1e-9
    assert "null" not in trained.report.model_dump_json(exclude={"gaussian": {"this_split"}})


def test_lopq_is_tested_with_both_kinds_of_list(embeddings):
    quantizer = Case(embeddings, *next(c for c in CASES if c[:2] == ("lopq", "l2"))).model.quantizer
    assert isinstance(quantizer, Local)
    assert 0 < np.count_nonzero(quantizer.book_of_list) < 60
