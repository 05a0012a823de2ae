"""Orthogonal matrices that decide what each slice of a product quantizer sees.

A rotation acts from the right, `rows @ rotation`, so its columns are the new axes.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from nearkin.arrays import Array, Floats, Integers, squared_lengths
from nearkin.cores import map_chunks
from nearkin.quantize.kmeans import even_bounds

# A rotation is learned on this many rows.
ROTATION_ROWS = 32_768
# An SVD's cost is cubic, so past this width a rotation is learned within groups of slices.
WIDEST_ROTATION, GROUP_WIDTH = 1024, 512


def multiply(rows: Floats, matrix: Array) -> Floats:
    matrix = matrix.astype(np.float32, copy=False)
    product = np.empty((len(rows), matrix.shape[1]), np.float32)
    map_chunks(lambda part: np.matmul(rows[part], matrix, out=product[part]), len(rows), 512, 8192)
    return product


def cross_products(left: Floats, right: Floats) -> Array:
    """leftᵀ · right."""
    parts = map_chunks(lambda part: left[part].T @ right[part], len(left), 512, len(left))
    return np.asarray(np.sum(parts, axis=0, dtype=np.float64))


def random_rotation(dimension: int, rng: np.random.Generator) -> Array:
    orthogonal, triangle = np.linalg.qr(rng.standard_normal((dimension, dimension)))
    rotation: Array = orthogonal * np.sign(np.diag(triangle))
    return rotation


def procrustes(rows: Floats, targets: Floats) -> Array:
    """The rotation that brings `rows` nearest to `targets`."""
    left, _, right = np.linalg.svd(cross_products(rows, targets))
    rotation: Array = left @ right
    return rotation


class LearnedRotation:
    """A rotation that is being learned, and the rows along its axes up to the last bound."""

    def __init__(self, rows: Floats, start: Array, bounds: list[int]) -> None:
        coded, slices = bounds[-1], len(bounds) - 1
        self.rotation = start.astype(np.float64)
        self.rotated = multiply(rows, start[:, :coded])
        self._dropped = float(squared_lengths(rows).mean() - squared_lengths(self.rotated).mean())
        groups = 1 if coded <= WIDEST_ROTATION else min(slices, -(-coded // GROUP_WIDTH))
        self._groups = [bounds[j] for j in even_bounds(slices, groups)]

    def align_to(self, targets: Floats) -> float:
        """Takes one Procrustes step, and returns the mean squared error. Overwrites `targets`."""
        for start, stop in pairwise(self._groups):
            step = procrustes(self.rotated[:, start:stop], targets[:, start:stop])
            self.rotated[:, start:stop] = multiply(self.rotated[:, start:stop], step)
            self.rotation[:, start:stop] = self.rotation[:, start:stop] @ step
        targets -= self.rotated
        return max(self._dropped, 0) + float(squared_lengths(targets).mean(dtype=np.float64))


@dataclass(frozen=True)
class Spectrum:
    """Principal axes (columns) and the variance along each, largest first."""

    variances: Array
    axes: Array

    @classmethod
    def of(cls, centred: Floats) -> "Spectrum":
        variances, axes = np.linalg.eigh(cross_products(centred, centred) / len(centred))
        floor = max(variances[-1] * 1e-7, 1e-30)
        return cls(np.maximum(variances[::-1], floor), axes[:, ::-1])

    def water_level(self, bits: float) -> float:
        """The error per axis when Gaussian data gets `bits` in all. Axes under it get none."""
        logs = np.log2(self.variances)
        levels = (np.cumsum(logs) - 2 * bits) / np.arange(1, len(logs) + 1)
        return float(2 ** levels[levels < logs][-1])

    def least_distortion(self, bits: float) -> float:
        """Shannon's bound for Gaussian data, as a share of the variance."""
        lost = np.minimum(self.variances, self.water_level(bits))
        return float(lost.sum() / self.variances.sum())


def allocate_axes(variances: Array, bounds: Sequence[int], bits: int) -> Integers:
    """Orders the axes so that the slices are as hard to quantize as each other.

    A Gaussian slice of width w costs w · 2^(-2 bits / w) · (the product of its variances)^(1 / w).
    The axes are dealt out, then swapped between slices while the sum of those costs falls.
    """
    widths = np.diff(bounds)
    logs = np.round(np.log(variances / variances.max()), 6)
    slice_of = np.empty(len(logs), np.int64)
    totals = np.zeros(len(widths))
    waiting = np.argsort(-logs, kind="stable")
    for dealt in range(widths.max()):
        takers = np.flatnonzero(widths > dealt)
        takers = takers[np.argsort(totals[takers], kind="stable")]
        hand, waiting = waiting[: len(takers)], waiting[len(takers) :]
        slice_of[hand] = takers
        totals[takers] += logs[hand]

    def cost(total: Array, width: Array) -> Array:
        result: Array = width * np.exp((total - 2 * bits * np.log(2)) / width)
        return result

    swapped = True
    while swapped:
        swapped = False
        for axis in range(len(logs)):
            here, change = slice_of[axis], logs - logs[axis]
            costs = cost(totals, widths)
            gains = costs[here] + costs[slice_of] - cost(totals[here] + change, widths[here])
            gains -= cost(totals[slice_of] - change, widths[slice_of])
            gains[slice_of == here] = 0
            other = int(gains.argmax())
            if gains[other] > 1e-5 * costs.mean():
                totals[here] += change[other]
                totals[slice_of[other]] -= change[other]
                slice_of[axis], slice_of[other] = slice_of[other], here
                swapped = True
    return np.argsort(slice_of, kind="stable")
