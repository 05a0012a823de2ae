"""CSV and TSV. Each cell stays text until its column's role is known.

A column of metadata has one type, which all of its cells must fit, so the file is read more than
once: a postcode such as 01234 in the last row keeps those above it text too.
"""

import re
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.arrays import Array
from nearkin.errors import Invalid
from nearkin.formats.delimited.blocks import Block, read_blocks
from nearkin.formats.delimited.column_types import ColumnSurvey, Convert
from nearkin.formats.delimited.dialect import Dialect, read_dialect
from nearkin.formats.delimited.numerals import Numerals, choose_numerals
from nearkin.formats.delimited.summaries import SummaryCheck
from nearkin.formats.rows import Batch, Places, Rows, Source, finite_floats, quoted
from nearkin.formats.tables.assembly import (
    assemble,
    nested_vectors,
    not_a_number,
    records_of,
    stack_vectors,
)
from nearkin.formats.tables.cells import NO_TEXT, NO_VALUE
from nearkin.formats.tables.columns import Sample, find_if_present
from nearkin.formats.tables.roles import Roles, choose_roles
from nearkin.formats.tables.row_labels import label_field
from nearkin.formats.text import check_unpacked_size

_ROUNDED_ID = re.compile(r"\d([.,]\d+)?E\+\d\d")


@contextmanager
def open_rows(source: Source) -> Iterator[Rows]:
    check_unpacked_size(source)
    dialect = read_dialect(source)
    if dialect.has_words and source.options.id_column is None:
        source = replace(source, options=replace(source.options, id_column=dialect.names[0]))
    numerals, texts = choose_numerals(source, dialect), _text_columns(source, dialect)
    as_text = {name for names in texts.values() for name in names}
    roles = choose_roles(
        _sample(dialect, numerals, as_text),
        partial(_read_labels, source, dialect, numerals),
        source,
        dialect.has_header,
    )
    for wanted, names in texts.items():
        if names and all(name in roles.vector.columns or roles.unpacks(name) for name in names):
            raise Invalid(
                f"text_column is {quoted(wanted)}, but that holds the vector or is unpacked"
            )
    with closing(_batches(source, dialect, numerals, roles, as_text)) as batches:
        yield Rows(roles.layout(), batches)


def _called(name: str, dialect: Dialect) -> str:
    """A column's name in options and errors.

    The unnamed index of pandas goes by the name of the field that it becomes.
    """
    return name or label_field(name, dialect.names)


def _text_columns(source: Source, dialect: Dialect) -> dict[str, list[str]]:
    """The columns that each text_column names."""
    called = {_called(name, dialect): name for name in dialect.names}
    return {
        wanted: [called[name] for name in find_if_present(called, wanted, "text_column", source)]
        for wanted in source.options.text_column
    }


def _sample(dialect: Dialect, numerals: Numerals, as_text: set[str]) -> Sample:
    def value(cell: str, is_text: bool) -> Any:
        if numerals.is_number(cell) and not is_text:
            return numerals.to_number(cell)
        return None if cell in NO_VALUE else cell

    return {
        name: [value(row[place].strip(), name in as_text) for row in dialect.sample]
        for place, name in enumerate(dialect.names)
    }


def _read_labels(source: Source, dialect: Dialect, numerals: Numerals, name: str) -> Iterator[Any]:
    """The cells of a column that may be pandas' index.

    A label is a number only if nothing is lost by that: in a vocabulary, 1.50 is not 1.5.
    """
    for table, _ in _filled_blocks(source, dialect, name):
        for cell in pc.utf8_trim_whitespace(table[name]).to_pylist():
            number = numerals.to_number(cell) if numerals.is_number(cell) else None
            is_exact = number is not None and str(number).replace(".", numerals.decimal) == cell
            yield number if is_exact else None if cell in NO_TEXT else cell


def _survey_types(
    source: Source, dialect: Dialect, numerals: Numerals, names: list[str]
) -> tuple[dict[str, Convert | None], int]:
    """How to convert each of these columns, and the number of the last row."""
    surveys, last = {name: ColumnSurvey(_called(name, dialect), numerals) for name in names}, 0
    for table, numbers in read_blocks(source, dialect, names or dialect.names[:1]):
        last = int(numbers.max(initial=last))
        for name, survey in surveys.items():
            survey.add(table[name], numbers)
    return {
        name: survey.converter_among(source.text_columns) for name, survey in surveys.items()
    }, last


def _batches(
    source: Source, dialect: Dialect, numerals: Numerals, roles: Roles, as_text: set[str]
) -> Generator[Batch, None, None]:
    naming = [name for name in (roles.id, roles.namespace) if name in dialect.names]
    fields = [name for name in roles.in_records(dialect.names) if name not in naming]
    typed = [name for name in fields if name not in as_text and not roles.unpacks(name)]
    converts, last = _survey_types(source, dialect, numerals, typed)
    vector = roles.vector
    summaries = SummaryCheck(vector.dimension)
    seldom_empty = next(
        n for n in (*vector.path[:1], *vector.columns, *dialect.names) if n in dialect.names
    )
    for table, numbers in _filled_blocks(source, dialect, seldom_empty):
        places = Places("row {}", numbers.tolist(), vector.columns)
        columns = {name: _values(table[name], converts.get(name), dialect) for name in fields}
        columns |= {name: _ids(table[name], name, places) for name in naming}
        roles.lift(records := records_of(columns, len(table)))
        if vector.path:
            vectors = nested_vectors(records, roles, places)
        elif vector.is_list:
            vectors = stack_vectors(table[vector.columns[0]].to_pylist(), vector.dimension, places)
        elif not vector.columns:
            vectors = np.empty((len(table), 0))
        else:
            vectors = _numbers(table, numerals.decimal, places)
            summaries.check(table, finite_floats(vectors, places), places)
        yield assemble(vectors, records, roles, places, numbers[-1] / last)


def _filled_blocks(source: Source, dialect: Dialect, seldom_empty: str) -> Iterator[Block]:
    """The file's blocks, less their blank rows. The column `seldom_empty` is tested first."""
    for table, numbers in read_blocks(source, dialect, dialect.names):
        if (is_blank := _blank_rows(table, seldom_empty)).any():
            table, numbers = table.filter(~is_blank), numbers[~is_blank]
        if len(table):
            yield table, numbers


def _blank_rows(table: pa.RecordBatch, seldom_empty: str) -> Array:
    is_blank = np.ones(len(table), bool)
    for column in (table[seldom_empty], *table.columns):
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
        return [None if cell in NO_VALUE else convert(cell) for cell in cells]
    missing = ("",) if dialect.is_escaped else NO_TEXT  # once unescaped, \N is text
    return [None if cell in missing else cell for cell in cells]


def _ids(column: pa.Array, name: str, places: Places) -> list[str | None]:
    ids = pc.utf8_trim_whitespace(column).to_pylist()
    for row, cell in enumerate(ids):
        if _ROUNDED_ID.fullmatch(cell):
            raise Invalid(
                f"{places.cell(row, name)} is {quoted(cell)}: a spreadsheet has rounded this id; "
                "format the column as text, and fill it again from its source"
            )
    return [None if cell in NO_TEXT else cell for cell in ids]
