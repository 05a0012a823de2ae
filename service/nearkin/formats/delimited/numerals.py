"""How a CSV file writes its numbers: with a decimal point, or with a decimal comma."""

import re
from collections import Counter

import pyarrow as pa
import pyarrow.compute as pc

from nearkin.errors import Invalid
from nearkin.formats.delimited.blocks import read_blocks
from nearkin.formats.delimited.dialect import Dialect
from nearkin.formats.rows import Source, quoted
from nearkin.formats.tables.cells import is_bracketed
from nearkin.formats.tables.columns import matched_by

_GROUP_MARKS = {".": ",\xa0\u202f", ",": ".\xa0\u202f"}
# With no leading zero or plus, which mark a code or a phone number, and within 64 bits.
_WHOLE = "0|[1-9][0-9]{0,18}|[1-9][0-9]{0,2}([GROUP][0-9]{3}){1,5}"
_EXPONENT = "([eE][-+]?[0-9]{1,3})?"
_NUMBER = (
    f"-?(({_WHOLE})([MARK][0-9]*)?|[MARK][0-9]+){_EXPONENT}|-?inf"
    rf"|\+[0-9]+[MARK][0-9]+{_EXPONENT}"
)
_FRACTION = rf"[-+]?([0-9]*|[1-9][0-9]{{0,2}}([GROUP ][0-9]{{3}})+)[MARK][0-9]+{_EXPONENT}"
_THOUSANDS = "-?[1-9][0-9]{0,2}[MARK][0-9]{3}"
# With this many more fractions under one mark than under the other, the rest need not be counted.
_DECISIVE_LEAD = 100_000


class Numerals:
    """The numbers that are written with one decimal mark."""

    def __init__(self, decimal: str) -> None:
        self.decimal, self.pattern = decimal, _spelled(_NUMBER, decimal)
        self.is_number = re.compile(self.pattern).fullmatch
        self._plain = str.maketrans(decimal, ".", _GROUP_MARKS[decimal])

    def to_number(self, cell: str) -> int | float:
        cell = cell if cell.isdigit() else cell.translate(self._plain)
        return int(cell) if cell.lstrip("-").isdigit() else float(cell)

    def other(self) -> "Numerals":
        return Numerals("," if self.decimal == "." else ".")


def whole_matches(cells: pa.Array, pattern: str) -> pa.Array:
    return pc.match_substring_regex(cells, f"^(?:{pattern})$")


def choose_numerals(source: Source, dialect: Dialect) -> Numerals:
    """Finds the decimal mark that more of the file's fractions have.

    A cell such as 1,250 or 1.250 counts for neither.
    """
    options = source.options
    if options.decimal:
        return Numerals(options.decimal)
    if dialect.delimiter == "," and any(is_bracketed(c) for row in dialect.sample for c in row):
        return Numerals(".")
    left_out = matched_by(dialect.names, (*options.ignore, *options.text_column))
    names = [name for name in dialect.names if name not in left_out]
    certain, doubtful, example = Counter[str](), Counter[str](), ""
    for table, _ in read_blocks(source, dialect, names) if names else ():
        cells = pa.concat_arrays(table.columns)
        for mark in ".,":
            marked = pc.utf8_trim_whitespace(cells.filter(pc.match_substring(cells, mark)))
            fractions = marked.filter(whole_matches(marked, _spelled(_FRACTION, mark)))
            grouped = fractions.filter(whole_matches(fractions, _spelled(_THOUSANDS, mark)))
            certain[mark] += len(fractions) - len(grouped)
            doubtful[mark] += len(grouped)
            if mark == "," and len(grouped):
                example = example or grouped[0].as_py()
        if abs(certain[","] - certain["."]) >= _DECISIVE_LEAD:
            break
    if not certain.total() and doubtful[","] > doubtful["."]:
        raise Invalid(
            f"the comma in {quoted(example)} could mark decimals or thousands; set decimal=, "
            "for the first, or decimal=. for the second"
        )
    return Numerals("," if certain[","] > certain["."] else ".")


def _spelled(pattern: str, decimal: str) -> str:
    return pattern.replace("MARK", decimal).replace("GROUP", _GROUP_MARKS[decimal])
