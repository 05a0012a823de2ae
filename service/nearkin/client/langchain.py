"""A LangChain VectorStore. It needs the `langchain` extra."""

import uuid
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Self

import numpy as np
from langchain_core.documents import Document
from langchain_core.embeddings import Embeddings
from langchain_core.vectorstores import VectorStore
from langchain_core.vectorstores.utils import maximal_marginal_relevance

from nearkin.client.answers import Hit, Metric, Row
from nearkin.client.options import Filter
from nearkin.client.service import Client
from nearkin.errors import Invalid, NotFound


class NearkinVectorStore(VectorStore):
    """Documents in an index, each with its text in the metadata field `text_key`.

    If the index is not there, it is created with `metric`, as wide as a trial embedding. Searches
    take the client's options, such as `filter`. LangChain runs the async methods in threads.
    """

    def __init__(
        self,
        index: str,
        embedding: Embeddings,
        client: Client | None = None,
        *,
        metric: Metric | None = None,
        text_key: str = "text",
    ) -> None:
        self.client = client or Client()
        self.index = self.client.index(index)
        self._embedding, self._text_key = embedding, text_key
        try:
            self._metric = self.index.describe().metric
        except NotFound:
            self._metric = metric or "cosine"
            dimension = len(embedding.embed_query("dimension"))
            self.client.create_index(index, dimension, self._metric, exist_ok=True)
        if metric not in (None, self._metric):
            raise Invalid(f"{index!r} exists with the metric {self._metric}, not {metric}")

    @property
    def embeddings(self) -> Embeddings:
        return self._embedding

    @classmethod
    def from_texts(
        cls,
        texts: list[str],
        embedding: Embeddings,
        metadatas: list[dict[str, Any]] | None = None,
        *,
        ids: list[str] | None = None,
        **kwargs: Any,
    ) -> Self:
        """Takes the constructor's arguments, of which `index` is required."""
        store = cls(embedding=embedding, **kwargs)
        store.add_texts(texts, metadatas, ids=ids)
        return store

    def add_texts(
        self,
        texts: Iterable[str],
        metadatas: list[dict[str, Any]] | None = None,
        *,
        ids: list[str] | None = None,
        **kwargs: Any,
    ) -> list[str]:
        """Ignores other arguments, such as the `batch_size` that LangChain's indexing passes."""
        texts, key = list(texts), self._text_key
        rows: list[dict[str, Any]] = []
        for text, metadata in zip(texts, metadatas or [{}] * len(texts), strict=True):
            if key in metadata:
                raise Invalid(
                    f"the metadata of document {len(rows)} has a field {key!r}, where its text "
                    "would go; rename it, or give the store another text_key"
                )
            rows.append({**metadata, key: text})
        ids = [str(uuid.uuid4()) if id in (None, "") else id for id in ids or [""] * len(texts)]
        if texts:
            self.index.upsert(ids, self._embedding.embed_documents(texts), rows)
        return ids

    def delete(
        self, ids: list[str] | None = None, *, filter: Filter | None = None, **kwargs: Any
    ) -> bool:
        """By ids or by filter. With neither, it refuses, and does not empty the index."""
        self.index.delete(ids, filter=filter, **kwargs)
        return True

    def get_by_ids(self, ids: Sequence[str], /) -> list[Document]:
        return [self._document(row) for row in self.index.fetch(ids, include_vector=False)]

    def similarity_search(self, query: str, k: int = 4, **kwargs: Any) -> list[Document]:
        return self.similarity_search_by_vector(self._embedding.embed_query(query), k, **kwargs)

    def similarity_search_by_vector(
        self, embedding: list[float], k: int = 4, **kwargs: Any
    ) -> list[Document]:
        return [self._document(hit) for hit in self.index.search(embedding, k, **kwargs)]

    def similarity_search_with_score(
        self, query: str, k: int = 4, **kwargs: Any
    ) -> list[tuple[Document, float]]:
        """The score is the distance: smaller is closer."""
        hits = self.index.search(self._embedding.embed_query(query), k, **kwargs)
        return [(self._document(hit), hit.distance) for hit in hits]

    def max_marginal_relevance_search(
        self, query: str, k: int = 4, fetch_k: int = 20, lambda_mult: float = 0.5, **kwargs: Any
    ) -> list[Document]:
        return self.max_marginal_relevance_search_by_vector(
            self._embedding.embed_query(query), k, fetch_k, lambda_mult, **kwargs
        )

    def max_marginal_relevance_search_by_vector(
        self,
        embedding: list[float],
        k: int = 4,
        fetch_k: int = 20,
        lambda_mult: float = 0.5,
        **kwargs: Any,
    ) -> list[Document]:
        hits = self.index.search(embedding, max(k, fetch_k), include_vector=True, **kwargs)
        chosen = maximal_marginal_relevance(np.array(embedding), list(hits.vectors), lambda_mult, k)
        return [self._document(hits[place]) for place in chosen]

    def _select_relevance_score_fn(self) -> Callable[[float], float]:
        """For embeddings of unit length, each gives the cosine similarity, held within 0 and 1."""
        similarities: dict[Metric, Callable[[float], float]] = {
            "cosine": lambda distance: 1 - distance,
            "l2": lambda distance: 1 - distance**2 / 2,
            "dot": lambda distance: -distance,
        }
        return lambda distance: min(1, max(0, similarities[self._metric](distance)))

    def _document(self, row: Row | Hit) -> Document:
        if not isinstance(text := row.metadata.pop(self._text_key, None), str):
            raise Invalid(
                f"the row {row.id!r} has no text in the field {self._text_key!r}; give the store "
                "the right field as text_key"
            )
        return Document(text, id=row.id, metadata=row.metadata)
