"""Haystack's store and retrievers."""

from haystack import Document
from haystack.dataclasses import SparseEmbedding
from haystack.utils import Secret
from haystack_integrations.components.retrievers.qdrant import (
    QdrantEmbeddingRetriever,
    QdrantHybridRetriever,
)
from haystack_integrations.document_stores.qdrant import QdrantDocumentStore
from texts import DIMENSION, KEY, TEXTS, URL, dense, sparse


def texts_of(answer):
    return [document.content for document in answer["documents"]]


bipeds = {"field": "meta.legs", "operator": "==", "value": 2}
for is_hybrid in (False, True):
    options = {"url": URL, "api_key": Secret.from_token(KEY), "index": f"haystack-{is_hybrid}"}
    options |= {"embedding_dim": DIMENSION, "use_sparse_embeddings": is_hybrid}
    documents = [
        Document(
            content=text,
            meta=meta,
            embedding=dense(text),
            sparse_embedding=SparseEmbedding(**sparse(text)) if is_hybrid else None,
        )
        for text, meta in TEXTS.items()
    ]
    written = [*documents, Document(content="not embedded")]
    assert QdrantDocumentStore(**options, progress_bar=False).write_documents(written) == 5
    store = QdrantDocumentStore(**options)  # which checks the collection's settings
    if is_hybrid:
        retriever, query = QdrantHybridRetriever(store), [SparseEmbedding(**sparse("red car"))]
    else:
        retriever, query = QdrantEmbeddingRetriever(store), []
    found = texts_of(retriever.run(dense("red car"), *query))
    assert (found[0], len(found)) == ("red car", 4)
    assert texts_of(retriever.run(dense("red car"), *query, filters=bipeds)) == ["red hen"]
    assert [document.content for document in store.filter_documents(bipeds)] == ["red hen"]
    store.delete_documents([documents[2].id])
    assert store.count_documents() == 4
    assert "red car" not in texts_of(retriever.run(dense("red car"), *query))
