"""How a code's reconstruction is turned into an estimate of distance.

A row is x = c + r, and its code decodes to r̂. With a scale s and the error e = r − s·r̂,

    ‖q − x‖² ≈ ‖q − c − s·r̂‖² + weight·‖e‖²
    ⟨q, x⟩ ≈ ⟨q, c + s·r̂⟩ + weight·‖q‖·⟨x, e⟩ / ‖x‖

s runs from 1, the classical choice, to ‖r‖² / ⟨r, r̂⟩, which undoes the shrinking that k-means
causes. The weight stands for how much of its error a row shares with the queries that it is
near. Neither is the same on all data, so training picks the pair that ranks best.
Both cost a query nothing: they are folded into an offset and a scale that are stored with the row.

The estimates that are returned are shift + gain × these, which removes their bias and keeps their
order.
"""

from typing import NamedTuple

import numpy as np

from nearkin.arrays import Array, Floats, Metric
from nearkin.quantize.codes.corrections import round_scales


class Products(NamedTuple):
    """Per row, the inner products that its offset and scale are made of."""

    residual: Floats  # ‖r‖²
    rebuilt: Floats  # ‖r̂‖²
    overlap: Floats  # ⟨r, r̂⟩
    # Under dot: ⟨x, r⟩ / ‖x‖ and ⟨x, r̂⟩ / ‖x‖. Otherwise: unused, and ⟨c, r̂⟩.
    along_residual: Floats
    along_rebuilt: Floats

    def errors(self, scales: Array | float = 1) -> Floats:
        errors = self.residual - 2 * scales * self.overlap + scales**2 * self.rebuilt
        return np.asarray(np.maximum(errors, 0), np.float32)


class Estimator(NamedTuple):
    """The four numbers of the formulas above, which training fits to the data."""

    stretch: float = 0  # how far s goes from 1 towards ‖r‖² / ⟨r, r̂⟩
    weight: float = 0
    shift: float = 0
    gain: float = 1

    def corrections(
        self, products: Products, metric: Metric, gains: Floats | float = 1
    ) -> tuple[Floats, Floats]:
        """Each row's offset and scale. The scale times the list's gain can be packed exactly."""
        residual, rebuilt, overlap, along_residual, along_rebuilt = products
        # A reconstruction that points elsewhere says little, and must not be stretched to fit.
        least_overlap = np.maximum(np.sqrt(residual) * np.sqrt(rebuilt) / 4, 1e-12)
        wanted = 1 + self.stretch * (residual / np.maximum(overlap, least_overlap) - 1)
        scales = round_scales(wanted * gains) / np.float32(gains)
        offsets: Array
        if metric == "dot":
            offsets = -self.weight * (along_residual - scales * along_rebuilt)
        else:
            offsets = scales * (scales * rebuilt + 2 * along_rebuilt)
            offsets += self.weight * products.errors(scales)
        return offsets.astype(np.float32), scales


CLASSICAL = Estimator()
