"""How a CSV or TSV file is written: its delimiter, decimal mark, title lines and header."""

import csv
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from statistics import mode
from string import digits
from typing import TYPE_CHECKING, NamedTuple

from nearkin.errors import Invalid
from nearkin.formats.cells import is_bracketed, vector_length
from nearkin.formats.columns import ID_NAMES, check_distinct
from nearkin.formats.rows import SAMPLE_ROWS, Source, quoted
from nearkin.formats.text import LONGEST_ROW, open_text

if TYPE_CHECKING:
    from _csv import Reader

_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
_THOUSANDS = re.compile(r"-?[1-9]\d{0,2},\d{3}")
_GROUPED_WITH_COMMA = re.compile(r"-?[1-9]\d{0,2}([.\s]\d{3})+,\d+")
_TELLING_ROWS = 24

Row = list[str]


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    is_quoted: bool
    has_padded_quotes: bool  # as in `a, "b"`
    decimal: str
    is_padded: bool  # as in "id, text"
    names: list[str]
    has_header: bool
    lines_before: int  # the first row of data
    rows_before: int
    sample: list[Row]


class _Line(NamedTuple):
    cells: Row
    row: int  # from 1, as a spreadsheet shows it
    last_line: int
    numbers: int  # how many it holds, in lists or in cells of their own


class _QuotePadding:
    """Takes the spaces from around quoted cells. Between tabs or spaces, they are left as text."""

    def __init__(self, delimiter: str) -> None:
        self.delimiter, self.was_found, self._is_in_quotes = delimiter, False, False
        by, text = re.escape(delimiter), '(?:[^"]++|"")*+'
        self._quoted_cell = re.compile(
            rf'{by}(?:"{text}(?:"|(?P<unclosed>\Z))| +(?P<padded>"{text}") *(?={by}|$))'
        )

    def strip(self, line: str) -> str:
        """Must be given each line in turn."""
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


def read_dialect(source: Source) -> Dialect:
    options, start = source.options, _read_start(source)
    delimiter = options.delimiter or _choose_delimiter(
        start, "\t" if options.kind == "tsv" else ","
    )
    padding = _QuotePadding(delimiter)
    is_quoted = _check_quotes(source, padding, len(start) if source.only_start else None)
    lines = list(islice(_parse(start, delimiter, is_quoted), SAMPLE_ROWS + _TELLING_ROWS))
    if not lines:
        raise Invalid("the file holds no rows")
    titles, (top, *rest) = _split_titles(lines)
    has_header = _is_header(top, rest) if options.header is None else options.header
    # With no header below it, what looked like a title is a header that does not fit.
    above = titles[-1].cells if titles and not has_header and not titles[-1].numbers else []
    if any(above[1:]) and len(above) != len(top.cells):
        raise ragged(top.row, len(top.cells), len(above))
    body = rest if has_header else [top, *rest]
    for line in body:
        if len(line.cells) != len(top.cells):
            raise ragged(line.row, len(line.cells), len(top.cells))
    sample = [line.cells for line in body[:SAMPLE_ROWS]]
    before = top if has_header else titles[-1] if titles else _Line([], 0, 0, 0)
    return Dialect(
        delimiter,
        is_quoted,
        padding.was_found,
        options.decimal or _choose_decimal(sample, delimiter),
        has_header and any(cell != cell.strip() for cell in top.cells[1:]),
        _names(top.cells if has_header else [""] * len(top.cells), has_header),
        has_header,
        before.last_line,
        before.row,
        sample,
    )


def ragged(row: int, cells: int, expected: int) -> Invalid:
    return Invalid(
        f"row {row} has {cells} columns, but the first has {expected}; a cell that holds the "
        "delimiter must be in double quotes, and notes or totals must be removed"
    )


def split_rows(lines: Iterable[str], delimiter: str, is_quoted: bool = True) -> "Reader":
    csv.field_size_limit(max(csv.field_size_limit(), 2 * LONGEST_ROW))
    return csv.reader(
        map(_QuotePadding(delimiter).strip, lines),
        delimiter=delimiter,
        quoting=csv.QUOTE_MINIMAL if is_quoted else csv.QUOTE_NONE,
    )


def _read_start(source: Source) -> list[str]:
    """Enough lines for a sample, even where numpy has broken each vector over a hundred."""
    start, size = [], 0
    with open_text(source) as text:
        for line in text.lines():
            start.append(line)
            if (size := size + len(line)) > LONGEST_ROW:
                break
    return start


def _parse(start: list[str], delimiter: str, is_quoted: bool = True) -> Iterator[_Line]:
    """The rows that are not blank."""
    is_cut = sum(map(len, start)) > LONGEST_ROW
    reader = split_rows(start, delimiter, is_quoted)
    for row, cells in enumerate(reader, 1):
        if any(map(str.strip, cells)) and not (is_cut and reader.line_num == len(start)):
            yield _Line(cells, row, reader.line_num, sum(map(_count_numbers, cells)))


def _count_numbers(cell: str) -> int:
    if _NUMBER.fullmatch(cell := cell.strip()):
        return 1
    return vector_length(cell) if " " in cell or "," in cell or is_bracketed(cell) else 0


def _choose_delimiter(start: list[str], usual: str) -> str:
    """The one under which the most digits come out in numbers; a wrong one spoils some."""

    def merit(delimiter: str) -> tuple[int, int]:
        cells = [c for line in islice(_parse(start, delimiter), _TELLING_ROWS) for c in line.cells]
        return sum(map("".join(filter(_count_numbers, cells)).count, digits)), len(cells)

    best = max(dict.fromkeys(usual + ",;\t|"), key=merit)
    widths = [len(line.cells) for line in islice(_parse(start, best), _TELLING_ROWS)]
    return max((best, " "), key=merit) if widths and mode(widths) == 1 else best


def _check_quotes(source: Source, padding: _QuotePadding, most_lines: int | None) -> bool:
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
        reader = csv.reader(skeleton(lines), delimiter=delimiter, strict=True)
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
    first, last = ([_count_numbers(cell) for cell in line.split("\t")] for line in lines)
    has_vectors = min(sum(first), sum(last)) > max(1, sum(first) / 2, sum(last) / 2)
    return len(first) == len(last) > 1 and has_vectors


def _split_titles(lines: list[_Line]) -> tuple[list[_Line], list[_Line]]:
    """Titles are the rows above the table that are not as full as its own, and hold no data."""
    most = max(line.numbers for line in lines)
    width = mode(len(line.cells) for line in lines if 2 * line.numbers >= most)
    for at, line in enumerate(lines):
        filled = [place for place, cell in enumerate(line.cells) if cell.strip()]
        is_full = 2 * len(filled) >= width and (filled != [0] or width == 1)
        if 2 * line.numbers > most or (is_full and len(line.cells) == width):
            return lines[:at], lines[at:]
    return [], lines


def _is_header(top: _Line, rest: list[_Line]) -> bool:
    cells = [cell.strip() for cell in top.cells]
    if any(is_bracketed(cell) and len(cell.replace(",", " ").split()) > 1 for cell in cells):
        return False
    if any(cell.lower() in ID_NAMES for cell in cells):
        return True
    if not top.numbers or 2 * top.numbers < max((line.numbers for line in rest), default=0):
        return True
    # pandas numbers the columns of a bare array.
    numbers = list(filter(_NUMBER.fullmatch, cells))
    counts = ([str(first + n) for n in range(len(numbers))] for first in (0, 1))
    if len(numbers) < 2 or numbers not in counts:
        return False
    below = [cell for line in rest for cell in line.cells if _NUMBER.fullmatch(cell)]
    has_fractions = 2 * sum(not cell.lstrip("-").isdigit() for cell in below) > len(below)
    if not cells[0] or (has_fractions and len(numbers) >= min(4, len(cells))):
        return True
    raise Invalid(
        f"row {top.row} counts up from {numbers[0]}, so it could be a header or a vector; set "
        "header=true or header=false"
    )


def _choose_decimal(sample: list[Row], delimiter: str) -> str:
    cells = [cell.strip() for row in sample for cell in row]
    numbers = list(filter(_NUMBER.fullmatch, cells))
    commas = [number for number in numbers if "," in number]
    commas += filter(_GROUPED_WITH_COMMA.fullmatch, cells)
    if len(commas) <= sum("." in number for number in numbers):
        return "."
    if delimiter == "," and any(map(is_bracketed, cells)):
        return "."
    if all(map(_THOUSANDS.fullmatch, commas)):
        raise Invalid(
            f"the comma in {quoted(commas[0])} could mark decimals or thousands; set decimal=, "
            "for the first, or decimal=. for the second"
        )
    return ","


def _names(cells: Row, has_header: bool) -> list[str]:
    """A header's first name stays empty if it is: that is how pandas writes its index."""
    names = [cell.strip() for cell in cells]
    names[0] = names[0].removeprefix("# ")  # numpy's savetxt
    names = [
        name if name or (has_header and not place) else f"column{place + 1}"
        for place, name in enumerate(names)
    ]
    check_distinct(names)
    return names
