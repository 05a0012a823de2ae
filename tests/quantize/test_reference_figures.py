"""One seed of `python -m bench published`. A single field strays further than the mean of three."""

import numpy as np
import pytest

from tests.support import patches


@pytest.fixture(scope="module")
def field():
    return patches.field(np.random.default_rng(0))


@pytest.mark.parametrize(("rotation", "reference"), patches.FIELD_DISTORTION.items())
def test_each_rotation_reaches_its_figure(field, rotation, reference):
    trained = patches.fit(field[0], rotation=rotation)
    allowed = 1.1 if rotation == "random" else 1.05
    assert 0.85 * reference < patches.distortion(trained.model, field[1]) < allowed * reference
    report = trained.report
    assert report.plain_pq_distortion == pytest.approx(patches.FIELD_DISTORTION["identity"], 0.05)
    assert report.gaussian.best_rotation == pytest.approx(0.711, rel=0.05)
    assert report.gaussian.shannon == pytest.approx(0.714, rel=0.05)
    assert report.gaussian.best_rotation <= report.gaussian.this_split < trained.distortion
    assert report.training_distortion < trained.distortion
    assert sum(report.variances_before) == pytest.approx(64.64, rel=0.05)


@pytest.mark.parametrize("total", [32, 64])
@pytest.mark.parametrize("bits", [4, 2, 1])
def test_narrow_codes_reach_their_figures_in_as_many_bytes(field, total, bits):
    model = patches.fit(field[0], quantizer="pq", subquantizers=total // bits, bits=bits).model
    assert model.code_bytes == total // 8
    reference = patches.FIELD_BY_SHAPE[total][bits]
    assert patches.distortion(model, field[1]) == pytest.approx(reference, rel=0.08)


def test_distances_fall_short_until_corrected(field):
    errors = patches.distance_errors(patches.fit(field[0], quantizer="pq").model, *field)
    biases = [errors[name][0] for name in ("SDC", "ADC", "SDC + cell errors", "ADC + cell error")]
    assert biases == sorted(biases)
    assert biases[-1] < 0
    for name, (_, deviation) in patches.FIELD_ERRORS.items():
        assert errors[name][1] == pytest.approx(deviation, rel=0.1)
