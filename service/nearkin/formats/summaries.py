"""Refuses a spreadsheet's row of totals or averages, which would pass for a vector.

A name alone proves nothing: "total" and "mean" are in every vocabulary. The row's values must also
be the sum or the mean of the rows above it, and no row above may have that name in that column.
"""

from collections import defaultdict

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.arrays import Array
from nearkin.errors import Invalid
from nearkin.formats.rows import Places

_LABEL = r"(?i)^\s*((grand |sub)?totals?|sum|averages?|avg|mean)\W*$"


class SummaryCheck:
    """Is shown each block of a file in turn."""

    def __init__(self, dimension: int) -> None:
        self._sums, self._count = np.zeros(dimension), 0
        self._seen = defaultdict[str, set[str]](set)  # each column's labels so far

    def check(self, table: pa.RecordBatch, vectors: Array, places: Places) -> None:
        others = table.select(list(set(table.schema.names).difference(places.vector_columns)))
        for row in self._newly_labelled(others):
            if count := self._count + row:
                sums = self._sums + vectors[:row].sum(0, np.float64)
                for what, summary in (("totals", sums), ("averages", sums / count)):
                    if _is_rounded(summary, vectors[row]):
                        raise Invalid(
                            f"{places.row(row)} holds the {what} of the rows above it; remove it, "
                            "or give it another name if it is meant as a vector"
                        )
        self._sums += vectors.sum(0, np.float64)
        self._count += len(vectors)

    def _newly_labelled(self, table: pa.RecordBatch) -> list[int]:
        rows = []
        for name, column in zip(table.schema.names, table.columns, strict=True):
            labels = column.filter(pc.match_substring_regex(column, _LABEL)).unique().to_pylist()
            rows += [column.index(label).as_py() for label in set(labels) - self._seen[name]]
            self._seen[name].update(labels)
        return sorted(rows)


def _is_rounded(exact: Array, written: Array) -> bool:
    """To two decimals, unless the values are so small that any would pass."""
    slack = min(0.01, 0.05 * float(np.abs(written).max()))
    return bool(np.allclose(exact, written, rtol=0.02, atol=slack))
