"""Fields inside a column's objects, such as result.embedding, which may hold the vector."""

from collections.abc import Iterable, Iterator
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any

import msgspec

from nearkin.errors import Invalid
from nearkin.formats.rows import quoted
from nearkin.formats.tables.cells import BadCell, parse_nested
from nearkin.formats.tables.columns import Sample

FieldPath = tuple[str, ...]  # a column's name, then a key for each level of objects


@dataclass
class NestedField:
    cells: list[Any] = field(default_factory=list)
    is_repeated: bool = False  # whether one row has it in several objects of a list


def nested_fields(sample: Sample) -> dict[FieldPath, NestedField]:
    """The lists and texts at any depth. A path also goes through lists of objects."""
    fields: dict[FieldPath, NestedField] = {}
    for name, cells in sample.items():
        for cell in cells:
            for path, value, is_repeated in _leaves(name, _opened(cell)):
                found = fields.setdefault(path, NestedField())
                found.cells.append(value)
                found.is_repeated |= is_repeated
    return fields


def _leaves(name: str, cell: Any) -> Iterator[tuple[FieldPath, Any, bool]]:
    pending: list[tuple[FieldPath, Any, bool]] = [((name,), cell, False)]
    while pending:
        path, value, is_repeated = pending.pop()
        if isinstance(value, dict):
            keys = [key for key in value if key != "indices" or not _is_sparse(value)]
            pending += [((*path, str(key)), value[key], is_repeated) for key in reversed(keys)]
        elif _holds_objects(value):
            pending += [(path, item, is_repeated or len(value) > 1) for item in value]
        elif len(path) > 1 and isinstance(value, list | str):
            yield path, value, is_repeated


def find_path(sample: Sample, wanted: str) -> FieldPath:
    """The field inside a column's objects that a dotted name leads to, or () if there is none."""

    def steps(value: Any, rest: str) -> FieldPath:
        value = value[0] if _holds_objects(value) else value
        for key in value if isinstance(value, dict) else ():
            if key == rest:
                return (key,)
            if rest.startswith(f"{key}.") and (below := steps(value[key], rest[len(key) + 1 :])):
                return (key, *below)
        return ()

    holders = [name for name in sample if wanted.startswith(f"{name}.")]
    found = (steps({name: _opened(cell)}, wanted) for name in holders for cell in sample[name])
    return next(filter(None, found), ())


def with_lifted(sample: Sample, paths: Iterable[FieldPath]) -> Sample:
    """The sample with each of these fields as a column of its own, named by its path."""
    columns = dict(sample)
    for path in paths:
        records = [{path[0]: deepcopy(cell)} for cell in columns[path[0]]]
        columns[".".join(path)] = [lift(record, path) for record in records]
        columns[path[0]] = [record.get(path[0]) for record in records]
    return columns


def lift(record: dict[str, Any], path: FieldPath) -> Any:
    try:
        return take_nested(record, path)
    except BadCell:
        raise Invalid(
            f"{quoted('.'.join(path))} is in a list of several objects or in a sparse vector, so "
            "it cannot be a column; name the field that holds it"
        ) from None


def take_nested(record: dict[str, Any], path: FieldPath) -> Any:
    """Removes the value at the path, and the objects that held nothing else. None if absent."""
    was_text = isinstance(record.get(path[0]), str)
    record[path[0]] = _opened(record.get(path[0]))
    value = _take(record, path)
    if was_text and path[0] in record:
        record[path[0]] = msgspec.json.encode(record[path[0]]).decode()
    return value


def _take(holder: Any, path: FieldPath) -> Any:
    if not isinstance(holder, dict):
        return None
    key, below = path[0], path[1:]
    if not below:
        if _is_sparse(holder):
            raise BadCell("is part of a sparse vector, with indices; write the vectors as dense")
        return holder.pop(key, None)
    inner = holder.get(key)
    if _holds_objects(inner):
        if len(holder[key]) > 1:
            raise BadCell(
                f"is in a list of {len(holder[key])} objects, but a row has one vector; write a "
                "row for each, or name another column with vector_column=NAME"
            )
        inner = holder[key][0]
    value = _take(inner, below)
    if inner == {}:
        del holder[key]
    return value


def _opened(cell: Any) -> Any:
    """The cell, parsed if it is text that holds objects. Other text is not worth parsing here."""
    holds_objects = isinstance(cell, str) and cell.lstrip("[ \t\r\n").startswith("{")
    return parse_nested(cell.strip()) if holds_objects else cell


def _holds_objects(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)


def _is_sparse(holder: dict[str, Any]) -> bool:
    """Whether it is a sparse vector, as Spark, Pinecone and Qdrant write one."""
    return "values" in holder and isinstance(holder.get("indices"), list)
