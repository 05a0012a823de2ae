"""The effort that a target gets from a calibration's curves."""

import math

import pytest

from nearkin.search.effort import Calibration, Curve, CurvePoint, Difficulty


def calibration(*tolerances):
    """For k = 1, 10 and 100, curves that reach a recall of 0.95 at these tolerances."""

    def curve(tolerance):
        floors = {4 * tolerance: 0.9, tolerance: 0.95, tolerance / 64: 0.999}
        points = [CurvePoint(at, floor, floor, 0.001 / at, 20) for at, floor in floors.items()]
        return Curve(Difficulty(0.5, 2), Difficulty(0.2, 1), points)

    return Calibration(10**7, 2500, dict(zip((1, 10, 100), map(curve, tolerances), strict=True)))


@pytest.mark.parametrize(
    ("measured", "given"),
    [
        pytest.param((0.094, 0.039, 0.022), (0.094, 0.039, 0.022), id="sift"),
        pytest.param((0.466, 0.077, 0.008), (0.008, 0.008, 0.0074805), id="sift's noisy copies"),
        pytest.param((0.9, 0.6, 0.014), (0.014, 0.014, 0.007), id="rows along a path"),
    ],
)
def test_rows_in_families_get_the_tolerance_of_a_search_that_leaves_the_family(measured, given):
    efforts = (calibration(*measured).effort(k, 0.95)[0] for k in (1, 10, 100))
    assert [effort.scan_tolerance for effort in efforts] == pytest.approx(given, rel=1e-4)


@pytest.mark.parametrize(
    ("worst", "least_caution"),
    [
        pytest.param((0.95, 0.97, 0.999), 0, id="no shortfall"),
        pytest.param((0.90, 0.94, 0.98), 2.5 * math.log(4) / 4, id="slight"),
        pytest.param((0.85, 0.90, 0.95), 1 + math.log(4), id="deep"),
    ],
)
def test_ordinary_queries_get_the_caution_that_the_worst_third_needs(worst, least_caution):
    floors = {0.16: 0.9, 0.04: 0.95, 0.01: 0.999}
    points = [
        CurvePoint(at, floor, floor, 0.01, 20, third)
        for (at, floor), third in zip(floors.items(), worst, strict=True)
    ]
    curves = dict.fromkeys((1, 10, 100), Curve(Difficulty(0.5, 2), Difficulty(0.2, 1), points))
    effort, _ = Calibration(10**6, 2500, curves).effort(10, 0.95)
    assert (effort.scan_tolerance, effort.least_caution) == pytest.approx((0.04, least_caution))
