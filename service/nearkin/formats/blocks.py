"""Splits a CSV or TSV file into blocks of rows, with every cell as text."""

from collections.abc import Iterator
from itertools import islice

import numpy as np
import pyarrow as pa
from pyarrow import csv

from nearkin.arrays import Integers
from nearkin.errors import Invalid
from nearkin.formats.dialect import Dialect, ragged, split_rows
from nearkin.formats.rows import Source
from nearkin.formats.text import open_text, too_long

# pyarrow reads up to 32 blocks ahead, and no row may span three.
_BLOCK_BYTES = 2**21

Block = tuple[pa.RecordBatch, Integers]  # the cells, and each row's number


def read_blocks(source: Source, dialect: Dialect, names: list[str]) -> Iterator[Block]:
    """pyarrow is the quicker, but takes a quote that follows a space for part of the text."""
    split = _split_by_python if dialect.has_padded_quotes else _split_by_pyarrow
    for block in split(source, dialect, names):
        yield block
        if source.only_start:
            return


def _split_by_pyarrow(source: Source, dialect: Dialect, names: list[str]) -> Iterator[Block]:
    skipped, refusals = list[int](), list[Invalid]()

    def handle_ragged(row: csv.InvalidRow) -> str:
        number = row.number - dialect.lines_before
        if not row.text.replace(dialect.delimiter, "").strip():
            skipped.append(number - 1 - len(skipped))  # how many rows were kept before it
            return "skip"
        refusals.append(
            ragged(dialect.rows_before + number, row.actual_columns, len(dialect.names))
        )
        return "error"

    reading = csv.ReadOptions(
        use_threads=False,
        block_size=_BLOCK_BYTES,
        skip_rows=dialect.lines_before,
        column_names=dialect.names,
        encoding=source.options.encoding or "utf8",
    )
    parsing = csv.ParseOptions(
        delimiter=dialect.delimiter,
        quote_char=dialect.is_quoted and '"',
        newlines_in_values=dialect.is_quoted,
        ignore_empty_lines=False,
        invalid_row_handler=handle_ragged,
    )
    texts = csv.ConvertOptions(
        column_types=dict.fromkeys(names, pa.string()), include_columns=names
    )
    start = 0
    try:
        with (
            pa.input_stream(source.path, "gzip" if source.options.is_gzipped else None) as stream,
            csv.open_csv(stream, reading, parsing, texts) as reader,
        ):
            for table in reader:
                kept = np.arange(start, start := start + len(table))
                yield (
                    table,
                    dialect.rows_before + 1 + kept + np.searchsorted(skipped, kept, "right"),
                )
    except pa.ArrowInvalid as error:
        if "straddl" in str(error):
            raise too_long(f"a row after row {dialect.rows_before + start}", _BLOCK_BYTES) from None
        raise refusals[0] if refusals else error from None


def _split_by_python(source: Source, dialect: Dialect, names: list[str]) -> Iterator[Block]:
    def block(rows: dict[int, list[str]]) -> Block:
        columns = dict(zip(dialect.names, zip(*rows.values(), strict=True), strict=True))
        return pa.record_batch({name: columns[name] for name in names}), np.array(list(rows))

    rows, size = dict[int, list[str]](), 0
    with open_text(source) as text:
        numbered = enumerate(split_rows(text.lines(), dialect.delimiter), 1)
        for number, cells in islice(numbered, dialect.rows_before, None):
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
