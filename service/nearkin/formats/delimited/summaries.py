"""Refuses a spreadsheet's row of totals, averages or the like, which would pass for a vector.

A name alone proves nothing: "total" and "mean" are in every vocabulary. The row's values must also
be that summary of the rows above it, and no row above may have that name in that column.
"""

import re
from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.arrays import Array
from nearkin.errors import Invalid
from nearkin.formats.rows import Places

_LABELS = {
    "totals or averages": "(grand |sub)?totals?|sum|averages?|avg|mean",
    "medians": "medians?",
    "minima": "min|minimum",
    "maxima": "max|maximum",
    "counts": "count",
    "deviations": r"std|sd|std?\.? ?dev|standard deviation",
}
_LABEL = rf"(?i)^\s*({'|'.join(_LABELS.values())})\W*$"
# Medians, extremes and deviations are worked out from the rows, up to this many values.
_HELD_VALUES = 2**22


class SummaryCheck:
    """Looks for a summary row. Must be shown each block of a file in turn."""

    def __init__(self, dimension: int) -> None:
        self._sums, self._count = np.zeros(dimension), 0
        self._held: list[Array] | None = []
        self._seen = defaultdict[str, set[str]](set)  # each column's labels so far

    def check(self, table: pa.RecordBatch, vectors: Array, places: Places) -> None:
        others = table.select(list(set(table.schema.names).difference(places.vector_columns)))
        for row, label in self._newly_labelled(others):
            for what, summary in self._summaries(label, vectors[:row]):
                if _is_rounded(summary, vectors[row]):
                    raise Invalid(
                        f"{places.row(row)} holds the {what} of the rows above it; remove it, "
                        "or give it another name if it is meant as a vector"
                    )
        self._sums += vectors.sum(0, np.float64)
        self._count += len(vectors)
        if self._held is not None and self._count * len(self._sums) <= _HELD_VALUES:
            self._held.append(vectors)
        else:
            self._held = None

    def _summaries(self, label: str, above: Array) -> Iterator[tuple[str, Array]]:
        """What a row with this label would hold. `above` has the block's rows before it."""
        if not (count := self._count + len(above)):
            return
        word = re.sub(r"^\s+|[^a-z]+$", "", label.casefold())
        what = next((what for what, words in _LABELS.items() if re.fullmatch(words, word)), None)
        if what == "totals or averages":
            sums = self._sums + above.sum(0, np.float64)
            yield from (("totals", sums), ("averages", sums / count))
        elif what == "counts":
            yield what, np.full(len(self._sums), count)
        elif what and self._held is not None and count > 1:
            rows = np.concatenate([*self._held, above])
            if what == "deviations":  # of a population, and of a sample
                yield from ((what, rows.std(0, np.float64, ddof=ddof)) for ddof in (0, 1))
            else:
                share = {"minima": 0, "medians": 0.5, "maxima": 1}[what]
                yield what, np.quantile(rows, share, axis=0)

    def _newly_labelled(self, table: pa.RecordBatch) -> list[tuple[int, str]]:
        rows = []
        for name, column in zip(table.schema.names, table.columns, strict=True):
            labels = column.filter(pc.match_substring_regex(column, _LABEL)).unique().to_pylist()
            new = set(labels) - self._seen[name]
            rows += [(column.index(label).as_py(), label) for label in new]
            self._seen[name].update(labels)
        return sorted(rows)


def _is_rounded(exact: Array, written: Array) -> bool:
    """Whether `written` is `exact` to two decimals, or to more if the values are small."""
    slack = min(0.01, 0.05 * float(np.abs(written).max()))
    return bool(np.allclose(exact, written, rtol=0.02, atol=slack))
