"""Named dense vectors against a plain dict, under a random history of writes and jobs."""

import msgspec
import numpy as np
import pytest

from nearkin.engine import Batch, Query
from nearkin.engine.requests import Listing, QueryOptions
from nearkin.formats import FileOptions
from nearkin.indexes import namespaces
from nearkin.indexes.writing import changes
from nearkin.maintenance.check import check_store
from tests.support.damage import writable
from tests.support.stepped import DIMENSION, NAME, SteppedEngine

# Rows have these, each with this chance. No row ever has the last.
FIELDS = {"image": (12, "cosine", 0.6), "title": (8, "dot", 1), "unused": (4, "l2", 0)}
NAMESPACES = "", "other"


def distances(metric, vectors, query):
    if metric == "l2":
        return np.linalg.norm(vectors - query, axis=1)
    if metric == "dot":
        return -vectors @ query
    return 1 - vectors @ query / np.linalg.norm(vectors, axis=1) / np.linalg.norm(query)


class History:
    def __init__(self, engine, seed):
        self.engine, self.rng, self.rows = engine, np.random.default_rng(seed), {}
        vectors = {name: {"dimension": d, "metric": m} for name, (d, m, _) in FIELDS.items()}
        engine.create(vectors=vectors | {"terms": {"sparse": True}})

    def some_ids(self, count):
        return list(map(str, self.rng.integers(0, 900, count)))

    def new_rows(self, namespace, count):
        rows = []
        for row_id in self.some_ids(count):
            vectors = {
                name: self.rng.standard_normal(dimension, np.float32).tolist()
                for name, (dimension, _, chance) in {"": (DIMENSION, "l2", 1), **FIELDS}.items()
                if self.rng.random() < chance
            }
            self.rows[namespace, row_id] = dict(vectors), (part := int(self.rng.integers(3)))
            rows.append({"id": row_id, "vector": vectors.pop(""), "vectors": vectors, "part": part})
        return rows

    def upsert(self, namespace, count=None):
        rows = self.new_rows(namespace, count or self.rng.choice([1, 2, 90]))
        metadata = [msgspec.json.encode({"part": row["part"]}) for row in rows]
        named = [msgspec.json.encode(row["vectors"]) for row in rows]
        vectors = np.float32([row["vector"] for row in rows])
        batch = Batch([row["id"] for row in rows], vectors, metadata, namespace, named)
        self.engine.index(NAME).write(batch)

    def import_file(self, namespace):
        lines = [msgspec.json.encode(row) + b"\n" for row in self.new_rows(namespace, 40)]
        engine, options = self.engine, FileOptions("jsonl")
        job = engine.jobs.import_file(engine.store.record(NAME), options, lines, None, namespace)
        assert engine.attempt(engine.claim(engine.job(job))).state == "succeeded"

    def delete(self, namespace):
        self.engine.delete(ids := self.some_ids(60), namespace=namespace)
        for row_id in ids:
            self.rows.pop((namespace, row_id), None)

    def update(self, namespace):
        self.engine.update(ids := self.some_ids(30), [{"part": 0}] * 30, namespace=namespace)
        for key in self.rows.keys() & {(namespace, row_id) for row_id in ids}:
            self.rows[key] = self.rows[key][0], 0

    def drop(self, _):
        self.engine.index(NAME).delete_namespace("other")
        self.rows = {key: row for key, row in self.rows.items() if key[0] != "other"}

    def job(self, kind, **options):
        """With a write between its files and its publishing."""
        steps = [self.upsert, self.delete]
        self.engine.run(kind, lambda _: steps and steps.pop()(""), **options)

    def check(self):
        index, described = self.engine.index(NAME), self.engine.indexes.describe(NAME).vectors
        for name in FIELDS:
            assert described[name].count == sum(name in row for row, _ in self.rows.values())
        for namespace in NAMESPACES:
            rows = {key[1]: row for key, row in self.rows.items() if key[0] == namespace}
            page = index.page(Listing(namespace=namespace, limit=1000, include_vector=True)).rows
            stored = [{"": own, **named} for own, _, named in page.vectors]
            assert page.ids == sorted(rows)
            for row_id, vectors in zip(page.ids, stored, strict=True):
                assert {name: v.tolist() for name, v in vectors.items()} == rows[row_id][0]
            for name, (dimension, metric, _) in FIELDS.items():
                query = self.rng.standard_normal(dimension, np.float32)
                for part in (None, 1):
                    among = {
                        i: v[name] for i, (v, p) in rows.items() if name in v and part in (None, p)
                    }
                    self.check_search(namespace, name, part, query, metric, among)

    def check_search(self, namespace, name, part, query, metric, among):
        vectors = np.array(list(among.values())).reshape(len(among), len(query))
        truth = sorted(zip(distances(metric, vectors, query), among, strict=True))[:10]
        condition = msgspec.Raw(b"" if part is None else b'{"part": %d}' % part)
        for effort in ({"exact": True}, {"nprobe": 4, "rerank": 2000}):
            options = QueryOptions(using=name, namespace=namespace, filter=condition, **effort)
            [hits] = self.engine.index(NAME).search(Query(options, query[None]))
            assert hits.rows.ids == [row_id for _, row_id in truth]
            assert hits.distances == pytest.approx([distance for distance, _ in truth], abs=1e-4)


@pytest.fixture
def history(new_database, tmp_path):
    engine = SteppedEngine(tmp_path / "data", new_database())
    history = History(engine, seed=0)
    history.upsert("", 1200)
    yield history
    engine.close()


def test_a_random_history(history, monkeypatch):
    monkeypatch.setattr(changes, "_MOST_ENTRY_BYTES", 2**12)
    monkeypatch.setattr(namespaces, "MOST_TOMBSTONES", 20)
    engine, rng = history.engine, history.rng
    writes = [history.upsert] * 3 + [history.delete, history.update, history.import_file]
    history.check()
    for step in [
        lambda: history.job("flush"),
        lambda: history.job("train", using="image"),
        lambda: history.job("train", using="title", spill=True),
        engine.restart,
        lambda: history.job("train"),
        lambda: history.drop("other"),
        lambda: history.job("compact"),
        lambda: history.job("train", using="image", spill=True),
        engine.settle,
    ]:
        for write in rng.choice(writes, 3):
            write(NAMESPACES[rng.integers(2)])
        history.check()
        step()
        history.check()
    described = engine.indexes.describe(NAME)
    assert [bool(described.vectors[name].model) for name in FIELDS] == [True, True, False]
    assert (described.vectors["image"].unindexed, described.pending_jobs) == (0, 0)
    assert len(engine.snapshot().models) == 3
    assert check_store(engine.store).is_sound


def test_a_trained_field_may_have_none_of_a_segments_rows(history):
    engine = history.engine
    engine.run("train", using="image")
    engine.upsert(["bare"], np.ones((1, DIMENSION)), [{"part": 1}])
    history.rows["", "bare"] = {"": [1] * DIMENSION}, 1
    engine.run("flush")
    assert [s.live.count > 0 for s in engine.snapshot().using("image").segments] == [True, False]
    history.check()


@pytest.mark.parametrize(("suffix", "is_derived"), [("codes1", 1), ("model", 1), ("vectors1", 0)])
def test_damage_is_found_and_what_is_derived_is_rebuilt(history, suffix, is_derived):
    engine = history.engine
    engine.run("train", using="image")
    [path] = (engine.folder / key for key in engine.catalogued_files() if key.endswith(suffix))
    with writable(path).open("r+b") as file:
        file.write(b"damage")
    engine.forget()
    assert not check_store(engine.store).is_sound
    assert check_store(engine.store, repair=True).is_sound == is_derived
    if is_derived:
        engine.forget()
        history.check()
        engine.settle()
        assert engine.indexes.describe(NAME).vectors["image"].model
