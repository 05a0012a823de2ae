"""From a body's vectors, as numbers or base64, to a matrix. An error names the row."""

import struct
from collections.abc import Sequence

import msgspec
import numpy as np

from nearkin.arrays import Floats
from nearkin.errors import Invalid
from nearkin.index_record import IndexRecord
from nearkin.vectors import Naming, wrong_length

_vector_decoder = msgspec.json.Decoder(list[float] | bytes)


def decode_vectors(raws: Sequence[msgspec.Raw], index: IndexRecord, name: Naming) -> Floats:
    dimension, packed = index.dimension, bytearray()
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
                values = struct.pack(f"<{dimension}f", *values)
            except OverflowError:
                raise Invalid(f"{name(row)} has a value that is infinite as a float32") from None
        elif len(values) % 4:
            raise Invalid(f"{name(row)} decodes to {len(values)} bytes, which are not float32s")
        elif len(values) != 4 * dimension:
            raise wrong_length(name(row), len(values) // 4, dimension)
        packed += values
    return np.ndarray((len(raws), dimension), np.float32, packed)
