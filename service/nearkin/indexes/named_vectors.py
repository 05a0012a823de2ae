"""Checks the vectors that rows have by name, and turns them into what is stored."""

from collections.abc import Sequence

import msgspec

from nearkin.errors import Invalid
from nearkin.index_record import IndexRecord
from nearkin.indexes.decoding import Json, decode_sparse, is_absent
from nearkin.parsing import parse
from nearkin.repeated_keys import refuse_repeated_keys
from nearkin.vectors import Naming

# Of one row, as `SparseVector.pack` gives each.
NamedVectors = dict[str, bytes]

_decoder = msgspec.json.Decoder(dict[str, msgspec.Raw])


def check_vector_name(name: str, index: IndexRecord, where: str) -> None:
    if name not in index.vectors:
        known = ", ".join(map(repr, index.vectors)) or "none"
        raise Invalid(
            f"{where} names {name[:200]!r}, which is not one of this index's vectors; it was "
            f"created with {known}"
        )


def stored_named(raws: Sequence[Json], index: IndexRecord, name: Naming) -> list[NamedVectors]:
    """Empty if no row has any."""
    if not any(raws):
        return []
    return [row_vectors(raw, index, name(row)) for row, raw in enumerate(raws)]


def row_vectors(raw: Json, index: IndexRecord, where: str) -> NamedVectors:
    """A vector that is null is one that the row lacks."""
    if is_absent(raw):
        return {}
    given, stored = parse(_decoder.decode, raw, where), {}
    for key, vector in given.items():
        check_vector_name(key, index, where)
        if not is_absent(vector):
            stored[key] = decode_sparse(vector, f"{where}.{key}").pack()
    refuse_repeated_keys(bytes(raw), where, given)
    return stored
