from dataclasses import replace

import numpy as np
import pytest

from nearkin import _native, quantize
from nearkin.quantize import rotation
from nearkin.quantize.kmeans import assign, draw_centres, even_bounds, hartigan, lloyd, move_centres
from nearkin.quantize.methods.opq import Alternation, Optimized
from nearkin.search.effort import Effort
from tests.engine.parts import coded_part, search, selection
from tests.support.embeddings import exact_distances, exact_neighbours
from tests.support.patches import distortion


def fit(rows, metric="l2", **options):
    return quantize.train(rows, metric, **{"subquantizers": 6, "bits": 4, "lists": 4} | options)


@pytest.mark.parametrize("kind", Optimized.rotations)
def test_the_rotation_is_orthogonal(embeddings, kind):
    matrix = fit(embeddings.rows[:1500, :31], rotation=kind).model.quantizer.rotation
    np.testing.assert_allclose(matrix.T @ matrix, np.eye(31), atol=1e-5)
    assert np.array_equal(matrix, np.eye(31)) == (kind == "identity")


@pytest.mark.parametrize("widest_group", [1024, 16])
@pytest.mark.parametrize("bits", [2, 8])
def test_the_training_loss_never_rises(embeddings, monkeypatch, bits, widest_group):
    monkeypatch.setattr(rotation, "WIDEST_ROTATION", widest_group)
    monkeypatch.setattr(rotation, "GROUP_WIDTH", widest_group)
    rows, rng = embeddings.rows[:2000, :48].copy(), np.random.default_rng(0)
    start = Optimized(np.eye(48, dtype="f4"), even_bounds(48, 7), draw_centres(rows, 2**bits, rng))
    run = Alternation(rows, start, rng)
    for _ in range(25):
        run.step()
    assert (np.diff(run.losses) <= 1e-6 * run.losses[0]).all()
    assert run.losses[-1] < 0.99 * run.losses[0]


@pytest.mark.parametrize(("dimension", "slices", "bits"), [(32, 8, 4), (64, 8, 8), (384, 48, 4)])
def test_opq_does_not_lose_to_pq_on_unseen_rows(embeddings, dimension, slices, bits):
    rows, unseen = embeddings.rows[:5000, :dimension], embeddings.queries[:, :dimension]
    opq, pq = (fit(rows, quantizer=q, subquantizers=slices, bits=bits) for q in ("opq", "pq"))
    assert distortion(opq.model, unseen) <= distortion(pq.model, unseen)
    assert opq.distortion == pytest.approx(distortion(opq.model, unseen), rel=0.05)
    assert opq.report.plain_pq_distortion == pytest.approx(pq.distortion, rel=1e-3)


def test_hartigans_method_gains_where_lloyds_has_stopped(embeddings):
    rows, rng = embeddings.rows[:3000], np.random.default_rng(0)
    bounds = [0, rows.shape[1]]
    centres = lloyd(rows, draw_centres(rows, 100, rng), bounds, 30, rng)
    stuck = assign(rows, centres, bounds)[:, 0]
    everywhere = np.tile(np.arange(100, dtype=np.uint32), (len(rows), 1))

    def error(owners):
        means = move_centres(rows, owners[:, None], centres, bounds, rng)
        return np.square(rows - means[owners]).sum()

    moved = [hartigan(rows, stuck, everywhere, 100, rounds) for rounds in range(5)]
    errors = list(map(error, moved))
    assert errors == sorted(errors, reverse=True)
    assert errors[-1] < 0.99 * errors[0]
    assert set(moved[-1]) == set(stuck)


def test_additive_codebooks_beat_the_opq_that_they_start_from(embeddings):
    rows, unseen = embeddings.rows[:, :64], embeddings.queries[:, :64]
    additive, opq = (fit(rows, quantizer=q).model for q in ("additive", "opq"))
    assert distortion(additive, unseen) < 0.99 * distortion(opq, unseen)


def test_anisotropic_codes_move_error_off_the_row_and_rank_products_better(embeddings):
    rows, queries = embeddings.rows[:, :192], embeddings.queries[:, :192]
    truth, along, recalls = exact_neighbours(rows, queries, "dot"), {}, {}
    for name in ("anisotropic", "opq"):
        model = fit(rows, "dot", quantizer=name, subquantizers=24, rotation="parametric").model
        decoded = model.decode(*model.encode(rows)[:2])
        along[name] = (np.vecdot(rows - decoded, rows) ** 2).mean()
        found = exact_neighbours(decoded, queries, "dot")
        recalls[name] = (found[:, :, None] == truth[:, None]).any(2).mean()
    assert along["anisotropic"] < 0.8 * along["opq"]
    assert recalls["anisotropic"] > recalls["opq"]


def test_itq_beats_random_signs(embeddings):
    shape = {"quantizer": "binary", "subquantizers": 64, "bits": 1}
    itq, random = (fit(embeddings.rows, rotation=r, **shape).model for r in ("itq", "random"))
    assert distortion(itq, embeddings.queries) < distortion(random, embeddings.queries)


def test_units_and_origin_do_not_change_the_relative_distortion(embeddings):
    rows = embeddings.rows[:3000, :24]
    moved, unseen = 1000 * rows + 5000, embeddings.queries[:, :24]
    relative = distortion(fit(moved).model, 1000 * unseen + 5000) / 1000**2
    assert relative == pytest.approx(distortion(fit(rows).model, unseen), rel=0.05)


def scanned(model, rows, queries):
    """Per query, the positions of the ten least estimates, and those."""
    selected = selection(coded_part(model, *model.entries(rows)[0]), np.ones(len(rows), bool))
    probe = _native.Probe(model.native, [0], Effort(0, 0, rerank=0).native())
    places, distances = zip(
        *search(model.space.metric, queries, 10, selected, [probe]), strict=True
    )
    return np.array(places), np.array(distances)


@pytest.mark.parametrize("name", ["opq", "anisotropic", "lopq"])
def test_zero_rows_do_not_crowd_out_the_hits_under_dot(embeddings, name):
    rows, queries = embeddings.rows[:3000, :32] + 0.01, embeddings.queries[:100, :32]
    model = fit(rows, "dot", quantizer=name, subquantizers=16).model
    model = replace(model, estimator=model.estimator._replace(weight=1))
    found, _ = scanned(model, np.vstack([rows, np.zeros((20, 32), "f4")]), queries)
    assert found.max() < 3000
    offsets = model.encode(np.zeros((1, 32))).records[:, :4].view("f4")
    assert abs(offsets).max() < 0.01


@pytest.mark.parametrize("lengths", ["lognormal", "a few long"])
def test_rows_of_very_unequal_lengths_keep_their_distances(embeddings, lengths):
    rng = np.random.default_rng(0)
    scales = {
        "lognormal": rng.lognormal(0, 1, 6300),
        "a few long": np.where(rng.random(6300) < 0.01, 100, 1),
    }[lengths]
    queries, rows = np.split((embeddings.rows[:6300, :32] * scales[:, None]).astype("f4"), [300])
    found, distances = scanned(quantize.train(rows, "l2").model, rows, queries)
    ratios = distances / np.take_along_axis(exact_distances(rows, queries, "l2"), found, 1)
    assert np.median(ratios) == pytest.approx(1, abs=0.05)
    assert (distances == 0).mean() < 0.02


@pytest.mark.parametrize("metric", ["l2", "cosine", "dot"])
def test_a_handful_of_vectors_keep_their_distances(embeddings, metric):
    rows, queries = embeddings.rows[:10, :16], embeddings.queries[:5, :16]
    model = quantize.train(np.tile(rows[:6], (50, 1)), metric).model
    assert model.estimator.gain == pytest.approx(1, abs=0.1)
    found, distances = scanned(model, np.tile(rows[:6], (2, 1)), queries)
    true = np.take_along_axis(exact_distances(rows[:6], queries, metric), found % 6, 1)
    assert abs(distances - true).mean() < 0.2 * abs(true).mean()
