"""Product quantization under a loss that is made for inner products (Guo et al. 2020).

The queries that score a row highly point roughly along it, so error along the row weighs η times
the error across it. With u the row's direction, the loss is ‖e‖² + (η − 1)·⟨e, u⟩², which ties the
slices together. Codes are found by coordinate descent, and codebooks by steepest descent.
"""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import numpy as np

from nearkin import _native
from nearkin.arrays import Array, Floats, Positions, squared_lengths
from nearkin.cores import map_chunks
from nearkin.quantize.methods.opq import Optimized
from nearkin.quantize.quantizer import CODEBOOK_ROWS, CodeSpec, Losses, Quantizer, Rows, TrainingSet
from nearkin.quantize.rotation import multiply

# The score from which a query matters, as a share of a typical row's length. The paper's value
# gives up too much across the row when residuals are coded, so lower ones are tried beside it.
_THRESHOLD = 0.2
_TRIAL_ROWS, _TRIAL_QUERIES = 8192, 1000
_ROUNDS, _STEPS, _SWEEPS = 3, 6, 2


@dataclass(frozen=True)
class Anisotropic(Quantizer):
    threshold: Floats  # one value, in the model's space

    name = "anisotropic"
    rotations = Optimized.rotations

    @classmethod
    def refusal(cls, spec: CodeSpec) -> str | None:
        if spec.metric == "l2":
            return "anisotropic is made for inner products, and this metric is l2; use opq"
        return None

    @classmethod
    def train(cls, data: TrainingSet) -> tuple[Self, Losses]:
        start = Optimized.train_without_gains(
            replace(data, progress=lambda done: data.progress(done / 2))
        )[0]
        rows = data.rows.take(slice(CODEBOOK_ROWS))
        typical = float(np.median(np.sqrt(squared_lengths(rows.points - rows.origin))))
        others = len(start.rotation) - 1
        weights = np.geomspace(max(others * _THRESHOLD**2 / (1 - _THRESHOLD**2), 2), 2, 4)
        thresholds = np.unique(typical * np.sqrt(weights / (others + weights))).astype(np.float32)
        trials = [
            cls(start.rotation, start.bounds, start.codebooks, t) for t in thresholds[:, None]
        ]
        rows, queries = trials[0].rotate_all(rows), trials[0].rotate_all(data.held_out)
        some = rows.take(slice(_TRIAL_ROWS))
        fitted, losses = max(trials, key=lambda trial: trial._recall(some, queries)), Losses()
        levers, codes = fitted._levers(rows), Quantizer.encode(fitted, rows)
        for done in range(_ROUNDS):
            data.progress(0.6 + 0.4 * done / _ROUNDS)
            fitted._improve_codes(rows, levers, codes)
            fitted, loss = fitted._improve_codebooks(rows, levers, codes)
            losses.append(loss)
        return fitted, losses

    @property
    def coded_axes(self) -> int:
        """All of them: codes can make up for what the faint axes lose along a row."""
        return len(self.rotation)

    def encode(self, rotated: Rows) -> Positions:
        codes, levers = super().encode(rotated), self._levers(rotated)
        for _ in range(_SWEEPS):
            self._improve_codes(rotated, levers, codes)
        return codes

    def _recall(self, rows: Rows, queries: Rows) -> float:
        """Of the ten largest inner products, after one round of training on these rows."""
        codes, wholes = self.encode(rows), rows.points - rows.origin
        fitted = self._improve_codebooks(rows, self._levers(rows), codes)[0]
        decoded = wholes - rows.residuals + fitted.decode(codes, rows.lists)
        asked, k = queries.points[:_TRIAL_QUERIES] - queries.origin, min(10, len(codes))
        true, found = (
            np.argpartition(multiply(asked, -some.T), k - 1)[:, :k] for some in (wholes, decoded)
        )
        return float((true[:, :, None] == found[:, None]).any(2).mean())

    def _levers(self, rows: Rows) -> Floats:
        """Per row, √(η − 1)·u."""
        wholes = rows.points - rows.origin
        lengths = np.maximum(np.sqrt(squared_lengths(wholes)), 1e-12)
        # A row shorter than the threshold would get an infinite weight.
        squares = np.minimum(self.threshold / lengths, 0.7) ** 2
        weights = np.maximum((wholes.shape[1] - 1) * squares / (1 - squares), 1)
        weights[lengths < 1e-2 * self.threshold] = 1  # too short to have a direction
        wholes *= (np.sqrt(weights - 1) / lengths)[:, None]
        return wholes

    def _improve_codes(self, rows: Rows, levers: Floats, codes: Positions) -> None:
        """Gives each slice in turn its best entry, given the others. Changes `codes` in place."""
        along = np.vecdot(rows.residuals - self.decode(codes, rows.lists), levers)
        codebooks = [self.codebooks[:, a:b].T.copy() for a, b in pairwise(self.bounds)]
        squares = [squared_lengths(codebook.T) for codebook in codebooks]

        def sweep(part: slice) -> None:
            tilt, each = along[part], np.arange(part.stop - part.start)
            for j, (a, b) in enumerate(pairwise(self.bounds)):
                tilts = levers[part, a:b] @ codebooks[j]
                np.subtract((tilt + tilts[each, codes[part, j]])[:, None], tilts, out=tilts)
                costs = -2 * rows.residuals[part, a:b] @ codebooks[j]
                costs += squares[j]
                costs += np.square(tilts)
                codes[part, j] = costs.argmin(1)
                tilt = tilts[each, codes[part, j]]

        map_chunks(sweep, len(codes), 256, 2**17 // len(self.codebooks))  # to stay in cache

    def _improve_codebooks(
        self, rows: Rows, levers: Floats, codes: Positions
    ) -> tuple[Self, float]:
        """Also returns the mean loss. Each step goes exactly as far as lowers it."""
        entries, bounds = len(self.codebooks), self.bounds
        errors = rows.residuals - self.decode(codes, rows.lists)
        along, moved = np.vecdot(errors, levers), self.codebooks.copy()
        whole, coded = float(squared_lengths(errors).sum(dtype=np.float64)), slice(bounds[-1])
        errors, levers = errors[:, coded].copy(), levers[:, coded]
        dropped = whole - _total(squared_lengths(errors))
        sizes = np.stack([np.bincount(chosen, minlength=entries) for chosen in codes.T], 1)
        sizes = np.repeat(np.maximum(sizes, 1), np.diff(bounds), axis=1)
        for _ in range(_STEPS):
            slope = _native.sum_by_centre(errors + along[:, None] * levers, codes, bounds, entries)
            way = (slope / sizes).astype(np.float32)
            change = _native.reconstruct(way, codes, bounds)
            tilt = np.vecdot(change, levers)
            length = _total(slope * way) / max(_total(squared_lengths(change) + tilt**2), 1e-30)
            moved += length * way
            errors -= length * change
            along -= length * tilt
        loss = (dropped + _total(squared_lengths(errors) + along**2)) / len(codes)
        return replace(self, codebooks=moved), loss


def _total(values: Array) -> float:
    return float(values.sum(dtype=np.float64))


METHOD = Anisotropic
