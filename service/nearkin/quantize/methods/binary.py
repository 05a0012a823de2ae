"""One bit for each coordinate: its sign, after a random rotation or one learned by iterative
quantization (Gong and Lazebnik 2011)."""

from typing import Self

import numpy as np

from nearkin.quantize.methods.scalar import Scalar, first_rotation
from nearkin.quantize.quantizer import CodeSpec, Losses, TrainingSet
from nearkin.quantize.rotation import ROTATION_ROWS, LearnedRotation, Spectrum

_MOST_ROUNDS = 30


class Binary(Scalar):
    name = "binary"
    rotations = ("itq", "random", "identity")

    @classmethod
    def refusal(cls, spec: CodeSpec) -> str | None:
        if spec.bits not in (None, 1):
            return "binary has 1 bit for each subquantizer; leave bits out, or use scalar"
        return super().refusal(spec)

    @classmethod
    def shape(cls, spec: CodeSpec, spectrum: Spectrum) -> tuple[int, int]:
        return super().shape(spec._replace(bits=1), spectrum)

    @classmethod
    def train(cls, data: TrainingSet) -> tuple[Self, Losses]:
        bounds, losses = list(range(data.subquantizers + 1)), Losses()
        learned = LearnedRotation(data.rows.residuals[:ROTATION_ROWS], first_rotation(data), bounds)
        while data.rotation == "itq" and len(losses) < _MOST_ROUNDS:
            data.progress(len(losses) / _MOST_ROUNDS)
            corners = np.copysign(np.abs(learned.rotated).mean(), learned.rotated)
            losses.append(learned.align_to(corners))
            if len(losses) > 1 and losses[-1] > 0.9995 * losses[-2]:
                break
        levels = np.abs(learned.rotated).mean(0) * np.array([[-1], [1]], np.float32)
        return cls(learned.rotation.astype(np.float32), bounds, levels), losses


METHOD = Binary
