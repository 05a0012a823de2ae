"""Vectors that have a column for each value, and what shows that such columns belong together."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import Any

from nearkin.errors import Invalid
from nearkin.formats.tables.columns import Sample, filled, find_columns, folded, span
from nearkin.formats.tables.row_labels import Labels, classify_labels

Columns = tuple[str, ...]

_NUMBERED = re.compile(r"(|.*\D)(\d{1,5})(\D*)")
_AXIS = re.compile(r"(|.*[_. -])([xyzw])")
_ENOUGH_ROWS = 20


def is_numeric(cells: Sequence[Any]) -> bool:
    numbers = sum(type(cell) in (int, float, Decimal) for cell in cells)
    return numbers > 0 and 2 * numbers >= len(filled(cells))


def in_order(columns: Sequence[str]) -> Columns:
    """The columns in the order of their numbers, if they are numbered alike.

    dim_2 comes before dim_10, even in a file whose columns were sorted as text.
    """
    parts = [match for name in columns if (match := _NUMBERED.fullmatch(name))]
    if len(parts) == len(columns) and len({(part[1], part[3]) for part in parts}) == 1:
        columns = [part[0] for part in sorted(parts, key=lambda part: int(part[2]))]
    return tuple(columns)


def numbered_runs(names: Iterable[str]) -> list[Columns]:
    """Columns such as dim_0, dim_1. The numbers in sales_2023, sales_2024 are not positions."""
    names = list(names)
    runs = defaultdict[tuple[str, str], list[tuple[int, str]]](list)
    for name in names:
        if parts := _NUMBERED.fullmatch(folded(name)):
            runs[parts[1], parts[3]].append((int(parts[2]), name))
    for (prefix, suffix), run in runs.items():  # pandas reads v, v, v as v, v.1, v.2
        first = run[0][1].removesuffix(".1")
        if prefix.endswith(".") and not suffix and first != run[0][1] and first in names:
            run.append((0, first))
    return [
        tuple(name for _, name in sorted(run))
        for run in runs.values()
        if len(run) > 1 and min(run)[0] <= len(run)
    ]


def axes(names: Iterable[str]) -> Columns:
    """Columns such as x, y, z or pos_x, pos_y, if there is one set of them."""
    parts = {name: match for name in names if (match := _AXIS.fullmatch(folded(name)))}
    letters = "".join(sorted(part[2] for part in parts.values()))
    is_one_set = len({part[1] for part in parts.values()}) == 1
    return tuple(parts) if is_one_set and letters in ("xy", "xyz", "wxyz") else ()


def are_shuffled_axes(columns: Columns) -> bool:
    """Whether they stand in an order such as z, y, x, which may or may not be meant."""
    letters = "".join(folded(name)[-1:] for name in columns)
    return axes(columns) == columns and letters not in ("xy", "xyz", "xyzw", "wxyz")


def select(names: Iterable[str], wanted: str) -> Columns:
    """What vector_column names. dim_0..dim_10 has dim_2 in it, wherever that column stands."""
    names = list(names)
    found = find_columns(names, wanted, "vector_column")
    for run in numbered_runs(names) if ".." in wanted else ():
        if found[0] in run and found[-1] in run:
            by_number = run[run.index(found[0]) : run.index(found[-1]) + 1]
            if not set(by_number).issubset(found):
                return by_number
    return in_order(found)


def selector(names: Iterable[str], columns: Sequence[str]) -> str:
    """A value of vector_column that selects just these columns, for advice."""
    names, prefix = list(names), columns[0][:-1]
    endings = "".join(name[-1:] for name in columns)
    for wanted in (span(columns), re.sub(r"\d+", "[0-9]*", columns[0]), f"{prefix}[{endings}]"):
        try:
            if set(select(names, wanted)) == set(columns):
                return wanted
        except Invalid:
            continue
    return "FIRST..LAST, and leave out any between them with ignore=NAME"


def labels_among(sample: Sample, numbers: Sequence[str]) -> list[str]:
    """The columns that look like an id, a year or a class, which would outweigh coordinates."""
    whole = [name for name in numbers if all(type(cell) is int for cell in filled(sample[name]))]
    fractions = set(numbers).difference(whole)
    rows = len(sample[numbers[0]])
    counters = [
        name for name in whole if rows > 2 and classify_labels(sample[name]) is Labels.ROW_NUMBERS
    ]
    if not fractions:
        return [name for name in counters if name == numbers[0]]
    if rows >= _ENOUGH_ROWS:
        return whole
    # In a few rows, a coordinate may be whole by chance.
    largest = max(_largest(sample[name]) for name in fractions)
    return [
        name
        for name in whole
        if name in counters
        or _largest(sample[name]) > 10 * largest
        or (name == numbers[0] and len(whole) == 1 and len(set(sample[name])) == rows > 1)
    ]


def _largest(cells: Sequence[Any]) -> float:
    return max(abs(float(cell)) for cell in cells if type(cell) in (int, float, Decimal))
