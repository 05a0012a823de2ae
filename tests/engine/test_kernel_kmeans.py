from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nearkin import _native
from tests.engine.parts import generators

slicings = st.lists(st.integers(1, 19), min_size=1, max_size=5).map(
    lambda widths: np.cumsum([0, *widths]).tolist()
)


@settings(max_examples=60)
@given(
    rng=generators,
    bounds=slicings,
    count=st.integers(1, 140),
    centre_count=st.sampled_from([1, 2, 15, 16, 63, 64, 65, 256, 300]),
)
def test_each_row_gets_the_first_of_its_nearest_centres(simd, rng, bounds, count, centre_count):
    # Small integers make the arithmetic exact, and ties common.
    rows = rng.integers(-9, 10, (count, bounds[-1])).astype(np.float32)
    centres = rng.integers(-9, 10, (centre_count, bounds[-1])).astype(np.float32)
    squares = (rows[:, None] - centres) ** 2
    expected = [squares[:, :, a:b].sum(2).argmin(1) for a, b in pairwise(bounds)]
    np.testing.assert_array_equal(_native.Assigner(centres, bounds).assign(rows).T, expected)


@settings(max_examples=40)
@given(rng=generators, bounds=slicings, count=st.integers(1, 100), centres=st.integers(1, 20))
def test_sums_and_reconstructions(rng, bounds, count, centres):
    rows = rng.standard_normal((count, bounds[-1])).astype(np.float32)
    assigned = rng.integers(centres, size=(count, len(bounds) - 1)).astype(np.uint32)
    cells = np.repeat(assigned, np.diff(bounds), axis=1), np.arange(bounds[-1])
    sums = np.zeros((centres, bounds[-1]))
    np.add.at(sums, cells, rows)
    np.testing.assert_allclose(_native.sum_by_centre(rows, assigned, bounds, centres), sums)
    codebooks = sums.astype(np.float32)
    np.testing.assert_equal(_native.reconstruct(codebooks, assigned, bounds), codebooks[cells])


def test_arrays_that_do_not_fit_are_refused():
    centres = np.zeros((2, 4), np.float32)
    with pytest.raises(ValueError, match="bounds"):
        _native.Assigner(centres, [0, 5])
    with pytest.raises(ValueError, match="width"):
        _native.Assigner(centres, [0, 4]).assign(np.zeros((1, 3), np.float32))
    with pytest.raises(IndexError, match="no such centre"):
        _native.reconstruct(centres, np.array([[2]], np.uint32), [0, 4])
