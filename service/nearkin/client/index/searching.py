"""The methods that search an index."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Unpack, cast

from numpy.typing import ArrayLike

from nearkin.client.answers import Hit, Hits, Recall, Result
from nearkin.client.encoding import Id, each_to_json, packed_part, to_floats, to_json
from nearkin.client.index.handle import BATCH_ROWS, Handle
from nearkin.client.modes import operation
from nearkin.client.options import Effort, SearchOptions, SparseVector
from nearkin.client.transport import Columns
from nearkin.errors import Invalid

_BATCH_HITS = 20_000


class Searching(Handle):
    @operation
    async def search(
        self,
        vector: ArrayLike | SparseVector | None = None,
        k: int = 10,
        *,
        text: str | None = None,
        queries: Sequence[Mapping[str, Any]] | None = None,
        id: Id | None = None,
        after: Hit | Mapping[str, Any] | None = None,
        **options: Unpack[SearchOptions],
    ) -> Hits:
        """The k best rows for a vector or the stored row with this id, for a text, or for both.

        `queries` takes their place, with any parts to fuse. For the next page, give the last hit as
        `after`, or its `id` and its `distance` or `score` in a mapping.
        """
        asked: dict[str, Any] = {"k": k, **options}
        query = None
        if isinstance(vector, Mapping):
            query = Columns(named=[to_json(vector, "vector")])
        elif vector is not None:
            query = Columns(vectors=to_floats(vector, "vector", 1)[None])
        if text is not None:
            asked["text"] = text
        if queries is not None:
            asked["queries"] = [packed_part(q, f"queries[{at}]") for at, q in enumerate(queries)]
        if id is not None:
            asked["id"] = id
        if after is not None:
            asked["after"] = _last_hit(after)
        result = await self._call("search", Result, asked, query)
        return Hits(result.hits, result.explain)

    @operation
    async def search_many(
        self,
        vectors: ArrayLike | Sequence[SparseVector] | None = None,
        k: int = 10,
        *,
        texts: Iterable[str] | None = None,
        **options: Unpack[SearchOptions],
    ) -> list[Hits]:
        """The hits of each vector, of each text, or of each vector fused with its text."""
        if vectors is None and texts is None:
            raise Invalid("give vectors or texts to search by, or both")
        words = None if texts is None else each_to_json(texts, "texts")
        if vectors is None:
            queries = Columns(texts=words)
        elif isinstance(vectors, Sequence) and any(isinstance(v, Mapping) for v in vectors[:1]):
            queries = Columns(named=each_to_json(cast(Any, vectors), "vectors"), texts=words)
        else:
            queries = Columns(vectors=to_floats(cast(Any, vectors), "vectors", 2), texts=words)
        each = (options.get("candidates") or k) * (options.get("group_size") or 1)
        most = max(1, min(BATCH_ROWS, _BATCH_HITS // max(each, 1)))
        asked = {"k": k, **options}
        batches = await self._in_batches("search_many", list[Result], queries, asked, most)
        return [Hits(result.hits, result.explain) for batch in batches for result in batch]

    @operation
    async def recall(
        self, queries: ArrayLike | None = None, k: int = 10, **options: Unpack[Effort]
    ) -> Recall:
        """Measures a search with these options against exact search; by default on stored rows."""
        sent = None if queries is None else Columns(vectors=to_floats(queries, "queries", 2))
        return await self._call("recall", Recall, {"k": k, **options}, sent)


def _last_hit(after: Hit | Mapping[str, Any]) -> Mapping[str, Any]:
    if not isinstance(after, Hit):
        return after
    return {"id": after.id, "distance": after.distance, "score": after.score}
