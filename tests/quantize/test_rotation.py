import numpy as np
import pytest

from nearkin.quantize.rotation import Spectrum, allocate_axes, procrustes, random_rotation


@pytest.mark.parametrize("scale", [1e-9, 0.001, 1, 1e9])
def test_large_and_small_eigenvalues_are_paired(scale):
    variances = np.array([100, 50, 2, 1])
    dealt = variances[allocate_axes(variances * scale, [0, 2, 4], 8)]
    assert {frozenset(dealt[:2]), frozenset(dealt[2:])} == {frozenset({100, 1}), frozenset({50, 2})}


def test_allocation_balances_real_eigenvalues_at_any_scale(embeddings):
    rows = embeddings.rows[:3000]
    variances, bounds = Spectrum.of(rows - rows.mean(0)).variances[:128], list(range(0, 129, 8))
    order = allocate_axes(variances, bounds, 8)
    assert sorted(order) == list(range(128))
    means = np.exp(np.log(variances[order]).reshape(16, 8).mean(1))
    assert means.max() / means.min() < 1.02
    for scale in (1e-6, 1e6):
        assert allocate_axes(variances * scale, bounds, 8).tolist() == order.tolist()


def test_allocation_survives_zero_eigenvalues(embeddings):
    rows = np.pad(embeddings.rows[:500, :4], ((0, 0), (0, 4)))
    order = allocate_axes(Spectrum.of(rows - rows.mean(0)).variances, [0, 4, 8], 8)
    assert (order[:4] < 4).sum() == (order[4:] < 4).sum() == 2


def test_procrustes_recovers_a_rotation(embeddings):
    rows, rotation = embeddings.rows[:500, :20], random_rotation(20, np.random.default_rng(0))
    np.testing.assert_allclose(procrustes(rows, rows @ rotation), rotation, atol=1e-4)
