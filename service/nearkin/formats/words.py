"""The text format of word2vec, fastText and GloVe: on each line, a word and then its values.

It is no CSV: a word may be a comma, a quote or `NA`, and some of GloVe's have spaces in them.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, islice

import numpy as np

from nearkin.arrays import Array
from nearkin.errors import Invalid
from nearkin.formats.rows import (
    Batch,
    Layout,
    NoRows,
    Places,
    Rows,
    Source,
    batch_rows,
    finite_floats,
)
from nearkin.formats.tables.assembly import stack_vectors
from nearkin.formats.text import Text, check_unpacked_size, open_text

_PREAMBLE = re.compile(r"([0-9]{1,12}) ([1-9][0-9]{0,5})")
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")

Line = tuple[int, str]


@contextmanager
def open_rows(source: Source) -> Iterator[Rows]:
    check_unpacked_size(source)
    with open_text(source) as text:
        stripped = (line.strip(" \t\n") for line in text.lines())
        lines: Iterator[Line] = ((n, line) for n, line in enumerate(stripped, 1) if line)
        if not (first := next(lines, None)):
            raise NoRows("the file holds no rows")
        if preamble := _PREAMBLE.fullmatch(first[1]):
            count, dimension = int(preamble[1]), int(preamble[2])
        else:
            count, dimension, lines = None, first[1].count(" "), chain([first], lines)
        if not dimension:
            raise Invalid(f"line {first[0]} is not a word and its values, with spaces between them")
        yield Rows(Layout(dimension, "word"), _batches(lines, dimension, count, text))


def _batches(
    lines: Iterator[Line], dimension: int, count: int | None, text: Text
) -> Iterator[Batch]:
    read = 0
    while taken := list(islice(lines, batch_rows(dimension))):
        places = Places("line {}", [number for number, _ in taken])
        rows = [line.rsplit(" ", dimension) for _, line in taken]
        for row, cells in enumerate(rows):
            _, space, last = cells[0].rpartition(" ")
            if len(cells) <= dimension or (space and _NUMBER.fullmatch(last)):
                raise Invalid(
                    f"{places.row(row)} has {taken[row][1].count(' ')} values after its word, but "
                    f"{dimension} were expected; correct it, or remove it"
                )
        vectors = finite_floats(_values([cells[1:] for cells in rows], places), places)
        yield Batch(vectors, [cells[0] for cells in rows], None, places, text.done())
        read += len(rows)
    if count not in (None, read):
        raise Invalid(
            f"the first line says that there are {count} words, but there are {read}; copy the "
            "file again or, if it is whole, remove that line"
        )


def _values(rows: list[list[str]], places: Places) -> Array:
    try:
        return np.array(rows, np.float64)
    except ValueError:
        return stack_vectors(rows, len(rows[0]), places)  # which names the value
