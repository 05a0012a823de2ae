"""Fits a model's estimator to the pairs that searches will meet: queries and their nearest rows."""

from typing import NamedTuple

import numpy as np

from nearkin.arrays import Array, Floats, Metric, chunks, squared_lengths, unit_rows
from nearkin.quantize.codes.estimator import CLASSICAL, Estimator, Products
from nearkin.quantize.model import Model, Quantized
from nearkin.quantize.quantizer import CODEBOOK_ROWS
from nearkin.quantize.rotation import multiply

_QUERIES, _CANDIDATES, _SHORT_LIST = 600, 48, 30
_BIAS_QUERIES, _HITS, _TYPICAL_ROWS = 256, 10, 2048
_COARSE = 0.35  # the share of a residual that its code loses


class Bias(NamedTuple):
    """For the median query, the error of its ten least estimates as a share of the truth."""

    uncorrected: float
    corrected: float


def fit_estimator(model: Model, trained_on: Floats, held_out: Floats) -> tuple[Estimator, Bias]:
    """Fits to what an index holds: rows that were trained on, and others with larger errors."""
    metric, count = model.space.metric, min(_QUERIES, -(-len(held_out) // 3))
    queries, rows = held_out[:count], np.vstack([trained_on[:CODEBOOK_ROWS], held_out[count:]])
    if metric == "dot":  # the query keeps its own origin, and has unit length
        queries = unit_rows(queries - model.space.origin())
    near = _near_rows(queries, rows, metric)
    kept = np.union1d(near, np.arange(min(len(rows), _TYPICAL_ROWS)))
    rows, nearest_rows = rows[kept], np.searchsorted(kept, near)
    quantized = model.quantize(rows)
    choices = _best_rankings(model, queries, quantized, nearest_rows)
    pairs, estimator = _AllPairs(model, queries[:_BIAS_QUERIES], rows, quantized), choices[0]
    # Coarse codes also bring in hits from far beyond the nearest rows, which that order never saw.
    if quantized.products.errors().mean() > _COARSE * quantized.products.residual.mean():
        estimator = min(choices, key=lambda choice: pairs.means(choice)[:, 1].mean())
    return pairs.without_bias(estimator)


def _near_rows(queries: Floats, rows: Floats, metric: Metric) -> Array:
    """Per query, the nearest rows in order."""
    count = min(_CANDIDATES, len(rows))
    lifts = 0 if metric == "dot" else squared_lengths(rows) / 2
    found = []
    for part in chunks(len(queries), 32):  # each takes a megabyte or two
        costs = lifts - multiply(rows, queries[part].T).T.copy()
        nearest = np.argpartition(costs, count - 1, axis=1)[:, :count]
        found.append(
            np.take_along_axis(nearest, np.take_along_axis(costs, nearest, 1).argsort(), 1)
        )
    return np.concatenate(found)


def _best_rankings(
    model: Model, queries: Floats, rows: Quantized, nearest_rows: Array
) -> list[Estimator]:
    """Each weight's best estimator, best first. `nearest_rows` is [query][rank]."""
    metric, bases, lookups = model.space.metric, [], []
    for query, mine in zip(model.quantizer.rotate(queries), nearest_rows, strict=True):
        centres = model.rotated_partition.centres(rows.lists[mine])
        bases.append(-centres @ query if metric == "dot" else squared_lengths(centres - query))
        lookups.append(rows.rebuilt[mine] @ query * (1 if metric == "dot" else 2))
    products = Products(*(column[nearest_rows] for column in rows.products))
    base, lookup = np.array(bases), np.array(lookups)

    def score(estimator: Estimator) -> float:
        offsets, scales = estimator.corrections(products, metric)
        order = np.argsort(base + offsets - scales * lookup, axis=1, kind="stable")
        # Reranking needs the hits on a short list; the order alone can hide a few that fall far.
        shortlisted = float((order[:, :_SHORT_LIST] < _HITS).sum(1).mean()) / _HITS
        return shortlisted + sum(float((order[:, :k] < k).mean()) for k in (5, 10, 15))

    weights = np.arange(0, 1.01, 0.125) if metric == "dot" else np.arange(-1, 1.01, 0.25)
    bests = [
        max((score(Estimator(s, w)), -s, -abs(w), Estimator(s, w)) for s in (0, 0.25, 0.5, 0.75, 1))
        for w in weights.tolist()
    ]  # a tie goes to the more classical
    return [best[-1] for best in sorted(bests, reverse=True)]


class _AllPairs:
    """Every query against every row. The first rows are typical ones."""

    def __init__(self, model: Model, queries: Floats, rows: Floats, quantized: Quantized) -> None:
        self._metric, self._products = model.space.metric, quantized.products
        rotated = model.quantizer.rotate(queries)
        centres = model.rotated_partition.centres(quantized.lists)
        self._truths, self._bases = -multiply(queries, rows.T), -multiply(rotated, centres.T)
        self._lookups = multiply(rotated, quantized.rebuilt.T)
        # Under dot, the model's space leaves out the product with the mean.
        self._left_out = queries @ model.space.origin() * (self._metric == "dot")
        if self._metric != "dot":
            squares = squared_lengths(queries)[:, None]
            self._truths = 2 * self._truths + squares + squared_lengths(rows)
            self._bases = 2 * self._bases + squares + squared_lengths(centres)
            self._lookups *= 2

    def means(self, estimator: Estimator) -> Array:
        """[query][estimate of its hits, their truth, estimate of typical rows, their truth]."""
        offsets, scales = estimator.corrections(self._products, self._metric)
        both = self._bases + offsets - scales * self._lookups, self._truths
        hits = np.argpartition(both[0], min(_HITS, len(offsets)) - 1, axis=1)[:, :_HITS]
        near = [np.take_along_axis(values, hits, 1) for values in both]
        typical = [values[:, :_TYPICAL_ROWS] for values in both]
        return np.stack([values.mean(1, np.float64) for values in near + typical], 1)

    def without_bias(self, estimator: Estimator) -> tuple[Estimator, Bias]:
        """The bias that is reported is that of a line from half of the queries, on the others."""
        classical, chosen = self.means(CLASSICAL), self.means(estimator)
        half = len(chosen) // 2

        def bias(means: Array, shift: float, gain: float) -> float:
            estimates, truths = means[half:, :2].T
            wholes = np.maximum(np.abs(truths + self._left_out[half:]), 1e-12)
            return float(np.median((shift + gain * estimates - truths) / wholes))

        found = Bias(bias(classical, 0, 1), bias(chosen, *self._line(chosen[: max(half, 1)])))
        shift, gain = self._line(chosen)
        return estimator._replace(shift=shift, gain=gain), found

    def _line(self, means: Array) -> tuple[float, float]:
        """The shift and gain that are right, for the median query, both for its hits and for
        typical rows. A mean would let a few long rows set them for all."""
        near, true_near, far, true_far = means.T
        slopes = (true_far - true_near) / np.maximum(far - near, 1e-12)
        slopes[far - near < 1e-3] = 1  # as when every row is a hit
        gain = float(np.clip(np.median(slopes), 0.25, 4))
        shift = float(np.median(true_near - gain * near))
        if self._metric == "dot":
            return shift, gain

        def far_off(line: tuple[float, float]) -> float:
            corrected = line[0] + line[1] * near
            return float(((corrected > 2 * true_near) | (2 * corrected < true_near)).mean())

        # Where neighbours are far closer in some nearest_rows than in others, a shift swamps those.
        ratio = 0.0, float(np.clip(np.median(true_near / np.maximum(near, 1e-12)), 0.25, 4))
        return ratio if far_off(ratio) + 0.01 < far_off((shift, gain)) else (shift, gain)
