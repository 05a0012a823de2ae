"""Checks the vectors that rows have by name, and turns them into what is stored."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

import msgspec
import numpy as np

from nearkin.arrays import Array
from nearkin.index_record import UNNAMED, IndexRecord
from nearkin.indexes.checks import stored_vectors
from nearkin.indexes.decoding import Json, decode_sparse, decode_vectors, is_absent
from nearkin.parsing import parse
from nearkin.repeated_keys import refuse_repeated_keys
from nearkin.storage.segments.builder import SegmentBuilder
from nearkin.storage.segments.dense_builder import DenseBuilder
from nearkin.storage.segments.sparse import columns_of
from nearkin.vectors import Naming


class NamedVectors(msgspec.Struct, gc=False):
    """One row's named vectors, as they are stored."""

    dense: dict[str, Array] = {}
    sparse: dict[str, bytes] = {}  # as `SparseVector.pack` gives each
    lacks_unnamed: bool = False  # so what the write's matrix has for this row is passed over

    def __bool__(self) -> bool:
        return bool(self.dense or self.sparse or self.lacks_unnamed)

    def update(self, other: "NamedVectors") -> None:
        self.dense |= other.dense
        self.sparse |= other.sparse


_decoder = msgspec.json.Decoder(dict[str, msgspec.Raw])


def stored_named(
    raws: Sequence[Json], index: IndexRecord, name: Naming, takes_zeros: bool = False
) -> list[NamedVectors]:
    """Each row's named vectors, or an empty list if no row has any. A null one is left out."""
    if not any(raws):
        return []
    given = [_given(raw, index, name(n)) for n, raw in enumerate(raws)]
    return stored_fields(given, index, name, takes_zeros)


def stored_fields(
    given: Sequence[Mapping[str, Json]], index: IndexRecord, name: Naming, takes_zeros: bool = False
) -> list[NamedVectors]:
    """Each row's vectors, as `stored_vectors` checks them.

    Requires that the index has each row's fields, among which may be the unnamed one.
    """
    rows = [NamedVectors() for _ in given]
    dense = defaultdict[str, dict[int, Json]](dict)
    for row, fields in enumerate(given):
        for key, vector in fields.items():
            if index.is_dense(key):
                dense[key][row] = vector
            else:
                rows[row].sparse[key] = decode_sparse(vector, f"{name(row)}.{key}").pack()
    for key, column in dense.items():
        matrix = _matrix(column, index.using(key), name, takes_zeros)
        for row, stored in zip(column, matrix, strict=True):
            rows[row].dense[key] = stored
    return rows


def _given(raw: Json, index: IndexRecord, where: str) -> dict[str, Json]:
    if is_absent(raw):
        return {}
    given = parse(_decoder.decode, raw, where)
    for key in given:
        index.require_vector(key, where)
    refuse_repeated_keys(bytes(raw), where, given)
    return {key: vector for key, vector in given.items() if not is_absent(vector)}


def _matrix(
    column: dict[int, Json], field: IndexRecord, name_of_row: Naming, takes_zeros: bool
) -> Array:
    rows = list(column)

    def name(at: int) -> str:
        return f"{name_of_row(rows[at])}.{field.field_name}".removesuffix(".")

    vectors = decode_vectors(list(column.values()), field, name)
    return stored_vectors(vectors, field, name, takes_zeros)


def with_named(builder: SegmentBuilder, rows: Sequence[NamedVectors]) -> SegmentBuilder:
    names = {name for row in rows for name in row.dense}
    dense = {name: DenseBuilder.of([row.dense.get(name) for row in rows]) for name in names}
    if any(row.lacks_unnamed for row in rows):
        unnamed, is_held = builder.dense[UNNAMED], np.array([not r.lacks_unnamed for r in rows])
        assert isinstance(unnamed.vectors, np.ndarray)
        dense[UNNAMED] = replace(unnamed, vectors=unnamed.vectors[is_held], is_held=is_held)
    sparse = columns_of([row.sparse for row in rows])
    return replace(builder, dense={**builder.dense, **dense}, sparse=sparse)
