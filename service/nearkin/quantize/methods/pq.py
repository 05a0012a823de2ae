"""Product quantization: k-means on each slice of the coordinates (Jégou, Douze, Schmid 2011)."""

from typing import Self

import numpy as np

from nearkin.quantize.kmeans import even_bounds, train_codebooks
from nearkin.quantize.quantizer import CODEBOOK_ROWS, Losses, Quantizer, TrainingSet


class Plain(Quantizer):
    name = "pq"
    rotations = ("identity",)

    @classmethod
    def train(cls, data: TrainingSet) -> tuple[Self, Losses]:
        rows = data.rows.residuals[:CODEBOOK_ROWS]
        bounds = even_bounds(rows.shape[1], data.subquantizers)
        codebooks = train_codebooks(rows, bounds, data.bits, data.rng, data.progress)
        return cls(np.eye(rows.shape[1], dtype=np.float32), bounds, codebooks), []


METHOD = Plain
