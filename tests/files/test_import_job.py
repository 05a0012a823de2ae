"""The job in the test's own process, so that other things can be made to happen while it runs."""

import json

import numpy as np
import pytest

from nearkin.formats import FileOptions, rows
from nearkin.indexes import reading
from tests.files.helpers import npy
from tests.store.conftest import local, no_grace, open_local, vectors  # noqa: F401
from tests.support.damage import writable
from tests.support.stepped import NAME, every_row

# ruff: noqa: F811

SQLITE_ONLY = pytest.mark.parametrize("new_database", ["sqlite"], indirect=True)


def queue(local, content, kind="npy"):
    return local.job(local.jobs.import_file(local.store.record(NAME), FileOptions(kind), [content]))


def run(local, content, kind="npy", meanwhile=lambda: None):
    """`meanwhile` is called once the first segment has been written."""
    calls = [meanwhile]

    def after_write(key):
        if calls and key.endswith(".vectors"):
            calls.pop()()

    return local.attempt(local.claim(queue(local, content, kind)), after_write)


def table(ids, vectors):
    pairs = zip(map(str, ids), vectors.tolist(), strict=True)
    return "\n".join(json.dumps({"id": i, "vector": vector}) for i, vector in pairs).encode()


def stored(local):
    found = every_row(local.snapshot())
    assert local.store.record(NAME).live_rows == len(found)
    return {
        r.id().decode(): v.tolist() for r, v in zip(found, reading.vectors_of(found), strict=True)
    }


def check_settles(local, expected):
    assert stored(local) == expected
    local.restart()
    assert stored(local) == expected
    local.settle()
    local.sweep()
    assert stored(local) == expected
    assert local.files() == local.catalogued_files()


@SQLITE_ONLY
def test_the_last_of_an_id_wins_across_segments_and_replaces_stored_rows(open_local, vectors):
    local = open_local(max_segment_bytes=2**20)
    local.create()
    local.upsert(range(8000, 9000), vectors[:1000])
    local.run("train")
    local.upsert(["tail", 1], vectors[:2])
    expected = stored(local)
    ids = np.random.default_rng(0).integers(0, 8500, len(vectors))
    replaced = len(expected.keys() & set(map(str, ids)))
    expected |= dict(zip(map(str, ids), vectors.tolist(), strict=True))

    result = run(local, table(ids, vectors), "jsonl").result
    assert (result["rows"], result["repeated"]) == (len(set(ids)), len(ids) - len(set(ids)))
    assert result["replaced"] == replaced
    assert sum(bool(segment.id) for segment in local.snapshot().segments) == 3
    assert local.store.record(NAME).unindexed == 1
    check_settles(local, expected)


def test_rows_without_ids_are_numbered_from_above_the_largest(local, vectors):
    local.create()
    assert run(local, npy(vectors[:2])).result["first_id"] == "0"
    local.upsert(["9", "10", "99x", "1e9", 500], vectors[:5])
    local.delete([500])
    assert run(local, npy(vectors[:1])).result["first_id"] == "11"
    local.upsert([2**70], vectors[:1])
    run(local, npy(vectors[:1]))
    assert set(local.ids()) == {"99x", "1e9", *map(str, [0, 1, 9, 10, 11, 2**70, 2**70 + 1])}


def test_a_number_taken_meanwhile_is_not_replaced(local, vectors):
    local.create()
    job = run(local, npy(vectors[:3]), meanwhile=lambda: local.upsert([1], vectors[9:10]))
    assert job.state == "queued"
    local.sweep()
    assert local.attempt(local.claim(job)).result["first_id"] == "2"
    check_settles(local, dict(zip("1234", vectors[[9, 0, 1, 2]].tolist(), strict=True)))


def test_an_import_is_one_write_at_its_end(local, vectors):
    local.create()
    local.upsert("ab", vectors[:2])

    def meanwhile():
        assert local.ids() == ["a", "b"]
        local.delete("a")
        local.upsert("cz", vectors[2:4])
        local.run("flush")

    assert run(local, table("abc", vectors[10:13]), "jsonl", meanwhile).result["replaced"] == 2
    check_settles(local, dict(zip("abcz", vectors[[10, 11, 12, 3]].tolist(), strict=True)))


@pytest.mark.parametrize("kind", ["flush", "compact", "train"])
@SQLITE_ONLY
def test_rows_replaced_while_another_job_rewrites_them_stay_replaced(local, vectors, kind):
    local.create()
    local.upsert(range(400), vectors[:400])
    if kind != "flush":
        local.run("flush")
        local.delete([399])
    imports = [lambda: run(local, table([0, "new"], vectors[500:502]), "jsonl")]
    expected = stored(local) | {"0": vectors[500].tolist(), "new": vectors[501].tolist()}
    local.run(kind, lambda key: key.endswith(".rows") and imports and imports.pop()())
    check_settles(local, expected)


@pytest.mark.parametrize("keep_vectors", ["float32", "none"])
@SQLITE_ONLY
def test_rows_go_to_a_model_that_was_trained_meanwhile(local, vectors, keep_vectors):
    local.create(keep_vectors=keep_vectors)
    run(local, npy(vectors[:400]))
    assert run(local, npy(vectors[400:500]), meanwhile=lambda: local.run("train")).result
    snapshot = local.snapshot()
    assert (snapshot.count, snapshot.index.unindexed) == (500, 0)
    assert {s.dense.vectors is None for s in snapshot.segments} == {keep_vectors == "none"}
    np.testing.assert_allclose(stored(local)["450"], vectors[450], atol=0.3)
    check_settles(local, stored(local))


@pytest.mark.parametrize("ending", ["bad row", "cancel", "cancel while queued", "damage", "delete"])
def test_an_import_that_does_not_succeed_leaves_nothing(open_local, vectors, monkeypatch, ending):
    monkeypatch.setattr(rows, "_BATCH_VALUES", 80)
    local = open_local(max_segment_bytes=1)
    local.create()
    values = vectors[:30].copy()
    values[29, 2] = np.nan if ending == "bad row" else 1
    job = queue(local, npy(values))
    local.sweep()
    upload = local.folder / job.options["upload"]
    assert upload.read_bytes() == npy(values)
    if ending == "cancel while queued":
        local.cancel(job)
    elif ending == "cancel":
        local.attempt(local.claim(job), lambda key: local.cancel(job))
    elif ending == "delete":
        local.indexes.delete(NAME)
        local.create()
    elif ending == "damage":
        writable(upload).write_bytes(npy(-values))
        assert "damaged on disk" in local.attempt(local.claim(job)).error
    else:
        assert "row 29 of the .npy file[2] is nan" in local.attempt(local.claim(job)).error
        assert len(local.files()) > 1
    check_settles(local, {})
    assert local.files() == set()
