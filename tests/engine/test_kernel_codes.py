from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nearkin import _native
from nearkin.errors import Damaged
from tests.engine.parts import codes_of, generators, region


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
    codes = _native.Codes(region(packed), starts, 4 + code_bytes, 1, None, None)
    lists = np.repeat(np.arange(len(sizes)), sizes)
    np.testing.assert_equal(codes.records(order), (lists[order, None], records[order, None]))
    with pytest.raises(IndexError):
        codes.records(np.array([len(records)], np.uint32))


@pytest.mark.parametrize("starts", [[0, 11], [0, 9], [1, 10], [0, 12, 10], [0]])
def test_lists_that_do_not_fit_the_codes_are_damage(starts):
    packed = _native.Codes.pack(np.zeros((10, 6), np.uint8), [0, 10])
    with pytest.raises(Damaged):
        _native.Codes(region(packed), starts, 6, 1, None, None)


@given(rng=generators, count=st.integers(1, 300), each=st.sampled_from([1, 2]))
def test_entries_are_found_by_their_rows(rng, count, each):
    lists = rng.integers(5, size=(count, each))
    records = rng.integers(256, size=(count, each, 6), dtype=np.uint8)
    found = codes_of(lists, records, 5).records(np.arange(count, dtype=np.uint32))
    np.testing.assert_equal(found, (lists, records))


@pytest.mark.parametrize("is_inverse_stored", [False, True])
def test_an_entry_or_row_past_the_end_is_damage(is_inverse_stored):
    packed, wrong = _native.Codes.pack(np.zeros((2, 6), np.uint8), [0, 2]), np.uint32([2, 0])
    inverse = region(wrong) if is_inverse_stored else None
    codes = _native.Codes(region(packed), [0, 2], 6, 1, region(wrong), inverse)
    with pytest.raises(Damaged):
        codes.records(np.uint32([0]))
