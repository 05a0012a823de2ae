"""CSV and TSV. Each cell stays text until its column's role is known.

A column of metadata has one type, which all of its cells must fit, so the file is read twice: a
postcode such as 01234 in the last row keeps those above it text too.
"""

import re
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.arrays import Array
from nearkin.errors import Invalid
from nearkin.formats.blocks import read_blocks
from nearkin.formats.cells import parse_nested
from nearkin.formats.dialect import Dialect, read_dialect
from nearkin.formats.roles import Roles, choose_roles
from nearkin.formats.rows import Batch, Places, Rows, Source, finite_floats, quoted
from nearkin.formats.summaries import SummaryCheck
from nearkin.formats.tables import assemble, not_a_number, records_of, stack_vectors
from nearkin.formats.text import check_unpacked_size

# In a column of text, only these are missing values: NA may be Namibia, and None an answer.
_NO_TEXT = ("", "\\N")
_MISSING = ("NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "None", "<NA>")
_SPREADSHEET_ERRORS = ("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?")
_NO_VALUE = (*_NO_TEXT, *_MISSING, *_SPREADSHEET_ERRORS)
# With no leading zero or plus, which mark a code or a phone number, and within 64 bits.
_WHOLE = "0|[1-9][0-9]{0,18}|[1-9][0-9]{0,2}([GROUP][0-9]{3}){1,5}"
_NUMBER = f"-?(({_WHOLE})([MARK][0-9]*)?|[MARK][0-9]+)([eE][-+]?[0-9]{{1,3}})?|-?inf"
_GROUP_MARKS = {".": ",\xa0\u202f", ",": ".\xa0\u202f"}
_ROUNDED_ID = re.compile(r"\d([.,]\d+)?E\+\d\d")

Convert = Callable[[str], Any]


@contextmanager
def open_rows(source: Source) -> Iterator[Rows]:
    check_unpacked_size(source)
    dialect = read_dialect(source)
    signed = rf"\+[0-9]+[{dialect.decimal}][0-9]+([eE][-+]?[0-9]+)?"  # as a vector's values may be
    is_number = re.compile(f"{_number_pattern(dialect)}|{signed}").fullmatch
    to_number = _to_number(dialect)
    sample = {
        name: [
            to_number(cell) if is_number(cell) else None if cell in _NO_VALUE else cell
            for cell in (row[place].strip() for row in dialect.sample)
        ]
        for place, name in enumerate(dialect.names)
    }
    roles = choose_roles(sample, source, dialect.has_header)
    with closing(_batches(source, dialect, roles)) as batches:
        yield Rows(roles.layout(), batches)


def _number_pattern(dialect: Dialect) -> str:
    return _NUMBER.replace("MARK", dialect.decimal).replace("GROUP", _GROUP_MARKS[dialect.decimal])


def _to_number(dialect: Dialect) -> Convert:
    plain = str.maketrans(dialect.decimal, ".", _GROUP_MARKS[dialect.decimal])

    def to_number(cell: str) -> int | float:
        cell = cell if cell.isdigit() else cell.translate(plain)
        return int(cell) if cell.lstrip("-").isdigit() else float(cell)

    return to_number


def _survey_types(
    source: Source, dialect: Dialect, names: list[str]
) -> tuple[dict[str, Convert], int]:
    """How to convert each of these columns that is not text, and the number of the last row."""
    kinds: dict[str, Convert] = {
        _number_pattern(dialect): _to_number(dialect),
        "(?i:true|false)": lambda cell: cell.lower() == "true",
        "t|f": lambda cell: cell == "t",  # Postgres
        r"(?s:\[.*\]|\{.*\})": parse_nested,
    }
    fitting, last = {name: list(kinds) for name in names}, 0
    seen: set[str] = set()  # the columns that have had a value
    for table, numbers in read_blocks(source, dialect, names or dialect.names[:1]):
        last = int(numbers.max(initial=last))
        for name in filter(fitting.get, names):
            cells = pc.utf8_trim_whitespace(table[name])
            cells = cells.filter(pc.invert(pc.is_in(cells, pa.array(_NO_VALUE))))
            if len(cells):
                seen.add(name)
                fitting[name] = [
                    pattern
                    for pattern in fitting[name]
                    if pc.all(pc.match_substring_regex(cells, f"^(?:{pattern})$")).as_py()
                ]
    return {name: kinds[fitting[name][0]] for name in seen if fitting[name]}, last


def _batches(source: Source, dialect: Dialect, roles: Roles) -> Generator[Batch, None, None]:
    skipped = roles.ignored.union(roles.vector)
    fields = [name for name in dialect.names if name not in skipped and name != roles.id]
    converts, last = _survey_types(
        source, dialect, [name for name in fields if name != roles.metadata]
    )
    summaries = SummaryCheck(roles.dimension)
    for table, numbers in read_blocks(source, dialect, dialect.names):
        if (is_blank := _blank_rows(table, roles.vector[0])).any():
            table, numbers = table.filter(~is_blank), numbers[~is_blank]
        if not len(table):
            continue
        places = Places("row {}", numbers.tolist(), roles.vector)
        if roles.is_list:
            vectors = stack_vectors(table[roles.vector[0]].to_pylist(), roles.dimension, places)
        else:
            vectors = _numbers(table, dialect.decimal, places)
            summaries.check(table, finite_floats(vectors, places), places)
        columns = {name: _values(table[name], converts.get(name), dialect) for name in fields}
        if roles.id is not None:
            columns[roles.id] = _ids(table[roles.id], roles.id, places)
        yield assemble(vectors, records_of(columns, len(table)), roles, places, numbers[-1] / last)


def _blank_rows(table: pa.RecordBatch, telling: str) -> Array:
    is_blank = np.ones(len(table), bool)
    for column in (table[telling], *table.columns):
        is_empty = pc.equal(pc.utf8_trim_whitespace(column), "")
        is_blank &= is_empty.to_numpy(zero_copy_only=False)
        if not is_blank.any():
            break
    return is_blank


def _numbers(table: pa.RecordBatch, decimal: str, places: Places) -> Array:
    names = places.vector_columns
    written = pa.concat_arrays([table[name] for name in names])
    cells = pc.utf8_trim_whitespace(written)
    if decimal == ",":  # where a point would mark thousands, so it must not pass for a decimal
        cells = pc.replace_substring(pc.replace_substring(cells, ".", "?"), ",", ".")
    try:
        vectors: Array = cells.cast(pa.float64()).to_numpy().reshape(len(names), -1).T
    except pa.ArrowInvalid:
        fits = pc.match_substring_regex(cells, r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$")
        row, at = np.argwhere(~fits.to_numpy(zero_copy_only=False).reshape(len(names), -1).T)[0]
        raise not_a_number(table[names[at]][row].as_py(), places.cell(row, names[at])) from None
    return vectors


def _values(column: pa.Array, convert: Convert | None, dialect: Dialect) -> list[Any]:
    cells = (
        pc.utf8_trim_whitespace(column) if convert or dialect.is_padded else column
    ).to_pylist()
    if convert:
        return [None if cell in _NO_VALUE else convert(cell) for cell in cells]
    return [None if cell in _NO_TEXT else cell for cell in cells]


def _ids(column: pa.Array, name: str, places: Places) -> list[str | None]:
    ids = pc.utf8_trim_whitespace(column).to_pylist()
    for row, cell in enumerate(ids):
        if _ROUNDED_ID.fullmatch(cell):
            raise Invalid(
                f"{places.cell(row, name)} is {quoted(cell)}: a spreadsheet has rounded this id; "
                "format the column as text, and fill it again from its source"
            )
    return [None if cell in _NO_TEXT else cell for cell in ids]
