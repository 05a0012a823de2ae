"""Decodes vectors from JSON: dense ones to a matrix, and sparse ones. An error names the row."""

import struct
from collections.abc import Sequence

import msgspec
import numpy as np

from nearkin.arrays import Floats
from nearkin.errors import Invalid
from nearkin.index_record import IndexRecord
from nearkin.parsing import parse
from nearkin.repeated_keys import refuse_repeated_keys
from nearkin.sparse_vectors import MOST_NONZEROS, SparseVector, too_many_nonzeros
from nearkin.vectors import Naming, wrong_length

Json = bytes | msgspec.Raw  # empty if it was left out

_sparse_decoder = msgspec.json.Decoder(SparseVector)
_vector_decoder = msgspec.json.Decoder(list[float] | bytes)


def decode_vectors(raws: Sequence[Json], index: IndexRecord, name: Naming) -> Floats:
    """Each is numbers or base64. An index with no dimension takes only those that are absent."""
    dimension, packed = index.dimension, bytearray()
    if not dimension:
        for row, raw in enumerate(raws):
            if not is_absent(raw):
                index.require_dense(name(row))
        return np.empty((len(raws), 0), np.float32)
    for row, raw in enumerate(raws):
        # Decoding a huge array would take many times its size in memory, so count it first.
        if len(raw) > 1024 + 512 * dimension and (commas := bytes(raw).count(b",")) >= dimension:
            raise wrong_length(name(row), commas + 1, dimension, index.field_name)
        try:
            values = _vector_decoder.decode(raw)
        except msgspec.DecodeError as error:
            if not len(raw):
                raise Invalid(f"{name(row)} is missing; every row has a vector") from None
            if bytes(raw).startswith(b"{") and index.vectors:
                raise Invalid(
                    f"{name(row)} is not dense; a sparse vector goes by its own name, in a row's "
                    "vectors or a search's using"
                ) from None
            raise Invalid(
                f"{name(row)} must be an array of finite numbers or a base64 string: {error}"
            ) from None
        if isinstance(values, list):
            if len(values) != dimension:
                raise wrong_length(name(row), len(values), dimension, index.field_name)
            try:
                values = struct.pack(f"<{dimension}f", *values)
            except OverflowError:
                raise Invalid(f"{name(row)} has a value that is infinite as a float32") from None
        elif len(values) % 4:
            raise Invalid(f"{name(row)} decodes to {len(values)} bytes, which are not float32s")
        elif len(values) != 4 * dimension:
            raise wrong_length(name(row), len(values) // 4, dimension, index.field_name)
        packed += values
    return np.ndarray((len(raws), dimension), np.float32, packed)


def is_absent(raw: Json) -> bool:
    return len(raw) <= 4 and bytes(raw) in (b"", b"null")


def decode_sparse(raw: Json, where: str) -> SparseVector:
    # As with a dense vector, a huge one is counted before it is decoded.
    if len(raw) > 4 * MOST_NONZEROS and bytes(raw).count(b",") >= 2 * MOST_NONZEROS:
        raise too_many_nonzeros(where)
    vector = parse(_sparse_decoder.decode, raw, where)
    if bytes(raw).count(b":") > 2:
        refuse_repeated_keys(bytes(raw), where)
    vector.check(where)
    return vector
