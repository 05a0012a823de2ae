"""The rows above a CSV file's data: titles, which are skipped, and the header."""

from statistics import mode

from nearkin.errors import Invalid
from nearkin.formats.delimited.splitting import NUMBER, SNIFFED_ROWS, Line, Row, count_numbers
from nearkin.formats.tables.candidates import KEY_NAME
from nearkin.formats.tables.cells import NO_VALUE, is_bracketed
from nearkin.formats.tables.columns import ID_NAMES, check_distinct


def split_titles(lines: list[Line]) -> tuple[list[Line], list[Line]]:
    """Splits the lines into the titles and the table.

    Titles are the rows above the table that are not as full as its own, and hold no data.
    """
    most = max(line.numbers for line in lines)
    width = mode(len(line.cells) for line in lines if 2 * line.numbers >= most)
    for at, line in enumerate(lines):
        filled = [place for place, cell in enumerate(line.cells) if cell.strip()]
        is_full = 2 * len(filled) >= width and (filled != [0] or width == 1)
        if 2 * line.numbers > most or (is_full and len(line.cells) == width):
            return lines[:at], lines[at:]
        if 2 * sum(bool(count_numbers(cell)) for cell in line.cells) > len(filled):
            if len(line.cells) != width:
                raise odd_first_row(line, width)
            return lines[:at], lines[at:]
    return [], lines


def odd_first_row(line: Line, width: int) -> Invalid:
    filled = sum(bool(cell.strip()) for cell in line.cells)
    return Invalid(
        f"row {line.row} has {filled} columns, but the rows below have {width}; it holds numbers, "
        "so correct it, or remove it if it is a title"
    )


def is_word2vec_preamble(lines: list[Line]) -> bool:
    """Whether the first line is the number of words and their dimension, above a word's vector."""
    if len(lines) < 2 or len(lines[0].cells) != 2 or not lines[0].cells[0].isdecimal():
        return False
    word, *values = lines[1].cells
    values = list(filter(None, values))
    return len(values) > 1 and lines[0].cells[1] == str(len(values)) and not count_numbers(word)


def is_header(top: Line, rest: list[Line]) -> bool:
    """Whether the top row names the columns. Refuses the file if that cannot be told."""
    cells = [cell.strip() for cell in top.cells]
    if any(is_bracketed(cell) and len(cell.replace(",", " ").split()) > 1 for cell in cells):
        return False
    numbers = list(filter(NUMBER.fullmatch, cells))
    if any(cell.lower() in ID_NAMES for cell in cells):
        if len(numbers) == len(cells) - 1 and _are_fractions(numbers):  # a vocabulary has "id"
            raise _doubt(top, "has numbers for names")
        return True
    # pandas numbers the columns of a bare array.
    first = int(numbers[0]) if numbers and numbers[0].isdecimal() and len(numbers[0]) < 9 else 0
    counts_up = bool(numbers) and numbers == [str(first + n) for n in range(len(numbers))]
    if not top.numbers or 2 * top.numbers < max((line.numbers for line in rest), default=0):
        if _names_the_numbers(cells, rest) or (counts_up and first < 2 and all(cells[1:])):
            return True
        if not top.numbers:
            raise _doubt(top, "has neither names nor numbers above the numbers")
        return False
    if len(numbers) < 2 or not counts_up:
        return False
    below = [cell for line in rest for cell in line.cells if NUMBER.fullmatch(cell)]
    has_fractions = _are_fractions(below)
    if first > 1 and not (has_fractions and len(numbers) > 2):
        return False
    if first < 2 and _has_a_name(cells, rest):
        return True
    if not cells[0] or (first < 2 and has_fractions and len(numbers) >= min(4, len(cells))):
        return True
    raise _doubt(top, f"counts up from {first}")


def _has_a_name(cells: Row, rest: list[Line]) -> bool:
    """Whether a cell is called something like item_id, or is a word above nothing but numbers."""
    for place, cell in enumerate(cells):
        below = [line.cells[place].strip() for line in rest if place < len(line.cells)]
        is_word = cell not in NO_VALUE and not count_numbers(cell)
        if KEY_NAME.search(cell) or (is_word and below and all(map(NUMBER.fullmatch, below))):
            return True
    return False


def _are_fractions(numbers: list[str]) -> bool:
    return 2 * sum(not number.lstrip("-").isdigit() for number in numbers) > len(numbers)


def _names_the_numbers(cells: Row, rest: list[Line]) -> bool:
    """Whether a column of numbers has a name here, where a row that lacks its vector has none."""
    above_numbers = [
        cell
        for line in rest[:SNIFFED_ROWS]
        for place, (cell, below) in enumerate(zip(cells, line.cells, strict=False))
        if (cell or place) and count_numbers(below)  # pandas leaves its index unnamed
    ]
    return not above_numbers or any(
        cell.strip("[]{}-?") and cell not in NO_VALUE and not count_numbers(cell)
        for cell in above_numbers
    )


def _doubt(top: Line, reason: str) -> Invalid:
    return Invalid(
        f"row {top.row} {reason}, so it could be a header or a vector; set header=true or "
        "header=false"
    )


def column_names(cells: Row, has_header: bool) -> list[str]:
    """The columns' names, with column1, column2 and so on for those that have none.

    A header's first name stays empty if it is: that is how pandas writes its index.
    """
    names = [cell.strip() for cell in cells]
    names[0] = names[0].removeprefix("# ")  # numpy's savetxt
    names = [
        name if name or (has_header and not place) else f"column{place + 1}"
        for place, name in enumerate(names)
    ]
    check_distinct(names)
    return names
