"""Checks what users send for an index, and turns it into what is stored.

Every way in comes through here. An error names the row, by the `name` that it is given.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import msgspec

from nearkin.arrays import Array, Floats
from nearkin.documents import Document, check_document, encode_metadata
from nearkin.errors import Invalid
from nearkin.index_record import IndexRecord
from nearkin.indexes.decoding import Json as Json
from nearkin.parsing import parse, too_many_rows
from nearkin.repeated_keys import refuse_repeated_keys
from nearkin.search.filters import Filter, parse_filter
from nearkin.settings import Settings
from nearkin.vectors import Naming, check_vectors, to_halves, wrong_length

Id = str | int
MOST_PATH_BYTES = 1024

_metadata_decoder = msgspec.json.Decoder(Document | None)
_patch_decoder = msgspec.json.Decoder(Document)
ABSENT = None, msgspec.Raw(), msgspec.Raw(b"null")  # the forms of a field that was left out


def check_row_count(count: int, limits: Settings) -> None:
    if count > limits.max_batch_rows:
        raise too_many_rows(count, limits)


def check_fit(vectors: Floats, index: IndexRecord, name: Naming) -> None:
    """Refuses vectors that do not fit the index's dimension and metric."""
    if not index.dimension:
        index.require_dense(name(0))
    if len(vectors) and vectors.shape[1] != index.dimension:
        raise wrong_length(name(0), vectors.shape[1], index.dimension, index.field_name)
    check_vectors(vectors, index.metric, name)


def stored_vectors(
    vectors: Floats, index: IndexRecord, name: Naming, takes_zeros: bool = False
) -> Array:
    """The vectors, checked, in the type that the index stores.

    With `takes_zeros`, a cosine index stores a zero vector, whose distance from any query is 1. One
    that keeps only codes still refuses it, since a code would put it nearer.
    """
    if takes_zeros and index.keep_vectors != "none":
        index = replace(index, metric="dot")  # whose checks differ only in allowing them
    if not index.dimension and not vectors.size:
        return vectors.astype(index.vector_type)
    check_fit(vectors, index, name)
    return to_halves(vectors, index.metric, name) if index.keep_vectors == "float16" else vectors


def stored_ids(ids: Sequence[Id], limits: Settings, name: Naming = "ids[{}]".format) -> list[bytes]:
    """A request's ids, whose number has a limit too."""
    check_row_count(len(ids), limits)
    return encoded_ids(ids, limits, name)


def encoded_ids(ids: Sequence[Id], limits: Settings, name: Naming) -> list[bytes]:
    encoded = [str(row_id).encode() for row_id in ids]
    for row, row_id in enumerate(encoded):
        if not 0 < len(row_id) <= limits.max_id_bytes:
            raise Invalid(
                f"{name(row)} is {len(row_id)} bytes long; an id takes 1 to {limits.max_id_bytes}"
            )
    return encoded


def stored_namespace(name: Id, limits: Settings, place: str = "namespace") -> bytes:
    """Any text that an id may be, or else empty, which is the default namespace."""
    try:
        encoded = str(name).encode()
    except UnicodeEncodeError:
        raise Invalid(f"{place} has half of a character, which UTF-8 cannot hold") from None
    if len(encoded) > limits.max_id_bytes:
        raise Invalid(
            f"{place} is {len(encoded)} bytes long; a namespace takes up to {limits.max_id_bytes}"
        )
    return encoded


def stored_metadata(raws: Sequence[Json], limits: Settings, name: Naming) -> list[bytes]:
    """Compact JSON for each row. Only one row's is held as objects at a time."""
    stored = [b""] * len(raws)
    for row, raw in enumerate(raws):
        if len(raw):
            _check_room(raw, place := name(row), limits)
            document = parse(_metadata_decoder.decode, raw, place)
            stored[row] = encode_metadata(document, place, limits)
            refuse_repeated_keys(bytes(raw), place, document)
    return stored


class Patches(Sequence[Document]):
    """Merge patches, which are checked at once, held as text, and decoded again when applied."""

    def __init__(self, raws: Sequence[Json], limits: Settings, name: Naming) -> None:
        self._raws = raws
        for row, raw in enumerate(raws):
            _check_room(raw, place := name(row), limits)
            patch = parse(_patch_decoder.decode, raw, place)
            check_document(patch, place, limits.max_metadata_depth)
            refuse_repeated_keys(bytes(raw), place, patch)

    def __len__(self) -> int:
        return len(self._raws)

    def __getitem__(self, row: Any) -> Any:
        return _patch_decoder.decode(self._raws[row])


def _check_room(raw: Json, place: str, limits: Settings) -> None:
    """Refuses, without parsing it, metadata that would be over the limit even when compact."""
    if len(raw) > (limit := limits.max_metadata_bytes):
        text = bytes(raw)
        if sum(map(text.count, b",[]{}")) > limit:
            raise Invalid(f"{place} is {len(raw)} bytes, over the limit of {limit}")


def checked_filter(raw: Json | Filter | None, limits: Settings) -> Filter | None:
    if raw is None or isinstance(raw, Filter):
        return raw
    return parse_filter(bytes(raw), limits) if len(raw) else None


def check_path(path: str, where: str, limits: Settings) -> None:
    if not 0 < len(path.encode()) <= MOST_PATH_BYTES or path.startswith("$"):
        raise Invalid(
            f"{where} takes the path of a metadata field, of 1 to {MOST_PATH_BYTES} bytes, which "
            "does not start with $"
        )
    if path.count(".") >= limits.max_metadata_depth:
        raise Invalid(f"{where} has more than {limits.max_metadata_depth} steps")
