import faiss
import numpy as np
import pytest

from nearkin import quantize
from nearkin.errors import Invalid
from nearkin.quantize.kmeans import move_centres
from tests.support.embeddings import exact_distances, exact_neighbours
from tests.support.patches import distortion, fit


@pytest.fixture(scope="module")
def rows(embeddings):
    return embeddings.rows[:6000, :32].copy()


@pytest.fixture(scope="module")
def queries(embeddings):
    return embeddings.queries[:200, :32].copy()


@pytest.fixture(scope="module")
def plain(rows):
    return fit(rows, quantizer="pq", bits=6).model


def test_faiss_agrees_given_the_same_codebooks(rows, queries):
    model = fit(rows, quantizer="pq").model
    centre = model.space.leave(model.partition.centroids)
    books = np.stack(np.hsplit(model.quantizer.codebooks * model.space.scale + centre, 8))
    peer = faiss.IndexPQ(32, 8, 8)
    faiss.copy_array_to_vector(books.ravel(), peer.pq.centroids)
    peer.is_trained = True
    peer.add(rows)

    encoded = model.encode(rows)
    assert (model.codes(encoded.records) == peer.sa_encode(rows)).mean() > 0.9999  # but for ties
    distances = quantize.Distances(model, rows)
    ours = np.sort(distances.asymmetric(queries, encoded, corrected=False))[:, :10]
    np.testing.assert_allclose(ours, peer.search(queries, 10)[0], atol=1e-5)
    peer.pq.compute_sdc_table()
    peer.search_type = faiss.IndexPQ.ST_SDC
    ours = np.sort(distances.symmetric(model.encode(queries), encoded, corrected=False))[:, :10]
    np.testing.assert_allclose(ours, peer.search(queries, 10)[0], atol=1e-5)


def test_adc_falls_short_by_exactly_the_training_distortion(rows, queries):
    """For every query, under the assignment whose means the codebooks are."""
    model = fit(rows, quantizer="pq", bits=4).model
    encoded, quantizer = model.encode(rows), model.quantizer
    residuals = model.space.enter(rows) - model.partition.centroids
    codes, rng = model.codes(encoded.records), np.random.default_rng(0)
    quantizer.codebooks[:] = move_centres(
        residuals, codes, quantizer.codebooks, quantizer.bounds, rng
    )
    lost = ((model.decode(*encoded[:2]) - rows) ** 2).sum(1).mean()
    estimates = quantize.Distances(model, rows).asymmetric(queries, encoded, corrected=False)
    shortfalls = (exact_distances(rows, queries, "l2") ** 2 - estimates).mean(1)
    np.testing.assert_allclose(shortfalls, lost, rtol=1e-4)


def test_renumbering_keeps_the_vectors_and_makes_hamming_a_first_cut(plain, rows, queries):
    renumbered, truth = quantize.renumber(plain), exact_neighbours(rows, queries, "l2")
    assert distortion(renumbered, queries) == pytest.approx(distortion(plain, queries), rel=1e-6)

    def kept_by_a_tenth(model):
        distances = quantize.hamming(model.encode(queries), model.encode(rows))
        ranks = distances.argsort(1, kind="stable").argsort(1)
        return (np.take_along_axis(ranks, truth, 1) < len(rows) / 10).mean()

    assert kept_by_a_tenth(renumbered) > 2 * kept_by_a_tenth(plain)


def test_unequal_bits_beat_equal_ones_where_variance_is_unequal(embeddings):
    axes = np.linalg.eigh(np.cov(embeddings.rows.T))[1][:, ::-12].astype("f4")
    rows, unseen = embeddings.rows @ axes, embeddings.queries @ axes
    unequal = quantize.UnequalBits.train(rows, subquantizers=8, code_bytes=4)
    codes = unequal.encode(unseen)
    assert codes.shape == (1000, 4)
    assert unequal.bits[0] > 4 > unequal.bits[-1]
    lost = ((unequal.decode(codes) - unseen) ** 2).sum(1).mean()
    assert lost < 0.8 * distortion(fit(rows, quantizer="pq", bits=4).model, unseen)


def decode_half_a_code(rows, _):
    unequal = quantize.UnequalBits.train(rows, subquantizers=4, code_bytes=2)
    return unequal.decode(unequal.encode(rows)[:, :1])


def hamming_across_models(rows, model):
    shorter = quantize.train(rows[:300], quantizer="pq", code_bytes=2).model
    return quantize.hamming(shorter.encode(rows[:5]), model.encode(rows[:5]))


@pytest.mark.parametrize(
    ("call", "named"),
    [
        (lambda rows, model: quantize.train(rows[0]), "shape"),
        (lambda rows, model: quantize.train(rows[:50]), "256"),
        (lambda rows, model: quantize.train(rows, "euclidean"), "metric"),
        (lambda rows, model: quantize.train(rows, nlist=4), "nlist"),
        (lambda rows, model: quantize.train(rows.astype(float) * 1e300), r"vectors\[0\]"),
        (lambda rows, model: model.encode(rows[:, :5]), "32 values"),
        (lambda rows, model: model.encode(rows * np.nan), r"vectors\[0\]\[0\]"),
        (lambda rows, model: quantize.load(__file__), "not a whole Nearkin model"),
        (lambda rows, model: quantize.UnequalBits.train(rows, 2, 8), "cannot fill"),
        (decode_half_a_code, "2 bytes"),
        (hamming_across_models, "same model"),
        (lambda rows, model: quantize.Distances(model, rows[:0]), "empty"),
        (lambda rows, model: quantize.renumber(fit(rows, quantizer="scalar").model), "scalar"),
    ],
)
def test_bad_input_is_refused_with_its_cause(rows, plain, call, named):
    with pytest.raises(Invalid, match=named):
        call(rows, plain)


def test_a_model_is_saved_under_the_name_given(plain, rows, tmp_path):
    quantize.save(plain, tmp_path / "model.bin")
    np.testing.assert_equal(quantize.load(tmp_path / "model.bin").encode(rows), plain.encode(rows))


def test_another_models_records_are_refused(plain):
    with pytest.raises(Invalid, match="12 bytes"):
        plain.decode(np.zeros(1, np.uint32), np.zeros((1, 20), np.uint8))
