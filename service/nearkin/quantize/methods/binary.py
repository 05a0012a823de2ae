"""One bit for each coordinate: its sign, after a random rotation or one learned by iterative
quantization (Gong and Lazebnik 2011)."""

from typing import Self

import numpy as np

from nearkin.quantize.methods.scalar import Scalar, first_rotation
from nearkin.quantize.quantizer import Lesson, Losses, Wish
from nearkin.quantize.rotation import ROTATION_ROWS, Spectrum, Turning

_MOST_ROUNDS = 30


class Binary(Scalar):
    name = "binary"
    rotations = ("itq", "random", "identity")

    @classmethod
    def refusal(cls, wish: Wish) -> str | None:
        if wish.bits not in (None, 1):
            return "binary has 1 bit for each subquantizer; leave bits out, or use scalar"
        return super().refusal(wish)

    @classmethod
    def shape(cls, wish: Wish, spectrum: Spectrum) -> tuple[int, int]:
        return super().shape(wish._replace(bits=1), spectrum)

    @classmethod
    def train(cls, lesson: Lesson) -> tuple[Self, Losses]:
        bounds, losses = list(range(lesson.subquantizers + 1)), Losses()
        turning = Turning(lesson.rows.residuals[:ROTATION_ROWS], first_rotation(lesson), bounds)
        while lesson.rotation == "itq" and len(losses) < _MOST_ROUNDS:
            lesson.progress(len(losses) / _MOST_ROUNDS)
            corners = np.copysign(np.abs(turning.rotated).mean(), turning.rotated)
            losses.append(turning.turn_towards(corners))
            if len(losses) > 1 and losses[-1] > 0.9995 * losses[-2]:
                break
        levels = np.abs(turning.rotated).mean(0) * np.array([[-1], [1]], np.float32)
        return cls(turning.rotation.astype(np.float32), bounds, levels), losses


METHOD = Binary
