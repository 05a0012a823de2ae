"""Reads which groups the rows of a ranking belong to, from their metadata."""

from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from itertools import accumulate, chain
from typing import Any, TypedDict

import msgspec

from nearkin.documents import Document, reach
from nearkin.engine.stages.retriever import Ranking, Retriever
from nearkin.indexes.field_values import Value

# A value as a key of a dict. As in a filter, 1 is 1.0 but not true, so a boolean is wrapped.
Label = int | float | str | tuple[bool]
Hit = tuple[float, int]  # a distance and a row address

_OWN_LABELS = frozenset([int, float, str])


def value_of(label: Label) -> Value:
    return label[0] if isinstance(label, tuple) else label


def labelled_hits(retriever: Retriever, ranking: Ranking, path: str) -> Iterator[tuple[Label, Hit]]:
    """Each hit, once for each of its values at the path, in the order of the ranking."""
    hits, decode = zip(ranking.distances, ranking.addresses, strict=True), _decoder(path)

    def label(piece: list[bytes]) -> Iterable[tuple[Label, Hit]]:
        documents = decode(b"[%s]" % b",".join([text or b"{}" for text in piece]))
        values: list[Any] = [document.get(path) for document in documents]
        if "." not in path and _OWN_LABELS.issuperset(map(type, values)):
            return zip(values, hits, strict=False)
        rows = zip(documents, hits, strict=False)
        return ((label, hit) for document, hit in rows for label in _labels(document, path))

    return chain.from_iterable(map(label, retriever.read("metadata", ranking.addresses)))


def _labels(document: Document, path: str) -> Iterable[Label]:
    """The labels of the strings, numbers and booleans at the path, each once."""
    values = document.get(path)
    if "." in path or type(values) is not list or not _OWN_LABELS.issuperset(map(type, values)):
        found = (value for value in reach(document, path.split(".")) if isinstance(value, Value))
        values = [(value,) if isinstance(value, bool) else value for value in found]
    return dict.fromkeys(values)


@lru_cache(maxsize=64)
def _decoder(path: str) -> Callable[[bytes], list[Document]]:
    """A decoder for a list of rows' metadata, which skips the fields that are not on the path."""
    fields = dict.fromkeys(accumulate(path.split("."), "{}.{}".format), Any)
    row = TypedDict("row", fields, total=False)  # type: ignore[misc]
    decode: Callable[[bytes], Any] = msgspec.json.Decoder(list[row]).decode
    return decode
