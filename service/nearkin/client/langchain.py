"""A LangChain VectorStore. It needs the `langchain` extra."""

import logging
import uuid
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Self

from langchain_core.documents import Document
from langchain_core.embeddings import Embeddings
from langchain_core.vectorstores import VectorStore, VectorStoreRetriever

from nearkin.client.answers import Hit, Hits, Metric, Row
from nearkin.client.encoding import metadata_rows
from nearkin.client.langchain_arguments import (
    SEARCH_OPTIONS,
    as_list,
    check_count,
    checked_threshold,
    one_each,
    refuse_arguments,
    refuse_bare_lists,
)
from nearkin.client.options import Deletion, Filter
from nearkin.client.service import Client
from nearkin.errors import Invalid, NotFound

logger = logging.getLogger(__name__)

_FETCH_K = 20  # as in LangChain's own stores


class NearkinVectorStore(VectorStore):
    """Documents in an index, each with its text in the metadata field `text_key`.

    If the index is not there, the first documents that are added create it, with `metric`. Searches
    take the client's options, such as `filter`, and an argument that a method cannot honour is
    refused. LangChain runs the async methods in threads.

    With `hybrid`, the index has `text_key` among its text fields, and a search by a query ranks by
    its words as well as by its embedding.
    """

    def __init__(
        self,
        index: str,
        embedding: Embeddings,
        client: Client | None = None,
        *,
        metric: Metric | None = None,
        text_key: str = "text",
        namespace: str | int | None = None,
        hybrid: bool = False,
    ) -> None:
        """With a `namespace`, the store has just its documents. Otherwise a call may name one."""
        self.client = client or Client()
        self.index = self.client.index(index)
        if namespace is not None:
            self.index = self.index.namespace(namespace)
        self._embedding, self._text_key, self._is_hybrid = embedding, text_key, hybrid
        self._metric, self._has_seen_index = metric, False
        if not self._find_index():
            self.client.indexes(limit=1)  # raises if the 404 came of a wrong URL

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
        batch_size: int | None = None,
        **kwargs: Any,
    ) -> Self:
        """Takes the constructor's arguments, of which `index` is required."""
        known = (
            "index",
            "client",
            "metric",
            "text_key",
            "namespace",
            "hybrid",
            "ids",
            "batch_size",
        )
        refuse_arguments(kwargs, known, "from_texts")
        store = cls(embedding=embedding, **kwargs)
        if not store.add_texts(texts, metadatas, ids=ids, batch_size=batch_size):
            store._create_index_if_missing(len(embedding.embed_query("dimension")))
        return store

    def add_texts(
        self,
        texts: Iterable[str],
        metadatas: list[dict[str, Any]] | None = None,
        *,
        ids: list[str] | None = None,
        batch_size: int | None = None,
        namespace: str | int | None = None,
        delete: Deletion | None = None,
        **kwargs: Any,
    ) -> list[str]:
        """Embeds the texts, `batch_size` at a time if that is given, and then stores them.

        `delete`, which has `ids` or a `filter`, is applied first and in the same write.
        """
        refuse_arguments(kwargs, ("ids", "batch_size", "namespace", "delete"), "add_texts")
        refuse_bare_lists(delete.get("filter") if isinstance(delete, Mapping) else None)
        check_count(batch_size, "batch_size")
        texts, key = as_list(texts, "texts"), self._text_key
        rows: list[dict[str, Any]] = []
        given = one_each(metadata_rows(metadatas), "metadatas", texts)
        for text, metadata in zip(texts, given, strict=True):
            if metadata is not None and key in metadata:
                raise Invalid(
                    f"the metadata of document {len(rows)} has a field {key!r}, where its text "
                    "would go; rename it, or give the store another text_key"
                )
            rows.append({key: text} if metadata is None else {**metadata, key: text})
        ids = [
            id if id not in (None, "") else str(uuid.uuid4()) for id in one_each(ids, "ids", texts)
        ]
        step, vectors = batch_size or len(texts) or 1, list[list[float]]()
        for start in range(0, len(texts), step):
            vectors.extend(self._embedding.embed_documents(texts[start : start + step]))
        if texts:
            self._create_index_if_missing(len(vectors[0]))
        if texts or (delete is not None and self._has_index()):
            self.index.upsert(ids, vectors, rows, delete=delete, namespace=namespace)
        return list(map(str, ids))

    def delete(
        self,
        ids: list[str] | None = None,
        *,
        filter: Filter | None = None,
        namespace: str | int | None = None,
        **kwargs: Any,
    ) -> bool:
        """Deletes by ids or by filter. With neither, it refuses, and does not empty the index."""
        refuse_arguments(kwargs, ("ids", "filter", "namespace"), "delete")
        refuse_bare_lists(filter)
        if (ids is None) == (filter is None):
            raise Invalid("give either ids or filter, to say which rows to delete")
        if self._has_index():
            self.index.delete(ids, filter=filter, namespace=namespace)
        return True

    def get_by_ids(self, ids: Sequence[str], /) -> list[Document]:
        rows = self.index.fetch(ids, include_vector=False) if self._has_index() else []
        return [self._document(row) for row in rows]

    def as_retriever(self, **kwargs: Any) -> VectorStoreRetriever:
        """A retriever. Refuses a search's option outside `search_kwargs`, which LangChain drops."""
        if stray := sorted(kwargs.keys() - VectorStoreRetriever.model_fields.keys()):
            raise Invalid(
                f"as_retriever takes no {stray[0]!r}; a search's options go in search_kwargs"
            )
        return super().as_retriever(**kwargs)

    def similarity_search(self, query: str, k: int = 4, **kwargs: Any) -> list[Document]:
        return [document for document, _ in self.similarity_search_with_score(query, k, **kwargs)]

    def similarity_search_by_vector(
        self, embedding: list[float], k: int = 4, **kwargs: Any
    ) -> list[Document]:
        return [self._document(hit) for hit in self._search(embedding, k, kwargs)]

    def similarity_search_with_score(
        self, query: str, k: int = 4, **kwargs: Any
    ) -> list[tuple[Document, float]]:
        """The best documents with their scores.

        A score is the distance, so smaller is closer. In a hybrid store, larger is better.
        """
        vector, text = self._embedding.embed_query(query), query if self._is_hybrid else None
        hits = self._search(vector, k, kwargs, text)
        scores = hits.scores if self._is_hybrid else hits.distances
        return list(zip(map(self._document, hits), scores.tolist(), strict=True))

    def max_marginal_relevance_search(
        self,
        query: str,
        k: int = 4,
        fetch_k: int | None = None,
        lambda_mult: float = 0.5,
        **kwargs: Any,
    ) -> list[Document]:
        """Near documents that differ from each other. The server chooses them."""
        return self.similarity_search(query, k, **_with_diversity(kwargs, k, fetch_k, lambda_mult))

    def max_marginal_relevance_search_by_vector(
        self,
        embedding: list[float],
        k: int = 4,
        fetch_k: int | None = None,
        lambda_mult: float = 0.5,
        **kwargs: Any,
    ) -> list[Document]:
        options = _with_diversity(kwargs, k, fetch_k, lambda_mult)
        return self.similarity_search_by_vector(embedding, k, **options)

    def _select_relevance_score_fn(self) -> Callable[[float], float]:
        """The function from a score to a relevance, which is from 0 to 1.

        From a distance it gives the cosine similarity, if the embeddings are of unit length.
        """
        if self._is_hybrid:
            return lambda score: score / 2  # each of the two parts gives at most 1
        similarities: dict[Metric, Callable[[float], float]] = {
            "cosine": lambda distance: 1 - distance,
            "l2": lambda distance: 1 - distance**2 / 2,
            "dot": lambda distance: -distance,
        }
        return lambda distance: min(1, max(0, similarities[self._metric or "cosine"](distance)))

    def _search(
        self, vector: list[float], k: int, options: dict[str, Any], text: str | None = None
    ) -> Hits:
        refuse_arguments(options, SEARCH_OPTIONS, "this search")
        refuse_bare_lists(options.get("filter"))
        options = dict(options)
        threshold = checked_threshold(options.pop("score_threshold", None))
        # It bounds how far a store looks for rows that pass the filter, and this one has no bound.
        check_count(options.pop("fetch_k", None), "fetch_k")
        fields = options.get("include_metadata")
        if fields is False or isinstance(fields, list | tuple):  # the text is always needed
            options["include_metadata"] = [*(fields or ()), self._text_key]
        if not self._has_index():
            return Hits([])
        if threshold is not None and text is None:
            limit, given = self._distance_at(threshold), options.get("max_distance")
            options["max_distance"] = limit if given is None else min(limit, given)
        hits = self.index.search(vector, k, text=text, **options)
        if threshold is not None and text is not None:
            return Hits([hit for hit in hits if (hit.score or 0) >= threshold])
        return hits

    def _distance_at(self, threshold: float) -> float:
        """The greatest distance that a `score_threshold` allows.

        As in other stores, a threshold is the least similarity, but under l2 the distance.
        """
        return {"cosine": 1 - threshold, "dot": -threshold, "l2": threshold}[
            self._metric or "cosine"
        ]

    def _find_index(self) -> bool:
        """Whether the index exists. Refuses one that does not suit this store.

        The server is asked only until the index has been seen. If it is deleted after that, its use
        is an error.
        """
        if not self._has_seen_index:
            try:
                about = self.index.schema()
            except NotFound:
                return False
            if self._is_hybrid and self._text_key not in about.text_fields:
                raise Invalid(
                    f"a hybrid store needs {self._text_key!r} among the text fields of "
                    f"{self.index.name!r}; add it with index.configure(text_fields=[...])"
                )
            if self._metric not in (None, metric := about.metric):
                raise Invalid(
                    f"{self.index.name!r} exists with the metric {metric}, not {self._metric}"
                )
            self._metric, self._has_seen_index = metric, True
        return True

    def _has_index(self) -> bool:
        """Whether the index exists, with a warning if not.

        That is no error, since LangChain requires a new store to act as an empty one.
        """
        if not (is_there := self._find_index()):
            logger.warning(
                "there is no index named %r at %s, so it has no documents; check the name",
                self.index.name,
                self.client.url,
            )
        return is_there

    def _create_index_if_missing(self, dimension: int) -> None:
        if not self._find_index():
            metric = self._metric or "cosine"
            fields = [self._text_key] if self._is_hybrid else None
            self.client.create_index(
                self.index.name, dimension, metric, text_fields=fields, exist_ok=True
            )
            self._metric, self._has_seen_index = metric, True

    def _document(self, row: Row | Hit) -> Document:
        if not isinstance(text := row.metadata.pop(self._text_key, None), str):
            raise Invalid(
                f"the row {row.id!r} has no text in the field {self._text_key!r}; give the store "
                "the right field as text_key"
            )
        return Document(text, id=row.id, metadata=row.metadata)


def _with_diversity(
    options: dict[str, Any], k: int, fetch_k: int | None, lambda_mult: float
) -> dict[str, Any]:
    check_count(fetch_k, "fetch_k")
    if not 0 <= lambda_mult <= 1:
        raise Invalid(f"lambda_mult is {lambda_mult}, but must be from 0 to 1")
    choice = {"diversity": 1 - lambda_mult, "candidates": max(k, fetch_k or _FETCH_K)}
    refuse_arguments(options, SEARCH_OPTIONS - {*choice, "after"}, "this search")
    return options | choice
