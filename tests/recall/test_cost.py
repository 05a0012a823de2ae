"""A search that turns out to be costly keeps the next ones off the event loop."""

from contextlib import closing

import numpy as np

from nearkin.engine import Query, search
from nearkin.engine.requests import SingleOptions
from nearkin.engine.stages import rounds
from nearkin.engine.store_requests import NewIndex
from tests.support.stepped import NAME, SteppedEngine


def test_searches_are_not_cheap_while_unusual_queries_last(tmp_path, embeddings, monkeypatch):
    rows = embeddings.rows[:4000, :128]
    monkeypatch.setattr(search, "CHEAP_SECONDS", 0)
    for module in search, rounds:
        monkeypatch.setattr(module, "CHEAP_BYTES", rows.nbytes // 4)
    weakest = np.linalg.eigh(np.cov(rows.T)).eigenvectors[:, 0]
    with closing(SteppedEngine(tmp_path / "data", None)) as engine:
        engine.indexes.create(NewIndex(name=NAME, dimension=128, metric="dot", auto_train=False))
        engine.upsert(list(range(len(rows))), rows)
        engine.run("train", quantizer="opq", subquantizers=16, bits=8, lists=40)

        def is_cheap_after(vector):
            query = Query.single(SingleOptions(), vector[None].astype(np.float32))
            engine.index(NAME).prepare(query).run_single()
            return engine.index(NAME).prepare(query).is_cheap()

        assert list(map(is_cheap_after, (rows[0], weakest, rows[0]))) == [True, False, True]
