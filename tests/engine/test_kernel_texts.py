from bisect import bisect_left, bisect_right

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nearkin import _native
from nearkin.errors import Damaged
from tests.engine.parts import region, texts


def strings(shortest, longest):
    """Few letters, for repeats; NUL and the high bit are where C strings compare otherwise."""
    letters = st.sampled_from(b"\x00a\x7f\x80\xff")
    return st.lists(letters, min_size=shortest, max_size=longest).map(bytes)


columns = st.tuples(
    st.lists(strings(0, 3), max_size=40), st.sampled_from([np.uint32, np.uint64])
) | st.tuples(st.integers(0, 2).flatmap(lambda n: st.lists(strings(n, n), max_size=40)), st.none())


@given(columns)
def test_strings_are_read_and_ordered_as_python_does(column):
    plain, native = column[0], texts(*column)
    order = sorted(range(len(plain)), key=plain.__getitem__)
    ordered = [plain[position] for position in order]
    assert native.order().tolist() == order
    assert native.get(native.order()) == ordered
    offsets, data = native.take(native.order())
    assert data.tobytes() == b"".join(ordered)
    assert offsets.tolist() == np.cumsum([0, *map(len, ordered)]).tolist()
    starts = native.run_starts(region(native.order()))
    assert starts.tolist() == sorted({ordered.index(text) for text in ordered})


@given(columns, st.lists(strings(0, 3), min_size=1, max_size=10))
def test_keys_are_ranked_and_found(column, keys):
    plain, native = column[0], texts(*column)
    order, ordered, keys = region(native.order()), sorted(plain), keys + plain
    last = {text: position for position, text in enumerate(plain)}
    assert native.find(texts(keys), order).tolist() == [last.get(key, -1) for key in keys]
    for key in keys:
        assert native.rank(key, False, order) == bisect_left(ordered, key)
        assert native.rank(key, True, order) == bisect_right(ordered, key)
        assert texts(ordered).rank(key, True, None) == bisect_right(ordered, key)


@pytest.mark.parametrize("offsets", [[0, 9], [3, 1], [2**32 - 1, 2**32 - 1]])
def test_an_offset_outside_the_bytes_is_damage(offsets):
    column = _native.Texts(region(np.array(offsets, np.uint32)), region(np.zeros(4, np.uint8)), 1)
    with pytest.raises(Damaged):
        column.get(np.zeros(1, np.uint32))
