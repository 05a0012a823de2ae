"""Scalar quantization: evenly spaced levels for each coordinate, after a rotation."""

from typing import ClassVar, Self

import numpy as np

from nearkin.arrays import Array, Floats, Positions
from nearkin.quantize.codes.codebooks import codes_per_byte
from nearkin.quantize.quantizer import CodeSpec, Losses, Quantizer, Rotation, Rows, TrainingSet
from nearkin.quantize.rotation import Spectrum, multiply, random_rotation

_ROWS = 16_384
# How far the levels may reach from the mean, in standard deviations.
_SPANS = np.geomspace(0.6, 16, 16, dtype=np.float32)


class Scalar(Quantizer):
    name = "scalar"
    rotations: ClassVar[tuple[Rotation, ...]] = ("random", "identity", "parametric")

    @classmethod
    def refusal(cls, spec: CodeSpec) -> str | None:
        coded = spec.subquantizers or 8 * (spec.code_bytes or spec.dimension)
        if spec.rotation == "identity" and coded < spec.dimension:
            return (
                f"{cls.name} with no rotation needs a subquantizer, of a bit or more, for each of "
                f"the {spec.dimension} coordinates; allow a longer code, or a rotation"
            )
        return None

    @classmethod
    def shape(cls, spec: CodeSpec, spectrum: Spectrum) -> tuple[int, int]:
        budget = spec.code_bytes or spec.dimension
        bits = spec.bits or next((b for b in (8, 4, 2) if b * spec.dimension <= 8 * budget), 1)
        return spec.subquantizers or min(spec.dimension, budget * codes_per_byte(bits)), bits

    @classmethod
    def train(cls, data: TrainingSet) -> tuple[Self, Losses]:
        rotation, coded, entries = first_rotation(data), data.subquantizers, 2**data.bits
        rows = multiply(data.rows.residuals[:_ROWS], rotation[:, :coded])
        mean, deviation, least, most = rows.mean(0), rows.std(0), rows.min(0), rows.max(0)
        lows = np.maximum(mean - _SPANS[:, None] * deviation, least)
        steps = (np.minimum(mean + _SPANS[:, None] * deviation, most) - lows) / (entries - 1)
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


def first_rotation(data: TrainingSet) -> Array:
    """With fewer subquantizers than coordinates, it is the principal axes that get them."""
    coded, axes = data.subquantizers, data.spectrum.axes
    if data.rotation == "identity":
        return np.eye(len(axes))
    if data.rotation == "parametric":
        return axes
    return np.hstack([axes[:, :coded] @ random_rotation(coded, data.rng), axes[:, coded:]])


def _nearest(rows: Floats, low: Floats, step: Floats, entries: int) -> Floats:
    levels: Floats = np.rint((rows - low) / np.maximum(step, 1e-20)).clip(0, entries - 1)
    return levels


METHOD = Scalar
