"""From the engine's columns to a response, within the limits on its size and on memory.

Each row or list of hits is encoded as soon as it is made. So little is held as objects, and no
single call keeps the GIL for long.
"""

from collections.abc import Iterable, Iterator
from itertools import repeat

import msgspec
from fastapi import Response
from msgspec import UNSET, Raw

from nearkin.api.admission.capacity import current_share
from nearkin.api.bodies import wire
from nearkin.arrays import Floats
from nearkin.engine import Columns, Hits
from nearkin.engine.grants import current_grant
from nearkin.errors import Invalid
from nearkin.settings import Settings
from nearkin.sparse_vectors import SparseVector

_UNSETS = repeat(UNSET)


def respond(answer: msgspec.Struct, rows: list[bytes] | None = None) -> Response:
    return Response(filled(answer, rows or []), media_type="application/json")


def filled(answer: msgspec.Struct, rows: list[bytes]) -> bytes:
    """Encodes the answer, with these encoded rows in the empty list that is its first field."""
    shell = msgspec.json.encode(answer)
    if not rows:
        return shell
    inside = shell.index(b"[]") + 1
    pieces = [b","] * (2 * len(rows) + 1)
    pieces[0], pieces[1::2], pieces[-1] = shell[:inside], rows, shell[inside:]
    return b"".join(pieces)


def _drained(hits: list[wire.Hit]) -> Iterable[wire.Hit]:
    """Yields the hits and empties the list, so each one's vector and metadata are freed in turn."""
    hits.reverse()
    while hits:
        yield hits.pop()


class Allowance:
    """What is left of the bytes that one answer may have."""

    __slots__ = ("_limit", "_room")

    def __init__(self, limits: Settings) -> None:
        self._limit = self._room = limits.max_response_bytes

    def encode(self, part: object) -> bytes:
        encoded = msgspec.json.encode(part)
        self._room -= len(encoded)
        if self._room < 0:
            raise Invalid(
                f"the answer would be over the limit of {self._limit} bytes; ask for fewer rows, "
                "or leave out their vectors or metadata"
            )
        current_share.get().take(len(encoded))
        return encoded


class Encoder(Allowance):
    """Encodes the rows of one answer. `vector_form` is the request's `include_vector`."""

    __slots__ = ("_as_base64",)

    def __init__(self, vector_form: bool | str, limits: Settings) -> None:
        self._as_base64 = vector_form == "base64"
        Allowance.__init__(self, limits)

    def items(self, rows: Columns) -> list[bytes]:
        return self._one_by_one(map(wire.Item, rows.ids), rows)

    def lines(self, namespace: str, rows: Columns) -> Iterator[bytes]:
        """The rows as JSON Lines. They are sent as they are made, so their size has no limit."""
        items = (wire.ExportedItem(id, namespace=namespace) for id in rows.ids)
        return (msgspec.json.encode(item) + b"\n" for item in self._completed(items, rows))

    def hits(self, hits: Hits) -> bytes:
        rows, answer = hits.rows, wire.Hits([], hits.explanation or UNSET)
        if hits.explanation and current_grant.get().namespace is not None:
            answer.explain = hits.explanation.for_a_tenant()
        is_in_memory = rows.is_in_memory()
        ranks = (_UNSETS, hits.scores) if hits.is_scored else (hits.distances, _UNSETS)
        if is_in_memory and rows.metadata is not None:
            texts = rows.metadata if all(rows.metadata) else [t or b"{}" for t in rows.metadata]
            found = list(map(wire.Hit, rows.ids, *ranks, map(Raw, texts)))
        else:
            found = list(map(wire.Hit, rows.ids, *ranks))
        if hits.groups:
            for hit, group in zip(found, hits.groups, strict=True):
                hit.group = group
        if not is_in_memory:
            return filled(answer, self._one_by_one(_drained(found), rows))
        answer.hits = found
        return self.encode(answer)

    def _one_by_one(self, items: Iterable[wire.Item | wire.Hit], rows: Columns) -> list[bytes]:
        return list(map(self.encode, self._completed(items, rows)))

    def _completed(
        self, items: Iterable[wire.Item | wire.Hit], rows: Columns
    ) -> Iterator[wire.Item | wire.Hit]:
        metadata, vectors = iter(rows.metadata or ()), iter(rows.vectors or ())
        for item in items:
            if rows.metadata is not None:
                item.metadata = Raw(next(metadata) or b"{}")
            if rows.vectors is not None:
                vector, is_approximate, named = next(vectors)
                if len(vector):
                    item.vector = self._dense(vector)
                if named:
                    item.vectors = {
                        name: one if isinstance(one, SparseVector) else self._dense(one)
                        for name, one in named.items()
                    }
                item.approximate = is_approximate or UNSET
            yield item

    def _dense(self, vector: Floats) -> bytes | list[float]:
        return vector.astype("<f4").tobytes() if self._as_base64 else vector.tolist()
