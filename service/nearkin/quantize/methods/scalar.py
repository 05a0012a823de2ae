"""Scalar quantization: evenly spaced levels for each coordinate, after a rotation."""

from typing import ClassVar, Self

import numpy as np

from nearkin.arrays import Array, Floats, Positions
from nearkin.quantize.books import codes_per_byte
from nearkin.quantize.quantizer import Lesson, Losses, Quantizer, Rotation, Rows, Wish
from nearkin.quantize.rotation import Spectrum, multiply, random_rotation

_ROWS = 16_384
# How far the levels may reach from the mean, in standard deviations.
_REACHES = np.geomspace(0.6, 16, 16, dtype=np.float32)


class Scalar(Quantizer):
    name = "scalar"
    rotations: ClassVar[tuple[Rotation, ...]] = ("random", "identity", "parametric")

    @classmethod
    def refusal(cls, wish: Wish) -> str | None:
        coded = wish.subquantizers or 8 * (wish.code_bytes or wish.dimension)
        if wish.rotation == "identity" and coded < wish.dimension:
            return (
                f"{cls.name} with no rotation needs a subquantizer, of a bit or more, for each of "
                f"the {wish.dimension} coordinates; allow a longer code, or a rotation"
            )
        return None

    @classmethod
    def shape(cls, wish: Wish, spectrum: Spectrum) -> tuple[int, int]:
        budget = wish.code_bytes or wish.dimension
        bits = wish.bits or next((b for b in (8, 4, 2) if b * wish.dimension <= 8 * budget), 1)
        return wish.subquantizers or min(wish.dimension, budget * codes_per_byte(bits)), bits

    @classmethod
    def train(cls, lesson: Lesson) -> tuple[Self, Losses]:
        rotation, coded, entries = first_rotation(lesson), lesson.subquantizers, 2**lesson.bits
        rows = multiply(lesson.rows.residuals[:_ROWS], rotation[:, :coded])
        mean, deviation, least, most = rows.mean(0), rows.std(0), rows.min(0), rows.max(0)
        lows = np.maximum(mean - _REACHES[:, None] * deviation, least)
        steps = (np.minimum(mean + _REACHES[:, None] * deviation, most) - lows) / (entries - 1)
        errors = [
            np.square(low + step * _nearest(rows, low, step, entries) - rows).sum(0)
            for low, step in zip(lows, steps, strict=True)
        ]
        best = np.argmin(errors, 0), np.arange(coded)
        levels = lows[best] + steps[best] * np.arange(entries, dtype=np.float32)[:, None]
        return cls(rotation.astype(np.float32), list(range(coded + 1)), levels), []

    def encode(self, rotated: Rows) -> Positions:
        low, high, entries = self.codebooks[0], self.codebooks[-1], len(self.codebooks)
        levels = _nearest(rotated.residuals, low, (high - low) / (entries - 1), entries)
        return levels.astype(np.uint32)


def first_rotation(lesson: Lesson) -> Array:
    """With fewer subquantizers than coordinates, it is the principal axes that get them."""
    coded, axes = lesson.subquantizers, lesson.spectrum.axes
    if lesson.rotation == "identity":
        return np.eye(len(axes))
    if lesson.rotation == "parametric":
        return axes
    return np.hstack([axes[:, :coded] @ random_rotation(coded, lesson.rng), axes[:, coded:]])


def _nearest(rows: Floats, low: Floats, step: Floats, entries: int) -> Floats:
    levels: Floats = np.rint((rows - low) / np.maximum(step, 1e-20)).clip(0, entries - 1)
    return levels


METHOD = Scalar
