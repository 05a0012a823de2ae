"""The recall target holds in each namespace, whatever the others hold and are asked."""

from contextlib import closing

import numpy as np
import pytest

from nearkin.engine import Query
from nearkin.engine.requests import QueryOptions
from nearkin.engine.store_requests import IndexChanges, NewIndex
from nearkin.indexes import audit
from tests.support.embeddings import exact_neighbours
from tests.support.stepped import NAME, SteppedEngine

WIDTH = 48


@pytest.fixture(scope="module")
def tenants(embeddings):
    """Each one's rows and queries. "odd" has other dimensions of the model, at another scale."""
    rows, queries = embeddings.rows, embeddings.queries
    return {
        "usual": (rows[:, :WIDTH], queries[:, :WIDTH]),
        "odd": (5 * rows[:4000, -WIDTH:] + 0.2, 5 * queries[:, -WIDTH:] + 0.2),
        "small": (embeddings.words[:500, :WIDTH], embeddings.words[500:, :WIDTH]),
    }


@pytest.fixture(scope="module")
def engine(tmp_path_factory, tenants):
    """The model has seen only the usual rows."""
    folder = tmp_path_factory.mktemp("tenants") / "data"
    with closing(SteppedEngine(folder, None, max_batch_rows=20_000)) as engine:
        engine.indexes.create(NewIndex(name=NAME, dimension=WIDTH, metric="l2"))
        for name, (rows, _) in tenants.items():
            engine.upsert(range(len(rows)), rows, namespace=name)
            engine.settle()
            engine.indexes.configure(NAME, IndexChanges(auto_train=False))
        engine.run("compact")
        yield engine


def search(engine, namespace, queries, **options):
    options = QueryOptions(namespace=namespace, include_metadata=False, explain=True, **options)
    return list(engine.index(NAME).search(Query(options, np.ascontiguousarray(queries))))


def recalls(results, truth):
    pairs = zip(results, truth, strict=True)
    return np.array([np.isin(true, list(map(int, hits.rows.ids))).mean() for hits, true in pairs])


@pytest.mark.parametrize(("k", "target"), [(1, 0.95), (10, 0.9), (10, 0.95), (10, 0.99)])
def test_the_target_holds_in_each_namespace(engine, tenants, k, target):
    plans = {}
    for name, (rows, queries) in tenants.items():
        results = search(engine, name, queries, k=k, target_recall=target)
        assert recalls(results, exact_neighbours(rows, queries, "l2", k)).mean() >= target, name
        plans[name] = results[0].explanation.plan
    assert plans["usual"] == "index" or target == 0.99


def test_a_probe_scans_only_its_own_namespace_where_that_has_an_excerpt(engine, tenants):
    rows, queries = tenants["odd"]
    everything = {"nprobe": engine.snapshot().model.model.lists, "k": len(rows) + 1}
    for rerank in (0, len(rows)):
        [hits] = search(engine, "odd", queries[:1], rerank=rerank, **everything)
        assert sorted(map(int, hits.rows.ids)) == list(range(len(rows)))
        assert hits.explanation.rows_scanned <= 2 * len(rows)
    assert len(engine.snapshot().segments) == 1


def test_a_tenants_queries_change_only_its_own_effort(engine, tenants, monkeypatch):
    def send_and_audit(namespace, queries):
        search(engine, namespace, queries)
        while engine.auditor.is_pending(engine.snapshot().index, np.inf):
            engine.auditor.run_due([engine.snapshot()])

    def effort(namespace):
        results = search(engine, namespace, tenants[namespace][1][:50])
        return sum(hits.explanation.rows_scanned for hits in results)

    monkeypatch.setattr(audit, "_BUSY_DUTY", 1e9)
    monkeypatch.setattr(audit, "_IDLE_DUTY", 1e9)
    rows, queries = tenants["usual"]
    truth = exact_neighbours(rows, queries, "l2")
    found = recalls(search(engine, "usual", queries), truth)
    worst, before = np.argsort(found, kind="stable")[:20], effort("odd")
    assert found[worst].mean() < 0.9

    send_and_audit("usual", np.tile(queries[worst], (50, 1)))
    assert effort("odd") == before
    monkeypatch.setattr(audit, "_STALE_SECONDS", -60)  # so that an audit may lower a caution
    engine.auditor.run_due([])  # as in a process that only the other tenant uses
    send_and_audit("odd", tenants["odd"][1])
    assert recalls(search(engine, "usual", queries[worst]), truth[worst]).mean() >= 0.95
