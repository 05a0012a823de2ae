"""LangChain's store, dense and hybrid."""

from langchain_core.embeddings import Embeddings
from langchain_qdrant import QdrantVectorStore, RetrievalMode, SparseEmbeddings, SparseVector
from qdrant_client import models as m
from texts import KEY, TEXTS, URL, dense, sparse


class Dense(Embeddings):
    def embed_query(self, text):
        return dense(text)

    def embed_documents(self, texts):
        return list(map(dense, texts))


class Sparse(SparseEmbeddings):
    def embed_query(self, text):
        return SparseVector(**sparse(text))

    def embed_documents(self, texts):
        return list(map(self.embed_query, texts))


def texts_of(documents):
    return [document.page_content for document in documents]


bipeds = m.Filter(must=[m.FieldCondition(key="metadata.legs", match=m.MatchValue(value=2))])
for mode in (RetrievalMode.DENSE, RetrievalMode.HYBRID):
    options = {"url": URL, "api_key": KEY, "collection_name": f"langchain {mode.value}"}
    options |= {"embedding": Dense(), "sparse_embedding": Sparse(), "retrieval_mode": mode}
    QdrantVectorStore.from_texts(list(TEXTS), metadatas=list(TEXTS.values()), **options)
    store = QdrantVectorStore.from_existing_collection(**options)
    [car] = store.similarity_search("red car", k=1)
    assert (car.page_content, car.metadata["kind"]) == ("red car", "machine")
    assert texts_of(store.similarity_search("red car", filter=bipeds)) == ["red hen"]
    assert texts_of(store.max_marginal_relevance_search("red car", k=2))[0] == "red car"
    assert texts_of(store.get_by_ids([car.metadata["_id"]])) == ["red car"]
    assert store.delete([car.metadata["_id"]])
    assert set(texts_of(store.similarity_search("red car"))) == TEXTS.keys() - {"red car"}
