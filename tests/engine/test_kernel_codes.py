from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nearkin import _native
from nearkin.errors import Damaged
from tests.engine.parts import generators, region


@given(
    rng=generators,
    sizes=st.lists(st.sampled_from([0, 1, 5, 63, 64, 65, 130]), min_size=1, max_size=6),
    code_bytes=st.integers(1, 40),
)
def test_records_are_packed_in_blocks_and_come_back(rng, sizes, code_bytes):
    starts = np.cumsum([0, *sizes]).tolist()
    records = rng.integers(256, size=(starts[-1], 4 + code_bytes)).astype(np.uint8)
    blocks = [records[at : min(at + 64, b)] for a, b in pairwise(starts) for at in range(a, b, 64)]
    expected = b"".join(block[:, :4].tobytes() + block[:, 4:].T.tobytes() for block in blocks)
    packed = _native.Codes.pack(records, starts)
    assert packed[: records.size].tobytes() == expected

    order = rng.permutation(len(records)).astype(np.uint32)
    codes = _native.Codes(region(packed), starts, 4 + code_bytes)
    np.testing.assert_array_equal(codes.records(order), records[order])
    with pytest.raises(IndexError):
        codes.records(np.array([len(records)], np.uint32))


@pytest.mark.parametrize("starts", [[0, 11], [0, 9], [1, 10], [0, 12, 10], [0]])
def test_lists_that_do_not_fit_the_codes_are_damage(starts):
    packed = _native.Codes.pack(np.zeros((10, 6), np.uint8), [0, 10])
    with pytest.raises(Damaged):
        _native.Codes(region(packed), starts, 6)
