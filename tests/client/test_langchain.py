import asyncio

import numpy as np
import pandas as pd
import pytest
from langchain_core.documents import Document
from langchain_core.embeddings import Embeddings
from langchain_core.indexing import InMemoryRecordManager, index
from langchain_tests import integration_tests

from nearkin import Client
from nearkin.client import Invalid, NotFound
from nearkin.client.langchain import NearkinVectorStore
from tests.client.conftest import KEY

BEARINGS = {"east": [1, 0], "also east": [1, 0], "north-east": [0.6, 0.8], "west": [-1, 0]}


class Compass(Embeddings):
    def embed_query(self, text):
        return BEARINGS.get(text, [0.96, 0.28])

    def embed_documents(self, texts):
        return [BEARINGS[text] for text in texts]


@pytest.fixture(params=["blocking", "local"])
def kind(request):
    return request.param


@pytest.fixture
def make_store(client, name):
    metadata = [{"n": n} for n in range(4)]
    return lambda **options: NearkinVectorStore.from_texts(
        list(BEARINGS), Compass(), metadata, ids=list("abcd"), index=name, client=client, **options
    )


def texts(documents):
    return [document.page_content for document in documents]


class TestLangChainsOwnSuite(integration_tests.VectorStoreIntegrationTests):
    @pytest.fixture
    def vectorstore(self, client, name):
        return NearkinVectorStore(name, self.get_embeddings(), client)


@pytest.mark.parametrize("metric", ["cosine", "l2", "dot"])
def test_relevance_is_the_cosine_similarity_under_every_metric(make_store, metric):
    found = make_store(metric=metric).similarity_search_with_relevance_scores("east")
    assert [score for _, score in found] == pytest.approx([1, 1, 0.6, 0], abs=1e-6)


def test_retrievers_filter_and_diversify(make_store):
    store = make_store()
    filtered = store.as_retriever(search_kwargs={"k": 1, "filter": {"n": {"$gte": 2}}})
    assert filtered.invoke("east") == [Document("north-east", id="c", metadata={"n": 2})]
    assert texts(store.similarity_search("a query", k=2)) == ["east", "also east"]
    diverse = store.as_retriever(search_type="mmr", search_kwargs={"k": 2})
    assert texts(diverse.invoke("a query")) == ["east", "north-east"]
    assert texts(store.search("a query", "mmr", k=2, fetch_k=None)) == ["east", "north-east"]
    for alike in {"fetch_k": 2}, {"lambda_mult": 1}:
        assert texts(store.search("a query", "mmr", k=2, **alike)) == ["east", "also east"]
    assert store.max_marginal_relevance_search("east", filter={"n": 9}) == []


def test_langchains_indexing_keeps_the_store_in_step(client, name):
    store, records = NearkinVectorStore(name, Compass(), client), InMemoryRecordManager(name)
    for words in (["east", "west"], ["west", "north-east"]):
        index(map(Document, words), records, store, cleanup="full", key_encoder="sha256")
    assert texts(store.similarity_search("east")) == ["north-east", "west"]


def test_nothing_is_lost_by_surprise(make_store, client, name):
    store = make_store()
    with pytest.raises(Invalid, match="text_key"):
        store.add_texts(["west"], [{"text": "the user's own"}])
    with pytest.raises(Invalid, match="either ids or filter"):
        store.delete()
    with pytest.raises(Invalid, match="exists with the metric cosine"):
        make_store(metric="l2")
    with pytest.raises(Invalid, match="no text in the field 'body'"):
        NearkinVectorStore(name, Compass(), client, text_key="body").get_by_ids(["a"])
    assert store.index.count() == 4
    store.delete(filter={"n": {"$lt": 3}})
    assert texts(store.get_by_ids(list("abcd"))) == ["west"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda s: s.add_texts(["west"], tenant="A"), "no 'tenant'.* namespace"),
        (lambda s: s.add_texts([], delete={"filter": {"n": [1]}}), r"\$in"),
        (lambda s: s.add_documents([Document("west")], tenant="A"), "no 'tenant'"),
        (lambda s: s.add_texts([], tenant="A"), "no 'tenant'"),
        (lambda s: s.from_texts(["west"], Compass(), tenant="A"), "no 'tenant'"),
        (lambda s: s.delete(["a"], tenant="A"), "no 'tenant'"),
        (lambda s: s.similarity_search("east", tenant="A"), "no 'tenant'"),
        (lambda s: s.similarity_search_with_score("east", where={}), "no 'where'.* filter"),
        (lambda s: s.similarity_search("east", explain=True), "no 'explain'"),
        (lambda s: s.similarity_search("east", lambda_mult=1), 'search_type="mmr"'),
        (lambda s: s.similarity_search("east", fetch_k=0), "fetch_k is 0"),
        (lambda s: s.search("east", "mmr", score_threshold="high"), "score_threshold is 'high'"),
        (lambda s: s.search("east", "mmr", diversity=0.5), "no 'diversity'"),
        (lambda s: s.search("east", "mmr", lambda_mult=2), "lambda_mult is 2"),
        (lambda s: s.as_retriever(filter={"n": 1}), "no 'filter'.* search_kwargs"),
        (lambda s: s.similarity_search("east", filter={"n": [1, 2]}), r"\$in"),
        (lambda s: s.delete(filter={"$not": {"$or": [{"n": (1, 2)}]}}), r"\$in"),
        (lambda s: s.add_texts("west"), "texts must be a list"),
        (lambda s: s.add_texts(["west", "east"], ids="ab"), "ids must be a list"),
        (lambda s: s.add_texts(["west"], [{}, {}]), "1 texts, but metadatas has 2"),
        (lambda s: s.add_texts(["west"], batch_size=0), "batch_size"),
    ],
)
def test_no_argument_is_ignored(make_store, client, name, call, message):
    with pytest.raises(Invalid, match=message):
        call(NearkinVectorStore(name, Compass(), client))
    assert name not in [found.name for found in client.indexes()]
    store = make_store()
    with pytest.raises(Invalid, match=message):
        call(store)
    assert next(store.index.pages()).ids == list("abcd")


async def test_the_async_methods_ignore_no_argument(make_store):
    with pytest.raises(Invalid, match="no 'tenant'"):
        await make_store().aadd_documents([Document("west")], tenant="A")


def test_a_store_or_a_call_keeps_to_its_namespace(make_store, client, name):
    acme, shared = make_store(namespace="acme"), NearkinVectorStore(name, Compass(), client)
    shared.add_documents([Document("west", id="a")], namespace="globex")
    assert texts(acme.get_by_ids(["a"])) == ["east"]
    assert texts(shared.search("east", "mmr", namespace="globex")) == ["west"]
    assert shared.similarity_search("east") == []
    with pytest.raises(Invalid, match="for the namespace 'acme'"):
        acme.similarity_search("east", namespace="globex")

    acme.add_texts(["west"], ids=["b"], delete={"filter": {"n": {"$lt": 3}}})
    acme.add_texts([], delete={"ids": ["d"]})
    shared.delete(["a"], namespace="globex")
    assert texts(acme.similarity_search("east")) == ["west"]
    assert shared.index.namespaces() == {"acme": 1}


def test_the_arguments_that_are_taken_have_their_effect(make_store, monkeypatch):
    store, sizes, embed = make_store(), [], Compass().embed_documents
    monkeypatch.setattr(
        store.embeddings, "embed_documents", lambda some: sizes.append(len(some)) or embed(some)
    )
    ids = store.add_texts(
        ["west"] * 3, [None, {}, {"n": [1, 2]}], ids=np.array(["p", "q", "r"]), batch_size=2
    )
    assert (ids, set(map(type, ids)), sizes) == (["p", "q", "r"], {str}, [2, 1])
    found = store.similarity_search("east", filter={"n": {"$eq": [1, 2]}}, include_metadata=False)
    assert found == [Document("west", id="r")]


@pytest.mark.parametrize(("metric", "threshold"), [("cosine", 0.5), ("dot", 0.5), ("l2", 1.5)])
def test_a_threshold_is_the_least_similarity_or_the_greatest_l2(make_store, metric, threshold):
    store, near = make_store(metric=metric), {"east", "also east", "north-east"}
    for kind in ("similarity", "mmr"):
        asked = {"score_threshold": threshold}
        assert (
            set(texts(store.as_retriever(search_type=kind, search_kwargs=asked).invoke("east")))
            == near
        )
    assert len(store.similarity_search("east", score_threshold=None)) == 4
    closest = {"cosine": 0.1, "dot": -0.9, "l2": 0.1}[metric]
    assert (
        len(store.similarity_search("east", score_threshold=threshold, max_distance=closest)) == 2
    )


def test_a_hybrid_threshold_is_the_least_score(make_store):
    store = make_store(hybrid=True)
    found = store.similarity_search_with_score("west")
    assert found[1][1] > found[2][1]
    between = (found[1][1] + found[2][1]) / 2
    assert store.similarity_search_with_score("west", score_threshold=between) == found[:2]


def test_a_filter_finds_rows_beyond_fetch_k(make_store):
    assert texts(make_store().similarity_search("east", filter={"n": 3}, fetch_k=2)) == ["west"]


def test_ids_and_metadata_may_come_from_a_frame(client, name):
    frame = pd.DataFrame({"text": ["east", "west"], "id": [0, 1], "year": [2020, None]})
    store, ids = NearkinVectorStore(name, Compass(), client), frame.id.to_numpy()
    assert store.add_texts(frame.text, frame[["year"]], ids=ids) == ["0", "1"]
    assert [found.metadata for found in store.get_by_ids(ids)] == [{"year": 2020}, {}]
    added = store.aadd_documents([Document("east"), Document("west")], ids=ids + 2, batch_size=1)
    assert asyncio.run(added) == ["2", "3"]
    store.delete(ids)
    assert [found.id for found in store.similarity_search("east")] == ["2", "3"]


def test_only_adding_documents_creates_the_index(client, name, caplog):
    reader = NearkinVectorStore(name, Compass(), client)
    assert reader.similarity_search_with_relevance_scores("east") == []
    assert reader.max_marginal_relevance_search("east") == reader.get_by_ids(["a"]) == []
    assert reader.delete(["a"]) and reader.add_texts([]) == []
    assert f"there is no index named {name!r}" in caplog.text
    assert name not in [found.name for found in client.indexes()]

    NearkinVectorStore(name, Compass(), client, metric="dot").add_texts(["north-east"])
    [(_, relevance)] = reader.similarity_search_with_relevance_scores("east")
    assert relevance == pytest.approx(0.6)
    client.delete_index(name)
    with pytest.raises(NotFound):
        reader.similarity_search("east")
    assert (
        NearkinVectorStore.from_texts([], Compass(), index=name, client=client).index.count() == 0
    )


def test_a_wrong_url_is_not_taken_for_an_empty_store(server, name):
    with Client(f"{server.url}/wrong", KEY) as client, pytest.raises(NotFound, match="no route"):
        NearkinVectorStore(name, Compass(), client)


def test_a_hybrid_store_ranks_by_words_too(make_store, client, name):
    store = make_store(hybrid=True)
    query = "go west"  # whose embedding is nearest to the east
    assert texts(store.similarity_search_by_vector(Compass().embed_query(query), 1)) == ["east"]
    [(best, relevance)] = store.similarity_search_with_relevance_scores(query, 1)
    assert (best.page_content, relevance) == ("west", (1 + 1 / 4) / 2)
    assert texts(store.max_marginal_relevance_search(query, 2)) == ["west", "east"]
    with pytest.raises(Invalid, match="text fields"):
        NearkinVectorStore(name, Compass(), client, text_key="body", hybrid=True)
