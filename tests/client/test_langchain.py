import pytest
from langchain_core.documents import Document
from langchain_core.embeddings import Embeddings
from langchain_core.indexing import InMemoryRecordManager, index
from langchain_tests import integration_tests

from nearkin import Client
from nearkin.client import Invalid
from nearkin.client.langchain import NearkinVectorStore
from tests.client.conftest import KEY

BEARINGS = {"east": [1, 0], "also east": [1, 0], "north-east": [0.6, 0.8], "west": [-1, 0]}


class Compass(Embeddings):
    def embed_query(self, text):
        return BEARINGS.get(text, [0.96, 0.28])

    def embed_documents(self, texts):
        return [BEARINGS[text] for text in texts]


@pytest.fixture
def client(server):
    with Client(server.url, KEY) as client:
        yield client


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
