"""Metadata is streamed through a merge, and comes out as if it had been held."""

import tracemalloc
from unittest import mock

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from nearkin.storage import merged_texts
from nearkin.storage.container import serialize
from nearkin.storage.merged_texts import MergedTexts, in_chunks
from nearkin.storage.texts import Texts
from tests.support.stepped import NAME

strings = st.sampled_from([(0, 0), (3, 3), (0, 9)]).flatmap(
    lambda sizes: st.lists(st.binary(min_size=sizes[0], max_size=sizes[1]), min_size=1, max_size=9)
)


@given(st.lists(strings, min_size=1, max_size=3), st.integers(0, 99), st.sampled_from([4, 2100]))
def test_it_is_written_and_read_as_the_whole_column_would_be(columns, seed, chunk_bytes):
    rng = np.random.default_rng(seed)
    chosen = [rng.permutation(len(column))[: rng.integers(1, 9)] for column in columns]
    joined = [column[at] for column, some in zip(columns, chosen, strict=True) for at in some]
    order = rng.permutation(len(joined)).astype(np.uint32)
    expected = [joined[at] for at in order]
    sources = [(Texts.of(c), at.astype(np.uint32)) for c, at in zip(columns, chosen, strict=True)]
    merged, whole = MergedTexts(sources, order), Texts.of(expected)
    with mock.patch.object(merged_texts, "_CHUNK_BYTES", chunk_bytes):
        assert b"".join(serialize(merged.contents("a"))) == b"".join(serialize(whole.contents("a")))
        read = [text for chunk in in_chunks(merged, order) for text in chunk]
    assert read == [expected[at] for at in order]


def fill_with_text(local, vectors):
    """60 MB of it, in three segments."""
    local.create()
    for first in range(0, 3000, 1000):
        rows = range(first, first + 1000)
        local.upsert(rows, vectors[:1000], [{"text": f"{row:4} " * 4000} for row in rows])
        local.run("flush")
    local.delete([5])


def test_a_compaction_holds_a_small_part_of_the_text(local, vectors):
    fill_with_text(local, vectors)
    tracemalloc.start()
    local.run("compact")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    [segment] = local.snapshot().segments
    assert peak < 40e6
    assert segment.data.metadata.get(np.array([5], np.uint32))[0].count(b"   6 ") == 4000


def test_segments_are_kept_smaller_where_memory_is_short(local, vectors):
    fill_with_text(local, vectors)
    local.settings = local.settings.model_copy(update={"max_memory_bytes": 2**29})
    local.run("compact")
    assert local.indexes.describe(NAME).segments == 2
