import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from nearkin._native import PAGE_BYTES
from nearkin.errors import Damaged
from nearkin.storage import container
from nearkin.storage.container import FORMAT_VERSION, Stream, parse, serialize

any_array = arrays(
    st.sampled_from([np.uint8, np.uint32, np.int64, np.float16, np.float32]),
    array_shapes(max_dims=2, min_side=0, max_side=9),
)
SMALL = {"first": np.arange(16, dtype=np.uint32), "second": np.ones((4, 2))}


def written(contents):
    return np.frombuffer(b"".join(serialize(contents)), np.uint8).copy()


def read(data):
    return {name: section.whole() for name, section in parse(data, "the file").items()}


@given(st.dictionaries(st.text(max_size=5), any_array, max_size=4))
def test_arrays_come_back(contents):
    found = read(written(contents))
    assert list(found) == list(contents)
    for name, array in contents.items():
        np.testing.assert_array_equal(found[name], array, strict=True)


@pytest.mark.parametrize("chunks", [1, 7, 300])
def test_a_stream_is_written_as_the_whole_array_would_be(chunks, monkeypatch):
    array = np.arange(210_000, dtype=np.uint32).reshape(-1, 7)
    whole = written({"a": array})
    monkeypatch.setattr(container, "_WRITE_BYTES", 2 * PAGE_BYTES)
    stream = Stream(array.dtype, array.shape, np.array_split(array, chunks))
    assert np.array_equal(written({"a": stream}), whole)
    assert np.array_equal(read(whole)["a"], array)


def test_a_stream_that_ends_early_is_refused():
    with pytest.raises(ValueError, match="declared shape"):
        written({"a": Stream(np.dtype("u1"), (5,), [np.zeros(4, np.uint8)])})


def test_no_flipped_bit_goes_unnoticed_but_in_padding():
    data, unnoticed = written(SMALL), set()
    for place in range(len(data)):
        for bit in range(8):
            flipped = data.copy()
            flipped[place] ^= 1 << bit
            try:
                found = read(flipped)
            except Damaged:
                continue
            np.testing.assert_equal(found, SMALL)
            unnoticed.add(place)
    assert unnoticed == {*range(72, 128), *range(200, 256)}


def test_every_truncation_is_damage():
    data = written(SMALL)
    for cut in range(1, len(data) + 1):
        for rest in (data[:-cut], data[cut:]):
            with pytest.raises(Damaged, match="the file is damaged"):
                read(rest)


@pytest.mark.parametrize("page", [0, 15])
def test_a_page_is_verified_when_it_is_first_read(page):
    data = written({"a": np.zeros((3, 16 * PAGE_BYTES), np.uint8)})
    data[(16 + page) * PAGE_BYTES + 5] = 1
    section = parse(data, "the file")["a"]
    assert not section.take(np.array([0, 2], np.uint32)).any()
    for _ in range(2):
        with pytest.raises(Damaged, match="checksum"):
            section.take(np.array([1], np.uint32))


def test_a_newer_format_asks_for_an_upgrade():
    data = written(SMALL)
    struct.pack_into("<I", data, len(data) - 8, FORMAT_VERSION + 1)
    with pytest.raises(Damaged, match="upgrade Nearkin"):
        read(data)
