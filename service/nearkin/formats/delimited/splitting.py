"""Splits the lines of a CSV or TSV file into cells, and finds the delimiter that does so."""

import csv
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from statistics import mode
from string import digits
from typing import TYPE_CHECKING, Any, NamedTuple

from nearkin.errors import Invalid
from nearkin.formats.rows import Source
from nearkin.formats.tables.cells import is_bracketed, vector_length
from nearkin.formats.text import LONGEST_ROW, open_text

if TYPE_CHECKING:
    from _csv import Reader

NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
SNIFFED_ROWS = 24  # that are looked at to find the delimiter and the header
_DELIMITERS = ",;\t|"
_RARE_DELIMITERS = " :^~"  # more often part of a cell

Row = list[str]


class Line(NamedTuple):
    cells: Row
    row: int  # from 1, as a spreadsheet shows it
    last_line: int
    numbers: int  # how many it holds, in lists or in cells of their own


class QuotePadding:
    """Takes the spaces from around quoted cells. Between tabs or spaces, they are left as text."""

    def __init__(self, delimiter: str) -> None:
        self.delimiter, self.was_found, self._is_in_quotes = delimiter, False, False
        by, text = re.escape(delimiter), '(?:[^"]++|"")*+'
        self._quoted_cell = re.compile(
            rf'{by}(?:"{text}(?:"|(?P<unclosed>\Z))| +(?P<padded>"{text}") *(?={by}|\r?$))'
        )

    def strip(self, line: str) -> str:
        """The line without its padding. Must be given each line in turn."""
        if self.delimiter in "\t " or '"' not in line:
            return line
        opening, self._is_in_quotes = self.delimiter + '"' * self._is_in_quotes, False
        return self._quoted_cell.sub(self._strip_cell, opening + line)[len(opening) :]

    def _strip_cell(self, cell: re.Match[str]) -> str:
        self._is_in_quotes = cell["unclosed"] is not None
        if cell["padded"] is None:
            return cell[0]
        self.was_found = True
        return self.delimiter + cell["padded"]


def _reader(lines: Iterable[str], **dialect: Any) -> "Reader":
    """Python's reader, with room for the longest cell. Its limit is one for the whole process."""
    csv.field_size_limit(max(csv.field_size_limit(), 2 * LONGEST_ROW))
    return csv.reader(lines, **dialect)


def split_rows(lines: Iterable[str], delimiter: str, is_quoted: bool = True) -> "Reader":
    return _reader(
        map(QuotePadding(delimiter).strip, lines) if is_quoted else lines,
        delimiter=delimiter,
        quoting=csv.QUOTE_MINIMAL if is_quoted else csv.QUOTE_NONE,
    )


def read_start(source: Source) -> list[str]:
    """The file's first lines.

    They are enough for a sample, even where numpy has broken each vector over a hundred.
    """
    start, size = [], 0
    with open_text(source) as text:
        for line in text.lines():
            start.append(line)
            if (size := size + len(line)) > LONGEST_ROW:
                break
    return start


def parse_lines(start: list[str], delimiter: str, is_quoted: bool = True) -> Iterator[Line]:
    """The rows that are not blank."""
    is_cut = sum(map(len, start)) > LONGEST_ROW
    reader = split_rows(start, delimiter, is_quoted)
    for row, cells in enumerate(reader, 1):
        if any(map(str.strip, cells)) and not (is_cut and reader.line_num == len(start)):
            yield Line(cells, row, reader.line_num, sum(map(count_numbers, cells)))


def count_numbers(cell: str) -> int:
    if NUMBER.fullmatch(cell := cell.strip()):
        return 1
    return vector_length(cell) if re.search("[ ,;|]", cell) or is_bracketed(cell) else 0


def choose_delimiter(start: list[str], usual: str) -> str:
    """The delimiter under which the most digits come out in numbers.

    A wrong one leaves numbers joined to their neighbours, or cuts them in two.
    """

    def merit(delimiter: str) -> tuple[int, int]:
        cells = [cell for line in _first_lines(start, delimiter) for cell in line.cells]
        return _digits(filter(_is_unspoilt, cells)), len(cells)

    best = max(dict.fromkeys(usual + _DELIMITERS), key=merit)
    best = _around_vectors(start, best) if best in ";|" else best
    widths = [len(line.cells) for line in _first_lines(start, best)]
    return max((best, " "), key=merit) if widths and mode(widths) == 1 else best


def _first_lines(start: list[str], delimiter: str) -> list[Line]:
    return list(islice(parse_lines(start, delimiter), SNIFFED_ROWS))


def _is_unspoilt(cell: str) -> bool:
    """Whether it is numbers, with no mark left in it that more often parts columns."""
    return not re.search("[;|]", cell) and count_numbers(cell) > 0


def _digits(cells: Iterable[str]) -> int:
    return sum(map("".join(cells).count, digits))


def _around_vectors(start: list[str], inner: str) -> str:
    """The delimiter of the columns, which is `inner` unless that only parts a vector's values.

    It does so in `7;0.1|0.2|0.3`. That shows in another delimiter that spoils fewer numbers, and
    that the header agrees with.
    """

    def is_numbers(cell: str) -> bool:
        return all(NUMBER.fullmatch(part.strip()) for part in cell.strip("[]{}() ").split(inner))

    by_inner = {line.last_line: line.cells for line in _first_lines(start, inner)}
    for outer in _DELIMITERS.replace(inner, "") + _RARE_DELIMITERS:
        lines = _first_lines(start, outer)
        rows = [line for line in lines if any(inner in c and is_numbers(c) for c in line.cells)]
        if not rows or len(rows[0].cells) == 1:
            continue
        at = lines.index(first := rows[0])
        above = lines[at - 1] if at else Line([], 0, 0, 0)
        inner_width = len(by_inner.get(first.last_line, ()))
        if len(by_inner.get(above.last_line, ())) == inner_width:
            continue
        gain = _digits(cell for row in rows for cell in row.cells if is_numbers(cell)) - _digits(
            cell
            for row in rows
            for cell in by_inner.get(row.last_line, ())
            if _is_unspoilt(cell) and (outer not in cell or NUMBER.fullmatch(cell.strip()))
        )
        if len(above.cells) == len(first.cells):  # a header, or a title that looks like one
            if gain > 0 and outer in _DELIMITERS:
                return outer
            is_doubtful = gain >= 0
        else:
            is_doubtful = gain > 0 and outer in _DELIMITERS and len(first.cells) <= inner_width
        if is_doubtful:
            raise doubtful_delimiter(outer, inner)
    return inner


def doubtful_delimiter(first: str, second: str) -> Invalid:
    one, other = ({"\t": "tab", " ": "' '"}.get(mark, mark) for mark in (first, second))
    return Invalid(
        f"the columns could be parted by {first!r} or by {second!r}; set delimiter={one} for "
        f"the first, or delimiter={other} for the second"
    )


def check_quotes(source: Source, padding: QuotePadding, most_lines: int | None) -> bool:
    """Whether quotes enclose cells. pyarrow would let a stray one swallow the rows after it.

    Between tabs, as Postgres and most scripts write them, a quote is just a character. That shows
    in one that is never closed, or in two that would make one cell of several whole rows.
    """
    delimiter = padding.delimiter
    ends: list[str] = []  # the first and last lines of the row that is being read

    def skeleton(lines: Iterable[str]) -> Iterator[str]:
        for line in lines:  # only the characters beside a quote bear on what it means
            ends[1:] = [line]
            yield '"'.join(part[0] + part[-1] if part[2:] else part for part in line.split('"'))

    with open_text(source) as text:
        lines = map(padding.strip, text.lines())
        reader = _reader(skeleton(lines), delimiter=delimiter, strict=True)
        line = 1
        try:
            for _ in reader:
                if delimiter == "\t" and len(ends) > 1 and _are_like_rows(*ends):
                    return False
                ends.clear()
                if most_lines and reader.line_num >= most_lines:
                    break
                line = reader.line_num + 1
        except csv.Error:
            if delimiter in "\t ":
                return False
            raise Invalid(
                f"the row at line {line} has a double quote that is not closed at the end of its "
                'cell; inside quotes, a quote is written twice, as ""'
            ) from None
    return True


def _are_like_rows(*lines: str) -> bool:
    first, last = ([count_numbers(cell) for cell in line.split("\t")] for line in lines)
    has_vectors = min(sum(first), sum(last)) > max(1, sum(first) / 2, sum(last) / 2)
    return len(first) == len(last) > 1 and has_vectors
