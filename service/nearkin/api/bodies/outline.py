"""Finds where the rows of a long JSON body begin and end, without parsing them.

A parser given the whole body would hold the GIL for seconds, and could build thirty times the
body's size in objects before anything had been counted.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

_STRETCH = 2**17
_ROWS_FIELD = re.compile(rb'"(items|vectors|queries|ids)"\s*:\s*\[\Z')
_QUOTE, _COMMA, _OPEN, _CLOSE = b'",{}'
_FOLD = 0x20  # the one bit by which [ and ] differ from { and }


class Outline(NamedTuple):
    field: str
    cuts: list[int]  # the places of the list's [, its commas and its ]


def outline_rows(body: bytes, most_rows: int, most_bytes: int) -> Outline | None:
    """Of the first list of rows among the body's fields, if it starts within `most_bytes`.

    Stops early at a row past `most_rows` or longer than `most_bytes`, or where the list is not
    closed. The last cut is then the body's end.
    """
    field, cuts = "", list[int]()
    for reached, places in _outer_marks(body):
        for place in places:
            if cuts:
                cuts.append(place)
                if body[place] != _COMMA:
                    return Outline(field, cuts)
            elif body[place] != _COMMA and (
                found := _ROWS_FIELD.search(body, max(0, place - 256), place + 1)
            ):
                field, cuts = found[1].decode(), [place]
        if len(cuts) > most_rows or reached - (cuts[-1] if cuts else 0) > most_bytes:
            break
    return Outline(field, [*cuts, len(body)]) if cuts else None


def _outer_marks(body: bytes) -> Iterator[tuple[int, list[int]]]:
    """Per stretch: its end, and the brackets and commas of the values of the body's fields."""
    depth, in_string, is_escaped = 0, False, False
    for start in range(0, len(body), _STRETCH):
        text = body[start : start + _STRETCH]
        if is_escaped:
            text = b"_" + text[1:]
        if b"\\" in text:
            text = text.replace(b"\\\\", b"__").replace(b'\\"', b"__")
        is_escaped = text.endswith(b"\\")
        data = np.frombuffer(text, np.uint8)
        folded = data | _FOLD
        places = np.flatnonzero(
            (data == _QUOTE) | (data == _COMMA) | (folded == _OPEN) | (folded == _CLOSE)
        )
        if len(places):
            is_quote = data[places] == _QUOTE
            quoted = np.logical_xor.accumulate(is_quote) ^ in_string
            in_string, places = bool(quoted[-1]), places[~(quoted | is_quote)]
        opens, closes = folded[places] == _OPEN, folded[places] == _CLOSE
        depths = depth + np.cumsum(opens.view(np.int8) - closes.view(np.int8))
        depth = int(depths[-1]) if len(depths) else depth
        yield start + len(text), (start + places[depths + closes == 2]).tolist()
