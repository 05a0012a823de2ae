"""Splits a CSV or TSV file into blocks of rows, with every cell as text."""

import codecs
import re
from collections.abc import Iterator
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from nearkin.arrays import Integers
from nearkin.formats.delimited.dialect import Dialect, ragged
from nearkin.formats.delimited.postgres import unescape
from nearkin.formats.delimited.splitting import split_rows
from nearkin.formats.rows import Source
from nearkin.formats.text import open_text, too_long

# pyarrow reads up to 32 blocks ahead, and no row may span three.
_BLOCK_BYTES = 2**21
_LONE_RETURN = re.compile(r"\r(?!\n)")

Block = tuple[pa.RecordBatch, Integers]  # the cells, and each row's number


def read_blocks(source: Source, dialect: Dialect, names: list[str]) -> Iterator[Block]:
    """These columns of the rows below the header. Blank rows may be among them."""
    for table, numbers in _split(source, dialect, names):
        if dialect.is_escaped:
            table = pa.record_batch(list(map(_unescaped, table.columns)), table.schema.names)
        yield table, numbers
        if source.only_start:
            return


def _unescaped(column: pa.Array) -> pa.Array:
    if not pc.any(pc.match_substring(column, "\\")).as_py():
        return column
    return pa.array(map(unescape, column.to_pylist()), pa.string())


def _split(source: Source, dialect: Dialect, names: list[str]) -> Iterator[Block]:
    """Splits the file with pyarrow, which is the quicker, or else with Python.

    pyarrow takes a quote that follows a space for part of the text. For ragged rows and other
    encodings it would call Python from threads of its own, which can abort the process as it exits.
    So Python splits such files, and takes over from the first ragged row, or the first that
    pyarrow may have changed.
    """
    last_row = dialect.rows_before
    is_utf8 = codecs.lookup(source.options.encoding or "utf-8").name == "utf-8"
    if is_utf8 and not dialect.has_padded_quotes:
        try:
            for table in _split_by_pyarrow(source, dialect, names):
                if last_row > dialect.rows_before and _may_lack_a_line_feed(table):
                    break
                yield table, 1 + np.arange(last_row, last_row := last_row + len(table))
            else:
                return
        except pa.ArrowInvalid as error:
            if "straddl" in str(error):
                raise too_long(f"a row after row {last_row}", _BLOCK_BYTES) from None
            if "columns, got" not in str(error):
                raise
    yield from _split_by_python(source, dialect, names, last_row)


def _may_lack_a_line_feed(table: pa.RecordBatch) -> bool:
    """Whether the block's first row, which may have begun in the block before, has a lone CR.

    pyarrow drops the LF of a CRLF that two blocks share, even inside quotes.
    """
    cells = (cell for row in table.slice(0, 1).to_pylist() for cell in row.values())
    return any(map(_LONE_RETURN.search, cells))


def _split_by_pyarrow(
    source: Source, dialect: Dialect, names: list[str]
) -> Iterator[pa.RecordBatch]:
    reading = csv.ReadOptions(
        use_threads=False,
        block_size=_BLOCK_BYTES,
        skip_rows=dialect.lines_before,
        column_names=dialect.names,
    )
    parsing = csv.ParseOptions(
        delimiter=dialect.delimiter,
        quote_char=dialect.is_quoted and '"',
        newlines_in_values=dialect.is_quoted,
        ignore_empty_lines=False,
    )
    texts = csv.ConvertOptions(
        column_types=dict.fromkeys(names, pa.string()), include_columns=names
    )
    with (
        pa.input_stream(
            source.file.for_arrow(), "gzip" if source.options.is_gzipped else None
        ) as stream,
        csv.open_csv(stream, reading, parsing, texts) as reader,
    ):
        yield from reader


def _split_by_python(
    source: Source, dialect: Dialect, names: list[str], rows_before: int
) -> Iterator[Block]:
    def block(rows: dict[int, list[str]]) -> Block:
        columns = dict(zip(dialect.names, zip(*rows.values(), strict=True), strict=True))
        return pa.record_batch({name: columns[name] for name in names}), np.array(list(rows))

    rows, size = dict[int, list[str]](), 0
    with open_text(source, keep_line_endings=True) as text:  # a quoted cell may hold some
        numbered = enumerate(split_rows(text.lines(), dialect.delimiter, dialect.is_quoted), 1)
        for number, cells in islice(numbered, rows_before, None):
            if not any(map(str.strip, cells)):
                continue
            if len(cells) != len(dialect.names):
                raise ragged(number, len(cells), len(dialect.names))
            rows[number] = cells
            if (size := size + len(cells) + sum(map(len, cells))) >= _BLOCK_BYTES:
                yield block(rows)
                rows, size = {}, 0
    if rows:
        yield block(rows)
