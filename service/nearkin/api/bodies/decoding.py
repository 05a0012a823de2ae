"""From a body's raw fields to checked values, with errors that name the row or field."""

import struct
from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np

from nearkin.arrays import Array, Floats
from nearkin.documents import Document, check_document, encode_metadata, refuse_repeated_keys
from nearkin.errors import Invalid
from nearkin.parsing import parse, too_many_rows
from nearkin.search.filters import Filter, parse_filter
from nearkin.settings import Settings
from nearkin.storage.catalogue import IndexRecord
from nearkin.vectors import Naming, check_vectors, to_halves, wrong_length

_vector_decoder = msgspec.json.Decoder(list[float] | bytes)
_metadata_decoder = msgspec.json.Decoder(Document | None)
_patch_decoder = msgspec.json.Decoder(Document)


def check_row_count(count: int, limits: Settings) -> None:
    if count > limits.max_batch_rows:
        raise too_many_rows(count, limits)


def decode_vectors(raws: Sequence[msgspec.Raw], index: IndexRecord, name: Naming) -> Floats:
    dimension, packed = index.dimension, bytearray()
    layout = f"<{dimension}f"
    for row, raw in enumerate(raws):
        # Decoding a huge array would take many times its size in memory, so count it first.
        if len(raw) > 1024 + 512 * dimension and (commas := bytes(raw).count(b",")) >= dimension:
            raise wrong_length(name(row), commas + 1, dimension)
        try:
            values = _vector_decoder.decode(raw)
        except msgspec.DecodeError as error:
            raise Invalid(
                f"{name(row)} must be an array of finite numbers or a base64 string: {error}"
            ) from None
        if isinstance(values, list):
            if len(values) != dimension:
                raise wrong_length(name(row), len(values), dimension)
            try:
                values = struct.pack(layout, *values)
            except OverflowError:
                raise Invalid(f"{name(row)} has a value that is infinite as a float32") from None
        elif len(values) % 4:
            raise Invalid(f"{name(row)} decodes to {len(values)} bytes, which are not float32s")
        elif len(values) != 4 * dimension:
            raise wrong_length(name(row), len(values) // 4, dimension)
        packed += values
    vectors = np.frombuffer(packed, np.float32).reshape(len(raws), dimension)
    check_vectors(vectors, index.metric, name)
    return vectors


def as_stored(vectors: Floats, index: IndexRecord, name: Naming) -> Array:
    return to_halves(vectors, index.metric, name) if index.keep_vectors == "float16" else vectors


def decode_ids(ids: Sequence[str | int], limits: Settings, name: Naming) -> list[bytes]:
    check_row_count(len(ids), limits)
    encoded = [str(row_id).encode() for row_id in ids]
    for row, row_id in enumerate(encoded):
        if not 0 < len(row_id) <= limits.max_id_bytes:
            raise Invalid(
                f"{name(row)} is {len(row_id)} bytes long; an id takes 1 to {limits.max_id_bytes}"
            )
    return encoded


def decode_metadata(raws: Sequence[msgspec.Raw], limits: Settings, name: Naming) -> list[bytes]:
    """As it is stored. Only one row's is held as objects at a time."""
    stored = [b""] * len(raws)
    for row, raw in enumerate(raws):
        if len(raw):
            _check_room(raw, place := name(row), limits)
            document = parse(_metadata_decoder.decode, raw, place)
            stored[row] = encode_metadata(document, place, limits)
            refuse_repeated_keys(bytes(raw), place, document)
    return stored


class Patches(Sequence[Document]):
    """Checked at once, but held as text, and decoded again when each is applied."""

    def __init__(self, raws: Sequence[msgspec.Raw], limits: Settings, name: Naming) -> None:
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


def _check_room(raw: msgspec.Raw, place: str, limits: Settings) -> None:
    """Refuses unread what would be over the limit even with no space or escape in it."""
    if len(raw) > (limit := limits.max_metadata_bytes):
        text = bytes(raw)
        if sum(map(text.count, b",[]{}")) > limit:
            raise Invalid(f"{place} is {len(raw)} bytes, over the limit of {limit}")


def decode_filter(raw: msgspec.Raw, limits: Settings) -> Filter | None:
    return parse_filter(bytes(raw), limits) if len(raw) else None
