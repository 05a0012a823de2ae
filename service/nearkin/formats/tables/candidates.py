"""How much each column, or field inside a column's objects, looks like a vector.

A column's kind goes by most of its cells, so that a bad cell is reported as one, and does not
quietly turn its column into metadata.
"""

import re
from collections.abc import Mapping, Sequence
from enum import Enum, auto
from statistics import mode
from typing import Any, NamedTuple

from nearkin.formats.tables.cells import is_bracketed, vector_length
from nearkin.formats.tables.columns import Sample, filled, folded
from nearkin.formats.tables.loose_columns import Columns, is_numeric
from nearkin.formats.tables.nested import FieldPath, NestedField

VECTOR_NAME = re.compile(r"vector|embedding|(^|[^a-z])(vec|emb|embed)s?($|[^a-z])|^values$")
PLAIN_VECTOR_NAME = re.compile(r"(vector|embedding|vec|emb)s?")
KEY_NAME = re.compile(r"(?i:(^|[_ .-])id)$|[a-z]I[Dd]$")
# As in embedding_shape, which is about a vector.
_ABOUT_A_VECTOR = re.compile(r"[_ .-](ids?|indices|mask|model|name|shape|size|tokens|type)$")
_MEASURED_CELLS = 20
# Fewer whole numbers than this, with no brackets, may be a phone number or a date.
PLAINLY_A_VECTOR = 8


class VectorColumns(NamedTuple):
    """Where a table may have its vectors: in one column of lists, or a column for each value."""

    columns: Columns
    dimension: int  # 0 if no cell can be measured; the first row's error then says why
    is_list: bool
    path: FieldPath = ()  # of a list that is inside a column's objects


class Kind(Enum):
    NAMED = auto()  # lists, under a name such as embedding
    NAMED_NESTED = auto()
    LISTS = auto()
    BARE = auto()  # several numbers in a cell, with no brackets
    BARE_DOUBTFUL = auto()
    NUMBERS = auto()
    OTHER = auto()


class Column(NamedTuple):
    kind: Kind
    as_list: VectorColumns


def measure(path: FieldPath, cells: Sequence[Any]) -> VectorColumns:
    lengths = [length for length in map(vector_length, filled(cells)[:_MEASURED_CELLS]) if length]
    dimension = mode(lengths) if lengths else 0
    return VectorColumns((".".join(path),), dimension, True, path if len(path) > 1 else ())


def classify_columns(
    sample: Sample, nested: Mapping[FieldPath, NestedField]
) -> dict[FieldPath, Column]:
    columns: dict[FieldPath, Column] = {
        (name,): _classify((name,), cells) for name, cells in sample.items()
    }
    for path, field in nested.items():
        column = _classify(path, field.cells)
        first = [cell for cell in field.cells if cell][:_MEASURED_CELLS]
        alike = sum(vector_length(cell) == column.as_list.dimension for cell in first)
        if column.kind is Kind.NAMED_NESTED or (2 * alike > len(first) and not field.is_repeated):
            columns[path] = column
    return columns


def _classify(path: FieldPath, cells: Sequence[Any]) -> Column:
    values = [cell for cell in cells if cell not in (None, [], "[]", "{}")]
    found = measure(path, values)
    if is_numeric(cells):
        return Column(Kind.NUMBERS, found)
    is_named = _has_vector_name(path)
    has_brackets = bool(values) and 2 * sum(map(is_bracketed, values)) >= len(values)
    if has_brackets and is_named:
        return Column(Kind.NAMED_NESTED if found.path else Kind.NAMED, found)
    if (has_brackets and found.dimension) or (is_named and found.dimension > 1):
        return Column(Kind.LISTS, found)
    values = values[:_MEASURED_CELLS]
    bare = [
        cell
        for cell in values
        if isinstance(cell, str) and re.search(r"[\s,;|]", cell) and vector_length(cell) > 1
    ]
    if not bare or 2 * len(bare) < len(values):
        return Column(Kind.OTHER, found)
    is_plain = found.dimension >= PLAINLY_A_VECTOR or any(
        "." in cell and not re.fullmatch(r"-?\d{1,3}(,\d{3})+\.\d+", cell) for cell in bare
    )
    return Column(Kind.BARE if is_plain else Kind.BARE_DOUBTFUL, found)


def _has_vector_name(path: FieldPath) -> bool:
    """Whether a column or a field is named as a vector is.

    Inside an object, `values` could be those of anything but an embedding.
    """
    name = folded(path[-1])
    if KEY_NAME.search(path[-1]) or _ABOUT_A_VECTOR.search(name):
        return False
    if len(path) > 1 and PLAIN_VECTOR_NAME.fullmatch(folded(path[-2])):
        return True
    is_vague = len(path) > 1 and name == "values"
    return bool(VECTOR_NAME.search(name)) and not is_vague
