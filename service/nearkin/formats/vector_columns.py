"""Which of a table's columns make the vector.

A column's kind goes by most of its cells, so that a bad cell is reported as one, and does not
quietly turn its column into metadata.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from decimal import Decimal
from statistics import mode
from typing import Any, NamedTuple

from nearkin.errors import Invalid
from nearkin.formats.cells import is_bracketed, vector_length
from nearkin.formats.columns import Sample, counts_rows, filled, find_columns, folded, span
from nearkin.formats.rows import Source, listed, quoted

VECTOR_NAME = re.compile(r"vector|embedding|(^|[^a-z])(vec|emb|embed)s?($|[^a-z])|^values$")
_PLAIN_VECTOR_NAME = re.compile(r"(vector|embedding|vec|emb)s?")
_KEY_NAME = re.compile(r"(?i:(^|[_ .-])id)$|[a-z]I[Dd]$")
_NUMBERED = re.compile(r"(|.*\D)(\d{1,5})(\D*)")
_ENOUGH_ROWS = 20


class VectorColumns(NamedTuple):
    columns: tuple[str, ...]
    dimension: int
    is_list: bool


def named_vector(sample: Sample, wanted: str) -> VectorColumns:
    columns = find_columns(sample, wanted, "vector_column")
    if len(columns) > 1 or _is_numeric(sample[columns[0]]):
        return _in_order(columns)
    # With no good cell to measure, the first row's error says what is wrong with them.
    return _as_list(columns[0], sample[columns[0]]) or VectorColumns((columns[0],), 0, True)


def find_vector(sample: Sample, source: Source, has_names: bool) -> VectorColumns:
    """The first of these kinds that fits: lists named as vectors; other lists, and numbered
    columns; all the numeric columns; numbers in one cell with no brackets."""
    named, lists, bare = [], [], []
    for name, cells in sample.items():
        if _is_numeric(cells) or not (values := filled(cells)):
            continue
        is_named = VECTOR_NAME.search(folded(name)) and not _KEY_NAME.search(name)
        has_brackets = 2 * sum(map(is_bracketed, values)) >= len(values)
        found = _as_list(name, cells)
        if has_brackets and is_named:
            named.append(found or VectorColumns((name,), 0, True))
        elif found and (has_brackets or (is_named and found.dimension > 1)):
            lists.append(found)
        elif found and re.search("[ ,]", str(values[0])):
            bare.append(found)
    numbers = [n for n, cells in sample.items() if _is_numeric(cells) and not _KEY_NAME.search(n)]
    numbered = _numbered_runs(sample) if has_names else []
    runs = [run for run in numbered if _is_numeric([c for n in run.columns for c in sample[n]])]
    every = [_in_order(numbers)] if numbers else []
    # What was meant for the vector must fail as one, and not give way to a price and a rating.
    spoilt = [
        VectorColumns((name,), 0, True)
        for name, cells in sample.items()
        if _PLAIN_VECTOR_NAME.fullmatch(folded(name)) and not _is_numeric(cells)
    ] + [run for run in numbered if run not in runs and set(run.columns).intersection(numbers)]
    if len(runs) == 1 and 2 * runs[0].dimension < len(numbers):  # as in a, b, c, score1, score2
        runs += every
    for candidates in (named, lists + runs, spoilt[:1], every, bare):
        fitting = [found for found in candidates if source.dimension in (None, found.dimension)]
        if candidates is named:  # a wrong length is no reason to take another column for it
            fitting = fitting or named
        if len(fitting) > 1:
            options = " or ".join(f"vector_column={span(found.columns)}" for found in fitting[:4])
            raise Invalid(
                f"the file has more than one column of vectors; choose with {options}, and leave "
                "out any that should not become metadata with ignore=NAME"
            )
        if fitting:
            if candidates is every and source.dimension is None:
                _check_alike(sample, numbers)
            return fitting[0]
        if candidates and candidates[0].is_list:
            return candidates[0]
    if numbers:
        raise Invalid(
            f"the file has {len(numbers)} numeric columns ({listed(numbers)}), but this index has "
            f"dimension {source.dimension}; say which make the vector with "
            "vector_column=FIRST..LAST, or which is the id with id_column=NAME"
        )
    raise Invalid(
        f"none of the columns {listed(list(sample))} holds vectors: a list of numbers in each row, "
        "or a number in each of several columns. If one does, name it with vector_column=NAME"
    )


def _is_numeric(cells: Sequence[Any]) -> bool:
    numbers = sum(type(cell) in (int, float, Decimal) for cell in cells)
    return numbers > 0 and 2 * numbers >= len(filled(cells))


def _as_list(name: str, cells: Sequence[Any]) -> VectorColumns | None:
    lengths = [length for length in map(vector_length, filled(cells)[:_ENOUGH_ROWS]) if length]
    return (
        VectorColumns((name,), mode(lengths), True) if lengths and not _is_numeric(cells) else None
    )


def _in_order(columns: Sequence[str]) -> VectorColumns:
    """dim_2 comes before dim_10, even in a file whose columns were sorted as text."""
    parts = [match for name in columns if (match := _NUMBERED.fullmatch(name))]
    if len(parts) == len(columns) and len({(part[1], part[3]) for part in parts}) == 1:
        columns = [part[0] for part in sorted(parts, key=lambda part: int(part[2]))]
    return VectorColumns(tuple(columns), len(columns), False)


def _numbered_runs(sample: Sample) -> list[VectorColumns]:
    """Columns such as dim_0, dim_1, ..."""
    runs = defaultdict(list)
    for name in sample:
        if parts := _NUMBERED.fullmatch(folded(name)):
            runs[parts[1], parts[3]].append(name)
    for (prefix, suffix), run in runs.items():  # pandas reads v, v, v as v, v.1, v.2
        first = run[0].removesuffix(".1")
        if prefix.endswith(".") and not suffix and first != run[0] and first in sample:
            run.insert(0, first)
    return [_in_order(run) for run in runs.values() if len(run) > 1]


def _largest(cells: Sequence[Any]) -> float:
    return max(abs(float(cell)) for cell in cells if type(cell) in (int, float, Decimal))


def _stands_out(cells: Sequence[Any], largest_other: float) -> bool:
    return _largest(cells) > 10 * largest_other or (len(cells) > 2 and counts_rows(cells))


def _check_alike(sample: Sample, numbers: list[str]) -> None:
    """A year or a label among the coordinates would outweigh them."""
    whole, fractions = list[str](), list[str]()
    for name in numbers:
        is_whole = all(type(cell) is int for cell in filled(sample[name]))
        (whole if is_whole else fractions).append(name)
    if fractions and len(sample[numbers[0]]) < _ENOUGH_ROWS:  # a few may be whole by chance
        largest = max(map(_largest, (sample[name] for name in fractions)))
        whole = [name for name in whole if _stands_out(sample[name], largest)]
    if whole and fractions:
        raise Invalid(
            f"of the numeric columns, {listed(whole)} hold only whole numbers and may not be part "
            f"of the vector; say which are, such as with vector_column={span(fractions)}"
        )
    if len(numbers) == 1:
        raise Invalid(
            f"the file has no column of vectors, and only {quoted(numbers[0])} is numeric; name "
            "the vector's column with vector_column=NAME"
        )
