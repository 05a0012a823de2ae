"""The audit of live searches, which catches what a search cannot tell about itself."""

import sys
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
import pytest

from nearkin.catalogue.indexes import read_index, save_live_calibration
from nearkin.engine import descriptions
from nearkin.indexes import audit
from nearkin.search.filters import parse_filter
from nearkin.storage.segments.namespaces import namespace_digest
from tests.recall.filling import add_at_once
from tests.support.embeddings import exact_neighbours
from tests.support.server import ok
from tests.support.stepped import DIMENSION, NAME, SteppedEngine

WIDTH = 48
NOUNS = {"topic": {"$lt": 29}}
# An audit that runs out of time would measure only some of the queries.
UNHURRIED = """
from nearkin.cli.main import app
from nearkin.indexes import audit
audit._PASS_SECONDS = float("inf")
app()
"""


@pytest.fixture
def index(start_server, embeddings):
    index = start_server(command=[sys.executable, "-c", UNHURRIED, "serve"]).create(WIDTH)
    metadata = [{"topic": int(topic)} for topic in embeddings.topics]
    add_at_once(index, embeddings.rows[:, :WIDTH], metadata=metadata)
    index.settle()
    return index


def unlucky(index, embeddings, condition=None):
    """The 20 queries that miss most, though they look like the others, and their neighbours."""
    kept = np.flatnonzero(embeddings.topics < (29 if condition else 99))
    queries = embeddings.queries[:240, :WIDTH]  # too few to bring on an audit
    truth = kept[exact_neighbours(embeddings.rows[kept, :WIDTH], queries, "cosine")]
    results = index.search_many(queries, filter=condition)
    found = [
        len({int(hit["id"]) for hit in result["hits"]} & set(nearest))
        for result, nearest in zip(results, truth, strict=True)
    ]
    worst = np.argsort(found, kind="stable")[:20]
    assert np.take(found, worst).mean() < 9
    return queries[worst], truth[worst]


def rows_scanned(index, queries):
    return sum(r["explain"]["rows_scanned"] for r in index.search_many(queries, explain=True))


def test_easy_traffic_is_reported_and_leaves_the_effort_alone(index, embeddings):
    queries = embeddings.queries[:, :WIDTH]
    truth = exact_neighbours(embeddings.rows[:, :WIDTH], queries, "cosine")
    before, recall = rows_scanned(index, queries[:100]), index.recall(queries, truth)
    audited = index.settle()["live_recall"]
    assert audited["recall"] == pytest.approx(recall, abs=0.01)
    assert rows_scanned(index, queries[:100]) == before


@pytest.mark.parametrize("condition", [None, NOUNS])
def test_searches_that_fall_short_raise_the_effort(index, embeddings, condition):
    queries, truth = unlucky(index, embeddings, condition)
    index.search_many(np.tile(queries, (50, 1)), filter=condition)
    audited = index.settle()["live_recall"]

    index.server.stop()
    index.server.start()  # what was learnt is kept, though the queries are not
    recall = index.recall(queries, truth, filter=condition)
    assert (audited["queries"], audited["recall"]) == (20, pytest.approx(recall))
    assert recall >= 0.95
    stored = b""
    for path in filter(Path.is_file, index.server.data_dir.rglob("*")):
        with suppress(FileNotFoundError):  # the sweep may be removing what training replaced
            stored += path.read_bytes()
    assert embeddings.rows[0, :WIDTH].tobytes() in stored
    assert queries[0].tobytes() not in stored


def test_searches_by_id_are_audited(index):
    index.call("search/batch", ids=list(range(1000)))
    assert index.settle()["live_recall"]["recall"] >= 0.95


def test_what_an_audit_learnt_ends_with_its_model(index, embeddings):
    index.train(seed=1)
    queries, _ = unlucky(index, embeddings)
    index.search_many(np.tile(queries, (50, 1)))
    index.settle()
    index.server.stop()
    index.server.start()
    cautious = rows_scanned(index, queries)
    index.train(seed=1)
    assert ok(index.server.http.get(index.path))["live_recall"] is None
    assert rows_scanned(index, queries) < 0.9 * cautious


@pytest.fixture
def engine(tmp_path, embeddings, monkeypatch):
    """Trained, and with an audit due that the test runs itself, with no limit on its time."""
    monkeypatch.setattr(audit, "_PASS_SECONDS", np.inf)
    with closing(SteppedEngine(tmp_path / "data", None)) as engine:
        engine.create()
        engine.upsert(list(range(2000)), embeddings.rows[:2000, :DIMENSION])
        engine.run("train")
        engine.auditor.observe(engine.snapshot(), b"", None, embeddings.queries[:, :DIMENSION])
        yield engine


def test_an_audit_of_a_replaced_model_is_dropped(engine):
    audited = engine.snapshot()
    engine.run("train")
    engine.auditor.run_due([audited])
    assert engine.store.record(NAME).live_recall is None
    engine.auditor.run_due([engine.snapshot()])
    assert engine.store.record(NAME).live_recall["queries"] == 1000


def test_a_description_that_an_audit_overtakes_still_shows_it_as_pending(engine, monkeypatch):
    read_aliases, audited = descriptions.read_aliases, engine.snapshot()

    def audit_first(*arguments):
        engine.auditor.run_due([audited])
        return read_aliases(*arguments)

    monkeypatch.setattr(descriptions, "read_aliases", audit_first)
    overtaken, later = (engine.indexes.describe(NAME) for _ in range(2))
    assert (overtaken.pending_jobs, overtaken.live_recall) == (1, None)
    assert (later.pending_jobs, later.live_recall.queries) == (0, 1000)


def test_an_audit_that_runs_out_of_time_reports_what_it_measured(engine, monkeypatch):
    monkeypatch.setattr(audit, "_PASS_SECONDS", 0)
    engine.auditor.run_due([engine.snapshot()])
    assert engine.store.record(NAME).live_recall["queries"] == 64


def save_caution(engine, caution):
    """As an audit in another process would."""
    index_id = engine.snapshot().index.id
    with engine.store.database.write() as connection:
        live = {"caution": caution, "measured_at": engine.store.database.clock(connection)}
        save_live_calibration(
            connection, read_index(connection, index_id, lock=True), {namespace_digest(b""): live}
        )


def test_old_caution_falls_though_queries_come_slowly(engine, embeddings, monkeypatch):
    monkeypatch.setattr(audit, "_BUSY_DUTY", 1e9)
    monkeypatch.setattr(audit, "_IDLE_DUTY", 1e9)
    save_caution(engine, 16)
    engine.auditor.run_due([engine.snapshot()])
    assert engine.snapshot().live_caution(b"") == 16

    monkeypatch.setattr(audit, "_STALE_SECONDS", -60)
    queries = embeddings.rows[2000 : 2000 + audit.AUDIT_EVERY, :DIMENSION]
    engine.auditor.observe(engine.snapshot(), b"", None, queries)
    engine.auditor.run_due([engine.snapshot()])
    assert engine.snapshot().live_caution(b"") < 16


def test_an_audit_keeps_the_caution_that_another_raised_meanwhile(engine, monkeypatch):
    monkeypatch.setattr(audit, "_STALE_SECONDS", -60)
    save_caution(engine, 8)
    audited = engine.snapshot()
    save_caution(engine, 16)
    engine.auditor.run_due([audited])
    assert engine.snapshot().live_caution(b"") == 16


def test_filters_that_match_nothing_use_up_an_audits_time(engine, embeddings, monkeypatch):
    snapshot, plans, make_plan = engine.snapshot(), [], audit.make_plan
    for number, query in enumerate(embeddings.queries[:, :DIMENSION]):
        condition = parse_filter(b'{"absent": %d}' % number, engine.settings)
        engine.auditor.observe(snapshot, b"", condition, query[None])
    monkeypatch.setattr(audit, "_PASS_SECONDS", 0)
    monkeypatch.setattr(audit, "make_plan", lambda *args: plans.append(args) or make_plan(*args))
    engine.auditor.run_due([snapshot])
    assert len(plans) == 1
    assert engine.store.record(NAME).live_recall is None


def test_an_index_may_be_deleted_during_its_audit(engine):
    audited = engine.snapshot()
    engine.indexes.delete(NAME)
    engine.auditor.run_due([audited])
    assert not engine.auditor.is_pending(audited.index, np.inf)
