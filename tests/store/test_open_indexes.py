"""A process keeps only some indexes open, however many it serves."""

import time
from pathlib import Path

import pytest

from nearkin.indexes import open_indexes, store


def open_names(local):
    return {snapshot.index.name for snapshot in local.store.refresh()}


def mapped(local):
    return Path("/proc/self/maps").read_text().count(str(local.folder))


def fill(local, vectors, count):
    for name in map(str, range(count)):
        local.create(name)
        local.upsert([name], vectors[:1], name=name)
        local.snapshot("0")


@pytest.mark.parametrize("bound", [{"max_open_indexes": 4}, {"max_memory_bytes": 350_000}])
def test_the_longest_unused_are_closed_and_open_again(open_local, vectors, bound):
    local = open_local(**bound)
    fill(local, vectors, 12)
    assert {"0", "11"} <= open_names(local) <= {"0", "9", "10", "11"}
    assert [local.ids(str(number)) for number in range(12)] == [[str(n)] for n in range(12)]


def test_an_unread_index_with_a_long_tail_is_followed_seldom(open_local, vectors, monkeypatch):
    reader, writer = open_local(), open_local()
    fill(writer, vectors, 1)
    now = time.monotonic()
    monkeypatch.setattr(time, "monotonic", lambda: now)

    def is_followed(text):
        writer.settle()
        writer.upsert(["a", "b"], vectors[:2], [{"text": text}] * 2, name="0")
        [held] = reader.store.refresh()
        return held.index.version == writer.store.record("0").version

    reader.snapshot("0")
    monkeypatch.setattr(store, "_BUSY_TAIL_BYTES", 50_000)
    long = "x" * 25_000
    assert list(map(is_followed, [long, long, "short", long])) == [True, False, True, False]
    now += store._BUSY_FOLLOW_SECONDS
    assert is_followed(long)


def test_an_idle_index_is_unmapped_even_while_others_write_to_it(open_local, vectors, monkeypatch):
    reader, writer = open_local(), open_local()
    fill(writer, vectors, 2)
    writer.settle()
    writer.store.close_indexes()
    assert (reader.ids("0"), reader.ids("1"), mapped(reader)) == (["0"], ["1"], 4)

    clock = time.monotonic
    for share in (0.6, 1.2):
        later = share * open_indexes.IDLE_SECONDS
        monkeypatch.setattr(time, "monotonic", lambda later=later: clock() + later)
        writer.upsert([str(share)], vectors[:1], name="1")
        reader.snapshot("0")
        reader.store.refresh()
    writer.store.close_indexes()
    assert (open_names(reader), mapped(reader)) == ({"0"}, 2)
    assert reader.ids("1") == ["0.6", "1", "1.2"]
