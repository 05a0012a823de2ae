"""Which of a table's columns hold the id, the vector and the metadata, from its first rows."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from nearkin.errors import Invalid
from nearkin.formats.columns import (
    ID_NAMES,
    Sample,
    counts_rows,
    filled,
    find_columns,
    folded,
    span,
)
from nearkin.formats.rows import Layout, Source, listed
from nearkin.formats.vector_columns import find_vector, named_vector

# What pandas calls an index that has no name.
_PANDAS_INDEX = re.compile(r"|Unnamed: 0(\.\d+)?|__index_level_0__")


@dataclass(frozen=True)
class Roles:
    dimension: int
    id: str | None
    vector: tuple[str, ...]
    is_list: bool  # whether the vector is one column of lists
    metadata: str | None  # the column whose objects are unpacked
    ignored: frozenset[str]
    renamed: Mapping[str, str]

    def layout(self) -> Layout:
        return Layout(self.dimension, self.id, span(self.vector))


def choose_roles(sample: Sample, source: Source, has_names: bool = True) -> Roles:
    options = source.options
    if not any(map(len, sample.values())):
        raise Invalid("the file holds no rows")
    ignored = {name for wanted in options.ignore for name in find_columns(sample, wanted, "ignore")}
    names = [name for name in sample if name not in ignored]
    id_name = _column_for(names, options.id_column, "id_column", ID_NAMES)
    metadata = _column_for(
        names, options.metadata_column, "metadata_column", ("metadata", "metadatas")
    )
    renamed: dict[str, str] = {}
    for name in filter(_PANDAS_INDEX.fullmatch, names):
        cells = sample[name]
        if name == id_name or counts_rows(cells):
            ignored.add(name)
        elif id_name is options.id_column is None and _are_distinct_texts(cells):
            id_name = name
        else:  # as ids, one file's row labels would replace the rows of another
            renamed[name] = name or "unnamed" if "index" in sample or renamed else "index"
    taken = {id_name, metadata, *ignored, *renamed}
    rest = {name: sample[name] for name in names if name not in taken}
    if options.vector_column:
        vector = named_vector(rest, options.vector_column)
    else:
        vector = find_vector(rest, source, has_names)
    taken.update(vector.columns)
    others = [name for name in rest if name not in taken and filled(rest[name])]
    if others and not has_names and options.id_column is None:
        raise Invalid(
            f"the file has no header to say which column is the id; set id_column={others[0]} or "
            "another, or leave id_column= empty to number the rows"
        )
    return Roles(
        vector.dimension,
        id_name,
        vector.columns,
        vector.is_list,
        metadata or (None if options.metadata_column == "" else "metadata"),
        frozenset(ignored - {id_name}),
        renamed,
    )


def _column_for(
    names: list[str], wanted: str | None, option: str, usual: Sequence[str]
) -> str | None:
    if wanted is None:
        by_key = ([name for name in names if folded(name) == key] for key in usual)
        found = next(filter(None, by_key), [])
    else:
        found = find_columns(names, wanted, option) if wanted else []
    if len(found) > 1:
        raise Invalid(f"the file has the columns {listed(found)}; choose one with {option}=NAME")
    return found[0] if found else None


def _are_distinct_texts(cells: Sequence[Any]) -> bool:
    return all(isinstance(cell, str) for cell in cells) and len(set(cells)) == len(cells)
