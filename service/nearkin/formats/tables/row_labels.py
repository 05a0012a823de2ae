"""The index that pandas writes beside a table's columns when it has no name."""

import re
from collections.abc import Collection, Iterable
from enum import Enum, auto
from typing import Any

import numpy as np
from xxhash import xxh3_128_digest

PANDAS_INDEX = re.compile(r"|Unnamed: 0(\.\d+)?|__index_level_0__")


class Labels(Enum):
    ROW_NUMBERS = auto()  # they count the rows from 0 or 1, and so say nothing
    NAMES = auto()  # distinct, and mostly text
    OTHER = auto()


def label_field(name: str, taken: Collection[str]) -> str:
    """The field of metadata that such a column becomes."""
    return (name or "unnamed") if "index" in taken else "index"


def classify_labels(labels: Iterable[Any]) -> Labels:
    """What kind of labels an index has.

    Must be given the whole column: a filtered or joined table may differ only at its end.
    """
    first, counts_rows, has_gaps = 0, True, False
    rows, texts, digests = 0, 0, bytearray()
    for rows, label in enumerate(labels, 1):
        if rows == 1:
            first = int(label == 1)
        counts_rows = counts_rows and label == first + rows - 1
        has_gaps = has_gaps or label is None
        texts += isinstance(label, str)
        digests += xxh3_128_digest(str(label).encode(errors="surrogatepass"))
    if counts_rows:
        return Labels.ROW_NUMBERS
    if has_gaps or 2 * texts <= rows or len(np.unique(np.frombuffer(digests, "S16"))) < rows:
        return Labels.OTHER
    return Labels.NAMES
