"""Qdrant's vectors, and the names and distances of their fields."""

from typing import Literal

import numpy as np
from msgspec import Raw

from nearkin.api.qdrant.bodies import decode_lazily, first_byte, unsupported
from nearkin.api.qdrant.names import stored_name
from nearkin.arrays import Floats, Metric
from nearkin.errors import Invalid
from nearkin.index_record import UNNAMED, IndexRecord
from nearkin.indexes.decoding import is_absent

Distance = Literal["Cosine", "Euclid", "Dot", "Manhattan"]
METRICS: dict[Distance, Metric] = {"Cosine": "cosine", "Euclid": "l2", "Dot": "dot"}


def field_named(name: str | None, index: IndexRecord) -> str:
    """The engine's name for one of the collection's vectors. None is the unnamed one."""
    field = stored_name(name or UNNAMED)
    if field not in index.vectors and (field or not index.dimension):
        raise Invalid(f"Not existing vector name error: {(name or UNNAMED)[:200]}")
    return field


def by_field(sent: Raw, index: IndexRecord, place: str) -> dict[str, Raw]:
    """A point's vectors by field. `sent` is the unnamed vector, or an object of named ones."""
    if is_absent(sent):
        raise Invalid(f"{place} is missing; a point that has no vector takes {{}}")
    is_named = first_byte(sent) == b"{"
    named = decode_lazily(sent, dict[str, Raw], place) if is_named else {UNNAMED: sent}
    if "model" in named and "model" not in index.vectors:
        raise _no_inference()
    for vector in named.values():
        check_plain(vector)
    return {field_named(name, index): vector for name, vector in named.items()}


def check_plain(vector: Raw) -> None:
    """Refuses a multivector, and a text or an image for the server to embed."""
    start = b"".join(bytes(memoryview(vector)[:64]).split())
    if start.startswith(b"[["):
        raise unsupported("multivectors")
    if start.startswith(b"{") and b'"model"' in bytes(vector):
        raise _no_inference()


def normalized(vector: Floats) -> Floats:
    """A cosine vector as Qdrant stores it: with length 1, unless it is zero."""
    direction: Floats = vector / (np.linalg.norm(vector) or 1)
    return direction


def _no_inference() -> Invalid:
    return unsupported("inference", "embed texts and images in the client, and send vectors")
