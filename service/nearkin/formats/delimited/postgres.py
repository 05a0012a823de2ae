"""What Postgres writes its own way: the escapes of COPY's text format, and array literals."""

import re
from collections.abc import Iterable
from typing import Any

from nearkin.errors import Invalid
from nearkin.formats.rows import SAMPLE_ROWS, quoted

NULL = "\\N"

_ESCAPE = re.compile(rb"\\(?:([0-7]{1,3})|x([0-9a-fA-F]{1,2})|(.))", re.DOTALL)
_CONTROLS = {b"b": b"\b", b"f": b"\f", b"n": b"\n", b"r": b"\r", b"t": b"\t", b"v": b"\v"}
# Every backslash is part of an escape that COPY writes.
_WRITTEN_BY_COPY = re.compile(r"(?:[^\\]++|\\[\\bfnrtv])*+")
# A doubled backslash, unless it starts a cell as in \\server\share.
_DOUBLED = re.compile(r"(?!\\\\[^x])(?:[^\\]++|\\[^\\])*+\\\\")

_BARE = r"""(?!'[^,}]*'[,}])[^{}",\\\s]++"""  # not in single quotes, as in Python's {'a'}
_ELEMENT = rf'"(?:[^"\\]|\\.)*+"|{_BARE}'
_TOKEN = re.compile(rf"[{{}},]|{_ELEMENT}", re.DOTALL)
_OWN_VALUE = re.compile(rf"[tf]|\{{(?:(?:{_ELEMENT})(?:,(?:{_ELEMENT}))*+)?\}}")
_BOUNDS = re.compile(r"(\[-?\d+:-?\d+\])+=")
_GUID = re.compile(r"\{[0-9A-F]{8}(-[0-9A-F]{4}){3}-[0-9A-F]{12}\}")
_MOST_DIMENSIONS = 6


def unescape(cell: str) -> str:
    """The text that a cell of COPY's text format stands for. A null becomes an empty cell."""
    if "\\" not in cell:
        return cell
    return "" if cell == NULL else _ESCAPE.sub(_unescaped, cell.encode()).decode()


def _unescaped(escape: re.Match[bytes]) -> bytes:
    octal, hexadecimal, character = escape.groups()
    if character:
        return _CONTROLS.get(character, character)
    return bytes([int(octal, 8) & 255 if octal else int(hexadecimal, 16)])


def has_escapes(lines: Iterable[str], delimiter: str, is_quoted: bool) -> bool:
    """Whether a file is in COPY's text format. Must be given all of its lines.

    Any backslash that COPY would not have written rules that out, and so do CSV's quotes. A null,
    a doubled backslash or a column of booleans or arrays confirms it. `C:\\new` alone could be
    either, and so could a file with commas or semicolons, which the text format seldom has.
    """
    by = re.escape(delimiter)
    csv_quotes = re.compile(rf'(?:^|{by})"[^"{by}]*+(?:""|{by}|$)')
    example, has_nulls, has_doubled, sample = None, False, False, list[list[str]]()
    for number, line in enumerate(lines, 1):
        if is_quoted and '"' in line and csv_quotes.search(line):
            return False
        if number <= SAMPLE_ROWS:
            sample.append(line.rstrip("\n").split(delimiter))
        if "\\" not in line:
            continue
        for cell in line.rstrip("\n").split(delimiter):
            if cell == NULL:
                has_nulls = True
            elif "\\" in cell:
                if not _WRITTEN_BY_COPY.fullmatch(cell):
                    return False
                example = example or (number, cell)
                has_doubled = has_doubled or bool(_DOUBLED.match(cell))
    if not example or (delimiter != "\t" and not has_nulls):
        return has_nulls and delimiter in "\t|"
    if (has_nulls or has_doubled or _has_own_column(sample)) and delimiter in "\t|":
        return True
    raise Invalid(
        f"line {example[0]} has {quoted(example[1])}, where a backslash could be text or one of "
        "Postgres's escapes; set escapes=false for the first, or escapes=true for the second"
    )


def _has_own_column(sample: list[list[str]]) -> bool:
    """Whether a column holds only booleans or arrays. The first line may be a header."""
    columns = (set(column) - {""} for column in zip(*(sample[1:] or sample), strict=False))
    return any(cells and all(map(_OWN_VALUE.fullmatch, cells)) for cells in columns)


def parse_array(text: str) -> list[Any] | None:
    """An array literal such as {red,"light blue",NULL}, with its elements as text or None."""
    if bounds := _BOUNDS.match(text):
        text = text[bounds.end() :]
    if not text.startswith("{") or _GUID.fullmatch(text):
        return None
    open_lists: list[list[Any]] = [[]]
    at, previous = 0, "{"
    while token := _TOKEN.match(text, at):
        mark, awaits_value = token[0], previous in ("{", ",")
        if mark == "}" and previous != "," and len(open_lists) > 1:
            open_lists.pop()
        elif mark == "{" and awaits_value and len(open_lists) <= _MOST_DIMENSIONS:
            open_lists[-1].append(inner := list[Any]())
            open_lists.append(inner)
        elif mark not in ("{", "}", ",") and awaits_value:
            open_lists[-1].append(_element(mark))
        elif mark != "," or awaits_value or len(open_lists) == 1:
            return None
        at, previous = token.end(), mark
    array: list[Any] | None = open_lists[0][0] if len(open_lists) == 1 else None
    return array if at == len(text) else None


def _element(token: str) -> str | None:
    if token.startswith('"'):
        return re.sub(r"(?s)\\(.)", r"\1", token[1:-1])
    return None if token == "NULL" else token
