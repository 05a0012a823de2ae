"""A write that is cut into several log entries is still one write."""

import pytest

from nearkin.documents import decode_metadata
from nearkin.indexes import reading
from nearkin.indexes.writing import changes
from tests.support.stepped import every_row


def read_all(local):
    rows = every_row(local.snapshot())
    pairs = zip(rows, reading.vectors_of(rows), strict=True)
    return {int(r.id()): (v.tolist(), decode_metadata(r.metadata())) for r, v in pairs}


@pytest.mark.parametrize("keep_vectors", ["float32", "none"])
def test_each_row_keeps_its_own_vector_and_metadata(local, vectors, monkeypatch, keep_vectors):
    monkeypatch.setattr(changes, "_MOST_ENTRY_BYTES", 2000)
    local.create(keep_vectors=keep_vectors)
    version = local.snapshot().index.version
    local.upsert([*range(400), 0], vectors[:401], [{"n": n} for n in range(401)])
    assert local.snapshot().index.version > version + 1
    sent = {n % 400: (vectors[n].tolist(), {"n": n}) for n in range(401)}
    assert read_all(local) == sent

    local.run("train")
    before, version = read_all(local), local.snapshot().index.version
    patches = [{"m": n} for n in range(400)]
    local.update(range(400), patches)
    assert local.snapshot().index.version > version + 1
    local.restart()
    assert read_all(local) == {n: (v, fields | {"m": n}) for n, (v, fields) in before.items()}
