"""How a CSV or TSV file is written: its delimiter, quotes, escapes, title lines and header."""

from dataclasses import dataclass
from itertools import islice

from nearkin.errors import Invalid
from nearkin.formats.delimited.headers import (
    column_names,
    is_header,
    is_word2vec_preamble,
    odd_first_row,
    split_titles,
)
from nearkin.formats.delimited.postgres import has_escapes, unescape
from nearkin.formats.delimited.splitting import (
    SNIFFED_ROWS,
    Line,
    QuotePadding,
    Row,
    check_quotes,
    choose_delimiter,
    count_numbers,
    doubtful_delimiter,
    parse_lines,
    read_start,
)
from nearkin.formats.options import FileOptions
from nearkin.formats.rows import SAMPLE_ROWS, NoRows, Source, quoted
from nearkin.formats.text import open_text


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    is_quoted: bool
    has_padded_quotes: bool  # as in `a, "b"`
    is_escaped: bool  # as Postgres's text format is
    is_padded: bool  # as in "id, text"
    names: list[str]
    has_header: bool
    has_words: bool  # in its first column, as word2vec writes them
    lines_before: int  # how many lines lie above the first row of data
    rows_before: int  # fewer than the lines, if a quoted cell has a line break
    sample: list[Row]  # the first rows of data


def read_dialect(source: Source) -> Dialect:
    options, start = source.options, read_start(source)
    delimiter = options.delimiter or choose_delimiter(start, "\t" if options.kind == "tsv" else ",")
    padding = QuotePadding(delimiter)
    most_lines = len(start) if source.only_start else None
    is_quoted = not options.escapes and check_quotes(source, padding, most_lines)
    is_escaped = options.escapes
    if is_escaped is None:
        with open_text(source) as text:
            is_escaped = has_escapes(islice(text.lines(), most_lines), delimiter, is_quoted)
    is_quoted = is_quoted and not is_escaped
    lines = list(islice(parse_lines(start, delimiter, is_quoted), SAMPLE_ROWS + SNIFFED_ROWS))
    if not lines:
        raise NoRows("the file holds no rows")
    if is_escaped:
        lines = [line._replace(cells=list(map(unescape, line.cells))) for line in lines]
    has_preamble = delimiter == " " and is_word2vec_preamble(lines)
    titles, (top, *rest) = (lines[:1], lines[1:]) if has_preamble else split_titles(lines)
    has_header = is_header(top, rest) if options.header is None else options.header
    if titles and not has_header and not has_preamble:
        _check_titles(titles, top, delimiter, options)
    body = rest if has_header else [top, *rest]
    for line in body:
        if len(line.cells) != len(top.cells):
            if (
                not has_header
                and line is rest[0]
                and rest[1:]
                and len(rest[1].cells) == len(line.cells)
            ):
                raise odd_first_row(top, len(line.cells))
            raise ragged(line.row, len(line.cells), len(top.cells))
    before = top if has_header else titles[-1] if titles else Line([], 0, 0, 0)
    return Dialect(
        delimiter=delimiter,
        is_quoted=is_quoted,
        has_padded_quotes=is_quoted and padding.was_found,
        is_escaped=is_escaped,
        is_padded=has_header and any(cell != cell.strip() for cell in top.cells[1:]),
        names=column_names(top.cells if has_header else [""] * len(top.cells), has_header),
        has_header=has_header,
        has_words=has_preamble,
        lines_before=before.last_line,
        rows_before=before.row,
        sample=[line.cells for line in body[:SAMPLE_ROWS]],
    )


def _check_titles(titles: list[Line], top: Line, delimiter: str, options: FileOptions) -> None:
    """Refuses titles with no header below them, if they may be a short row or a short header."""
    for title in titles:
        if title.numbers:
            raise odd_first_row(title, len(top.cells))
    above = titles[-1]
    if any(above.cells[1:]) and len(above.cells) != len(top.cells):
        raise ragged(top.row, len(top.cells), len(above.cells))
    # As in `id;vector` above `a;0,5 0,25`, which commas part into more numbers.
    for mark in "" if options.delimiter else ";|\t":
        if 0 < above.cells[0].count(mark) == "".join(top.cells).count(mark):
            raise doubtful_delimiter(mark, delimiter)
    is_padded = len(above.cells) == len(top.cells) and not any(above.cells[1:])
    if is_padded and not count_numbers(top.cells[0]):
        raise Invalid(
            f"row {above.row} has only {quoted(above.cells[0])}, so it could be a title or a row "
            "without its vector; remove it, or fill it in"
        )


def ragged(row: int, cells: int, expected: int) -> Invalid:
    return Invalid(
        f"row {row} has {cells} columns, but the first has {expected}; a cell that holds the "
        "delimiter must be in double quotes, and notes or totals must be removed"
    )
