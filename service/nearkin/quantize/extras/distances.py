"""The classical distances between codes (Jégou, Douze, Schmid 2011), for the library's users.

All are squared and Euclidean; under cosine, between unit vectors.
"""

import numpy as np

from nearkin.arrays import Array, Floats, squared_lengths
from nearkin.errors import Invalid
from nearkin.quantize.model import Encoded, Model


class Distances:
    """A distance to a decoded vector falls short by about that vector's error. The correction adds,
    for each subquantizer, the mean error that `training_vectors` have in the code's cell."""

    def __init__(self, model: Model, training_vectors: Array) -> None:
        quantizer = model.quantizer
        if not quantizer.has_subspaces:
            raise Invalid(f"{quantizer.name} has no fixed subspaces to measure a cell's error in")
        points = model.space.enter(training_vectors)
        if not len(points):
            raise Invalid("training_vectors is empty, so the cells' errors cannot be measured")
        lists, codes, rebuilt, products = model.quantize(points)
        errors = quantizer.rotate(points) - model.rotated_partition.centres(lists) - rebuilt
        bounds, entries = quantizer.bounds, len(quantizer.codebooks)
        by_slice = np.add.reduceat(np.square(errors[:, : bounds[-1]]), bounds[:-1], axis=1)
        self._model = model
        self._uncoded_error = products.errors().mean() - by_slice.sum(1).mean()
        by_slice /= np.square(quantizer.gains_of(lists))[:, None]
        self._cell_errors = np.array(
            [
                np.bincount(cells, lost, entries) / np.bincount(cells, minlength=entries).clip(1)
                for cells, lost in zip(codes.T, by_slice.T, strict=True)
            ]
        )

    def asymmetric(self, queries: Array, rows: Encoded, corrected: bool = True) -> Floats:
        """[query][row], from each query as it is."""
        points = self._model.space.enter(queries)
        return self._between(points, 0, *self._decoded(rows, corrected))

    def symmetric(self, queries: Encoded, rows: Encoded, corrected: bool = True) -> Floats:
        """[query][row], from each query's code."""
        return self._between(*self._decoded(queries, corrected), *self._decoded(rows, corrected))

    def _decoded(self, rows: Encoded, corrected: bool) -> tuple[Floats, Array]:
        codes = self._model.codes(rows.records)
        errors = np.take_along_axis(self._cell_errors, codes.T, 1).sum(0)
        errors = errors * self._model.quantizer.gains_of(rows.lists) ** 2 + self._uncoded_error
        return self._model.decode_points(rows.lists, rows.records), errors * corrected

    def _between(
        self, left: Floats, left_errors: Array | float, right: Floats, right_errors: Array
    ) -> Floats:
        squares = -2 * left @ right.T
        squares += (squared_lengths(left) + left_errors)[:, None]
        squares += squared_lengths(right) + right_errors
        return np.asarray(np.maximum(squares, 0) * self._model.space.scale**2, np.float32)
