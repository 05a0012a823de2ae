"""From stored rows to a response, within the limits on its size and on memory.

Each row or list of hits is encoded as soon as it is made. So little is held as objects, and no
single call keeps the GIL for long.
"""

from collections.abc import Iterable, Sequence

import msgspec
from fastapi import Response
from msgspec import Raw

from nearkin.api.admission.capacity import current_share
from nearkin.api.bodies import wire
from nearkin.documents import choose_fields, decode_metadata
from nearkin.errors import Invalid
from nearkin.indexes.reading import Row, vectors_of
from nearkin.settings import Settings

_MOST_FIELDS = 256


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


class Presenter:
    """Gives rows the fields that a request asked for."""

    def __init__(
        self, fields: bool | list[str], with_vectors: bool | str, limits: Settings
    ) -> None:
        if isinstance(fields, list) and len(fields) > _MOST_FIELDS:
            raise Invalid(f"include_metadata names over {_MOST_FIELDS} fields; send true instead")
        self.with_metadata, self.with_vectors = fields is not False, with_vectors
        self._paths = fields if isinstance(fields, list) else None
        self._limit = self._room = limits.max_response_bytes

    def encode(self, part: msgspec.Struct) -> bytes:
        encoded = msgspec.json.encode(part)
        self._room -= len(encoded)
        if self._room < 0:
            raise Invalid(
                f"the answer would be over the limit of {self._limit} bytes; ask for fewer rows, "
                "or leave out their vectors or metadata"
            )
        current_share.get().take(len(encoded))
        return encoded

    def metadata(self, stored: list[bytes]) -> list[Raw]:
        if self._paths is not None:
            chosen = (choose_fields(decode_metadata(text), self._paths) for text in stored)
            stored = list(map(msgspec.json.encode, chosen))
        return [Raw(text or b"{}") for text in stored]

    def complete(self, items: Iterable[wire.Item | wire.Hit], rows: Sequence[Row]) -> list[bytes]:
        encoded, vectors = [], vectors_of(rows)
        for item, row in zip(items, rows, strict=True):
            if self.with_metadata:
                [item.metadata] = self.metadata([row.metadata()])
            if self.with_vectors:
                vector, as_base64 = next(vectors), self.with_vectors == "base64"
                item.vector = vector.astype("<f4").tobytes() if as_base64 else vector.tolist()
                if not row.segment.is_lossless:
                    item.approximate = True
            encoded.append(self.encode(item))
        return encoded

    def items(self, rows: Sequence[Row]) -> list[bytes]:
        return self.complete((wire.Item(row.id().decode()) for row in rows), rows)
