"""Text scores against bm25s and sparse ones against scipy, as rows move through the store."""

from contextlib import closing

import numpy as np
import pytest
from msgspec import Raw
from msgspec.json import encode

from nearkin.engine import Batch, Query
from nearkin.engine.requests import Delete, Fetch, Matching, QueryOptions
from nearkin.engine.store_requests import IndexChanges
from nearkin.errors import Conflict
from nearkin.maintenance.check import check_store
from tests.support.stepped import DIMENSION, NAME, SteppedEngine
from tests.text.oracle import assert_best, bm25_scores, dot_products, random_sparse, random_text

VECTORS = {"plain": {"sparse": True}, "signed": {"sparse": True}}
ODD = {"odd": True}


class Twins:
    """An index, and plain dicts of what its namespaces should hold."""

    def __init__(self, engine, seed=0):
        self.engine, self.rng, self.rows = engine, np.random.default_rng(seed), {"": {}, "b": {}}
        self.fields = ["title", "body.text"]

    def upsert(self, numbers, namespace="", most_words=30):
        rng, rows = self.rng, {}
        for number in numbers:
            metadata = {"odd": number % 2 == 1, "body": {"text": random_text(rng, most_words)}}
            metadata |= {"title": random_text(rng, 3)} if number % 3 else {}
            named = {"plain": random_sparse(rng), "signed": random_sparse(rng, -3)}
            rows[str(number)] = (metadata, named) if number % 17 else ({"odd": False}, {})
        metadata, named = (list(map(encode, column)) for column in zip(*rows.values(), strict=True))
        vectors = rng.random((len(rows), DIMENSION), np.float32)
        self.engine.index(NAME).write(Batch(list(rows), vectors, metadata, namespace, named))
        self.rows[namespace] |= rows

    def delete(self, numbers, namespace=""):
        self.engine.index(NAME).delete(Delete(ids=list(numbers), namespace=namespace))
        for number in numbers:
            self.rows[namespace].pop(str(number), None)

    def text_of(self, metadata, fields):
        texts = {"title": metadata.get("title"), "body.text": metadata.get("body", {}).get("text")}
        return " ".join(filter(None, map(texts.get, fields)))

    def compare(self):
        for namespace, rows in self.rows.items():
            texts = {i: self.text_of(metadata, self.fields) for i, (metadata, _) in rows.items()}
            queries = [random_text(self.rng, 8) for _ in range(12)]
            self._compare(namespace, bm25_scores(texts, queries), None, texts=queries)
            for name in VECTORS:
                vectors = {i: named[name] for i, (_, named) in rows.items() if named}
                queries = [random_sparse(self.rng, least) for least in [0, -3] * 6]
                named = list(map(encode, queries))
                self._compare(namespace, dot_products(vectors, queries), name, named=named)
            self._compare_filters(namespace)

    def _compare(self, namespace, expected, using, **queries):
        rows = self.rows[namespace]
        for k, condition in [(1, None), (10, None), (10, ODD), (700, None)]:
            asked = QueryOptions(
                k=k, namespace=namespace, using=using, filter=Raw(encode(condition))
            )
            found = self.engine.index(NAME).search(Query(asked, **queries))
            for hits, scores in zip(found, expected, strict=True):
                matching = {i: s for i, s in scores.items() if not condition or rows[i][0]["odd"]}
                assert_best(hits.rows.ids, hits.scores, matching, k)

    def _compare_filters(self, namespace):
        for field in self.fields:
            for words in ("w0", "W2, w1!", "w0 w1 w30", "absent w0"):
                wanted = set(words.lower().replace(",", "").replace("!", "").split())
                texts = (self.text_of(row[0], [field]) for row in self.rows[namespace].values())
                asked = Matching(namespace=namespace, filter=Raw(encode({field: {"$text": words}})))
                count = sum(wanted <= set(text.split()) for text in texts)
                assert self.engine.index(NAME).count(asked) == count


@pytest.fixture
def engine(tmp_path):
    with closing(SteppedEngine(tmp_path, None)) as engine:
        yield engine


def test_scores_hold_through_upserts_deletes_merges_and_a_training(tmp_path, new_database):
    with closing(SteppedEngine(tmp_path, new_database())) as engine:
        twins = Twins(engine)
        engine.create(text_fields=twins.fields, vectors=VECTORS)
        twins.upsert(range(400))
        twins.upsert(range(60), "b", most_words=3000)  # whose counts do not fit a byte
        twins.compare()
        engine.run("flush")
        for number in range(390, 410):
            twins.upsert([number], most_words=100)
        twins.delete(range(0, 400, 9))
        twins.delete(range(20), "b")
        engine.update(["1"], [{"title": "w399 w0"}])
        twins.rows[""]["1"][0]["title"] = "w399 w0"
        twins.compare()
        engine.run("flush")
        engine.run("train")
        twins.compare()
        engine.run("compact")
        engine.restart()
        twins.compare()
        fetched = engine.index(NAME).fetch(Fetch(ids=["1", "17"]))
        assert [encode(row.named) for row in fetched.vectors] == [
            encode(twins.rows[""]["1"][1]),
            b"{}",
        ]
        engine.sweep()
        assert check_store(engine.store).is_sound


def test_skipping_postings_changes_nothing_among_many_rows(engine):
    """With several windows in a segment, whose rows are shorter or longer than the others'."""
    twins = Twins(engine)
    engine.create(text_fields=twins.fields, vectors=VECTORS)
    twins.upsert(range(9000), most_words=6)
    twins.upsert(range(700), "b")
    engine.run("flush")
    twins.upsert(range(8000, 9500), most_words=200)
    twins.delete(range(0, 9000, 11))
    twins.compare()
    asked = QueryOptions(explain=True)
    [rare, both] = engine.index(NAME).search(Query(asked, texts=["w300", "w300 w0 w1"]))
    common = sum(
        "w0" in twins.text_of(row[0], twins.fields).split() for row in twins.rows[""].values()
    )
    assert 0 < rare.explanation.postings_scored < both.explanation.postings_scored < common / 2


def test_rows_that_were_there_before_the_text_fields_are_indexed_and_never_missed(engine):
    twins = Twins(engine)
    engine.create(vectors=VECTORS)
    twins.upsert(range(300))
    twins.upsert(range(50), "b")
    engine.run("flush")
    for fields in (["title"], ["title", "body.text"]):
        twins.fields = fields
        assert engine.indexes.configure(NAME, IndexChanges(text_fields=fields)).text_pending
        twins.upsert(range(290, 310))
        with pytest.raises(Conflict, match="still being indexed"):
            list(engine.index(NAME).search(Query(QueryOptions(), texts=["w0"])))
        with pytest.raises(Conflict, match="still being indexed"):
            engine.index(NAME).delete(Delete(filter=Raw(b'{"title":{"$not":{"$text":"w0"}}}')))
        engine.settle()
        assert engine.indexes.describe(NAME).text_pending == 0
        twins.compare()
    engine.indexes.configure(NAME, IndexChanges(text_fields=[]))
    engine.settle()
    assert not [key for key in engine.catalogued_files() if key.endswith(".text")]


def test_a_flush_that_ends_after_the_text_fields_change_is_indexed_again(engine):
    twins = Twins(engine)
    engine.create(text_fields=["title"], vectors=VECTORS)
    twins.upsert(range(100))
    twins.upsert(range(50), "b")
    changes = IndexChanges(text_fields=twins.fields)
    engine.run("flush", after_write=lambda key: engine.indexes.configure(NAME, changes))
    assert engine.indexes.describe(NAME).text_pending == 150
    engine.settle()
    twins.compare()


@pytest.mark.parametrize("suffix", ["text", "sparse"])
def test_damaged_postings_are_found_and_rebuilt(engine, suffix):
    twins = Twins(engine)
    engine.create(text_fields=twins.fields, vectors=VECTORS)
    twins.upsert(range(200))
    twins.upsert(range(50), "b")
    engine.run("flush")
    [path] = engine.folder.glob(f"*.{suffix}")
    rows = engine.store.files.open(path.name)[
        "text/rows" if suffix == "text" else "sparse/plain/rows"
    ]
    data = bytearray(path.read_bytes())
    data[data.index(rows.whole().tobytes())] ^= 1
    path.unlink()
    path.write_bytes(data)
    engine.restart()
    assert not check_store(engine.store).is_sound
    assert check_store(engine.store, repair=True).is_sound
    twins.compare()
