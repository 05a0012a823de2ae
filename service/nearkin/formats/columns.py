"""Which of a table's columns hold the id, the vector and the metadata, from its first rows.

A column's kind goes by most of its cells, so that a bad cell is reported as one, and does not
quietly turn its column into metadata.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from fnmatch import fnmatchcase
from statistics import mode
from typing import Any, NamedTuple

from nearkin.errors import Invalid
from nearkin.formats.cells import is_bracketed, vector_length
from nearkin.formats.rows import Layout, Source, listed, quoted

ID_NAMES = ("id", "_id", "ids")
VECTOR_NAME = re.compile(r"vector|embedding|(^|[^a-z])(vec|emb|embed)s?($|[^a-z])|^values$")
_PLAIN_VECTOR_NAME = re.compile(r"(vector|embedding|vec|emb)s?")
_KEY_NAME = re.compile(r"(?i:(^|[_ .-])id)$|[a-z]I[Dd]$")
_NUMBERED = re.compile(r"(|.*\D)(\d{1,5})(\D*)")
# What pandas calls an index that has no name.
_PANDAS_INDEX = re.compile(r"|Unnamed: 0(\.\d+)?|__index_level_0__")
_ENOUGH_ROWS = 20

Sample = Mapping[str, Sequence[Any]]  # each column's first cells, with None for an empty one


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
        return Layout(self.dimension, self.id, _span(self.vector))


class _Candidate(NamedTuple):
    columns: tuple[str, ...]
    dimension: int
    is_list: bool


def choose_roles(sample: Sample, source: Source, has_names: bool = True) -> Roles:
    options = source.options
    if not any(map(len, sample.values())):
        raise Invalid("the file holds no rows")
    ignored = {name for wanted in options.ignore for name in _find(sample, wanted, "ignore")}
    names = [name for name in sample if name not in ignored]
    id_name = _named(names, options.id_column, "id_column", ID_NAMES)
    metadata = _named(names, options.metadata_column, "metadata_column", ("metadata", "metadatas"))
    renamed: dict[str, str] = {}
    for name in filter(_PANDAS_INDEX.fullmatch, names):
        cells = sample[name]
        if name == id_name or _counts_rows(cells):
            ignored.add(name)
        elif id_name is options.id_column is None and _are_distinct_texts(cells):
            id_name = name
        else:  # as ids, one file's row labels would replace the rows of another
            renamed[name] = name or "unnamed" if "index" in sample or renamed else "index"
    taken = {id_name, metadata, *ignored, *renamed}
    rest = {name: sample[name] for name in names if name not in taken}
    if options.vector_column:
        vector = _chosen_vector(rest, options.vector_column)
    else:
        vector = _find_vector(rest, source, has_names)
    taken.update(vector.columns)
    others = [name for name in rest if name not in taken and _filled(rest[name])]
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


def check_distinct(names: Iterable[str]) -> None:
    seen = set()
    for name in names:
        if name in seen:
            raise Invalid(f"the file has two columns named {quoted(name)}; rename one")
        seen.add(name)


def matches(name: str, pattern: str) -> bool:
    return name == pattern or fnmatchcase(_folded(name), _folded(pattern))


def _folded(name: str) -> str:
    return name.strip().casefold()


def _span(columns: Sequence[str]) -> str:
    return columns[0] if len(columns) == 1 else f"{columns[0]}..{columns[-1]}"


def _find(columns: Iterable[str], wanted: str, option: str) -> list[str]:
    """By name, by a pattern such as dim_*, or by a range such as x..z."""
    names = list(columns)
    if wanted in names:
        return [wanted]
    if found := [name for name in names if _folded(name) == _folded(wanted)]:
        return found
    first, dots, last = wanted.partition("..")
    if dots and first and last:
        start, stop = (names.index(_find(names, end, option)[0]) for end in (first, last))
        found = names[start : stop + 1]
    else:
        found = [name for name in names if matches(name, wanted)]
    if not found:
        raise Invalid(f"{option} is {quoted(wanted)}, but the columns are {listed(names)}")
    return found


def _named(names: list[str], wanted: str | None, option: str, usual: Sequence[str]) -> str | None:
    if wanted is None:
        by_key = ([name for name in names if _folded(name) == key] for key in usual)
        found = next(filter(None, by_key), [])
    else:
        found = _find(names, wanted, option) if wanted else []
    if len(found) > 1:
        raise Invalid(f"the file has the columns {listed(found)}; choose one with {option}=NAME")
    return found[0] if found else None


def _filled(cells: Sequence[Any]) -> list[Any]:
    return [cell for cell in cells if cell is not None]


def _counts_rows(cells: Sequence[Any]) -> bool:
    counts = (list(range(first, first + len(cells))) for first in (0, 1))
    return list(cells) in counts


def _are_distinct_texts(cells: Sequence[Any]) -> bool:
    return all(isinstance(cell, str) for cell in cells) and len(set(cells)) == len(cells)


def _is_numeric(cells: Sequence[Any]) -> bool:
    numbers = sum(type(cell) in (int, float, Decimal) for cell in cells)
    return numbers > 0 and 2 * numbers >= len(_filled(cells))


def _as_list(name: str, cells: Sequence[Any]) -> _Candidate | None:
    lengths = [length for length in map(vector_length, _filled(cells)[:_ENOUGH_ROWS]) if length]
    return _Candidate((name,), mode(lengths), True) if lengths and not _is_numeric(cells) else None


def _in_order(columns: Sequence[str]) -> _Candidate:
    """dim_2 comes before dim_10, even in a file whose columns were sorted as text."""
    parts = [match for name in columns if (match := _NUMBERED.fullmatch(name))]
    if len(parts) == len(columns) and len({(part[1], part[3]) for part in parts}) == 1:
        columns = [part[0] for part in sorted(parts, key=lambda part: int(part[2]))]
    return _Candidate(tuple(columns), len(columns), False)


def _chosen_vector(sample: Sample, wanted: str) -> _Candidate:
    columns = _find(sample, wanted, "vector_column")
    if len(columns) > 1 or _is_numeric(sample[columns[0]]):
        return _in_order(columns)
    # With no good cell to measure, the first row's error says what is wrong with them.
    return _as_list(columns[0], sample[columns[0]]) or _Candidate((columns[0],), 0, True)


def _find_vector(sample: Sample, source: Source, has_names: bool) -> _Candidate:
    """The first of these kinds that fits: lists named as vectors; other lists, and numbered
    columns; all the numeric columns; numbers in one cell with no brackets."""
    named, lists, bare = [], [], []
    for name, cells in sample.items():
        if _is_numeric(cells) or not (filled := _filled(cells)):
            continue
        is_named = VECTOR_NAME.search(_folded(name)) and not _KEY_NAME.search(name)
        has_brackets = 2 * sum(map(is_bracketed, filled)) >= len(filled)
        found = _as_list(name, cells)
        if has_brackets and is_named:
            named.append(found or _Candidate((name,), 0, True))
        elif found and (has_brackets or (is_named and found.dimension > 1)):
            lists.append(found)
        elif found and re.search("[ ,]", str(filled[0])):
            bare.append(found)
    numbers = [n for n, cells in sample.items() if _is_numeric(cells) and not _KEY_NAME.search(n)]
    numbered = _numbered_runs(sample) if has_names else []
    runs = [run for run in numbered if _is_numeric([c for n in run.columns for c in sample[n]])]
    every = [_in_order(numbers)] if numbers else []
    # What was meant for the vector must fail as one, and not give way to a price and a rating.
    spoilt = [
        _Candidate((name,), 0, True)
        for name, cells in sample.items()
        if _PLAIN_VECTOR_NAME.fullmatch(_folded(name)) and not _is_numeric(cells)
    ] + [run for run in numbered if run not in runs and set(run.columns).intersection(numbers)]
    if len(runs) == 1 and 2 * runs[0].dimension < len(numbers):  # as in a, b, c, score1, score2
        runs += every
    for candidates in (named, lists + runs, spoilt[:1], every, bare):
        fitting = [found for found in candidates if source.dimension in (None, found.dimension)]
        if candidates is named:  # a wrong length is no reason to take another column for it
            fitting = fitting or named
        if len(fitting) > 1:
            options = " or ".join(f"vector_column={_span(found.columns)}" for found in fitting[:4])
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


def _numbered_runs(sample: Sample) -> list[_Candidate]:
    """Columns such as dim_0, dim_1, ..."""
    runs = defaultdict(list)
    for name in sample:
        if parts := _NUMBERED.fullmatch(_folded(name)):
            runs[parts[1], parts[3]].append(name)
    for (prefix, suffix), run in runs.items():  # pandas reads v, v, v as v, v.1, v.2
        first = run[0].removesuffix(".1")
        if prefix.endswith(".") and not suffix and first != run[0] and first in sample:
            run.insert(0, first)
    return [_in_order(run) for run in runs.values() if len(run) > 1]


def _largest(cells: Sequence[Any]) -> float:
    return max(abs(float(cell)) for cell in cells if type(cell) in (int, float, Decimal))


def _stands_out(cells: Sequence[Any], largest_other: float) -> bool:
    return _largest(cells) > 10 * largest_other or (len(cells) > 2 and _counts_rows(cells))


def _check_alike(sample: Sample, numbers: list[str]) -> None:
    """A year or a label among the coordinates would outweigh them."""
    whole, fractions = list[str](), list[str]()
    for name in numbers:
        is_whole = all(type(cell) is int for cell in _filled(sample[name]))
        (whole if is_whole else fractions).append(name)
    if fractions and len(sample[numbers[0]]) < _ENOUGH_ROWS:  # a few may be whole by chance
        largest = max(map(_largest, (sample[name] for name in fractions)))
        whole = [name for name in whole if _stands_out(sample[name], largest)]
    if whole and fractions:
        raise Invalid(
            f"of the numeric columns, {listed(whole)} hold only whole numbers and may not be part "
            f"of the vector; say which are, such as with vector_column={_span(fractions)}"
        )
    if len(numbers) == 1:
        raise Invalid(
            f"the file has no column of vectors, and only {quoted(numbers[0])} is numeric; name "
            "the vector's column with vector_column=NAME"
        )
