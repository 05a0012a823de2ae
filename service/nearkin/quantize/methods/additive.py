"""Additive quantization: a sum of full-length codewords (Babenko and Lempitsky 2014).

OPQ is the special case in which the codebooks are at right angles, so training starts from it. It
then alternates a least-squares fit of the codebooks with a beam search for the codes.
"""

from dataclasses import replace
from functools import cached_property
from itertools import pairwise, product
from typing import Self

import numpy as np

from nearkin import _native
from nearkin.arrays import Floats, Positions, squared_lengths
from nearkin.cores import map_chunks
from nearkin.quantize.codes.codebooks import codes_per_byte
from nearkin.quantize.methods.opq import Optimized
from nearkin.quantize.quantizer import CODEBOOK_ROWS, CodeSpec, Losses, Quantizer, Rows, TrainingSet
from nearkin.quantize.rotation import Spectrum, multiply

# Encoding needs a product for every pair of codewords: 64 MiB of them at this many, of 256 each.
MOST_CODEBOOKS = 16
_BEAM_WIDTH = 16
_MOST_ROUNDS = 12
# A codeword's present value counts as this many rows, which steadies those that have few.
_INERTIA = 8


class Additive(Quantizer):
    name = "additive"
    rotations = ("identity",)  # its codewords already point every way

    @classmethod
    def refusal(cls, spec: CodeSpec) -> str | None:
        if (spec.subquantizers or 0) > MOST_CODEBOOKS:
            return (
                f"additive takes at most {MOST_CODEBOOKS} subquantizers, since encoding weighs "
                "every pair of them; use opq for longer codes"
            )
        return None

    @classmethod
    def shape(cls, spec: CodeSpec, spectrum: Spectrum) -> tuple[int, int]:
        bits = spec.bits or 8
        fitting = min((spec.code_bytes or 8) * codes_per_byte(bits), MOST_CODEBOOKS, spec.dimension)
        return spec.subquantizers or fitting, bits

    @classmethod
    def train(cls, data: TrainingSet) -> tuple[Self, Losses]:
        start = Optimized.train_without_gains(
            replace(data, rotation="learned", progress=lambda _: None)
        )[0]
        rows, dimension = data.rows.take(slice(CODEBOOK_ROWS)), len(start.rotation)
        words = [start.codebooks[:, a:b] @ start.axes[a:b] for a, b in pairwise(start.bounds)]
        bounds = [dimension * j for j in range(len(words) + 1)]
        best = cls(np.eye(dimension, dtype=np.float32), bounds, np.hstack(words))
        codes, losses = start.encode(start.rotate_all(rows)), Losses()
        least = best.distortion(data.held_out)
        while len(losses) < _MOST_ROUNDS:
            data.progress(len(losses) / _MOST_ROUNDS)
            fitted = best._fitted(rows, codes)
            if (distortion := fitted.distortion(data.held_out)) > 0.998 * least:
                break
            # The beam can miss a row's present code, so each row keeps the better of the two.
            found = fitted.encode(rows)
            old, new = (squared_lengths(fitted._errors(rows, c)) for c in (codes, found))
            best, least, codes = fitted, distortion, np.where((new < old)[:, None], found, codes)
            losses.append(float(np.minimum(old, new).mean(dtype=np.float64)))
        return best, losses

    @property
    def coded_axes(self) -> int:
        return len(self.rotation)

    def encode(self, rotated: Rows) -> Positions:
        words, pairs, rows = self._words, self._pairs, rotated.residuals
        squares = pairs.diagonal() / 2

        def search(part: slice) -> Positions:
            own = squares - 2 * rows[part] @ words.T
            shape = len(own), self.subquantizers, len(self.codebooks)
            return _native.beam_search(own.reshape(shape), pairs, _BEAM_WIDTH)

        return np.concatenate(map_chunks(search, len(rows), 64, 512))

    def decode(self, codes: Positions, lists: Positions) -> Floats:
        rebuilt = np.zeros((len(codes), self.coded_axes), np.float32)
        for chosen, (start, stop) in zip(codes.T, pairwise(self.bounds), strict=True):
            rebuilt += self.codebooks[chosen, start:stop]
        return rebuilt

    @cached_property
    def _words(self) -> Floats:
        """Every codeword, one codebook after another."""
        return np.vstack(np.hsplit(self.codebooks, self.subquantizers))

    @cached_property
    def _pairs(self) -> Floats:
        return multiply(2 * self._words, self._words.T)

    def _errors(self, rows: Rows, codes: Positions) -> Floats:
        return rows.residuals - self.decode(codes, rows.lists)

    def _fitted(self, rows: Rows, codes: Positions) -> Self:
        """Moves all the codewords at once, to fit the rows under these codes."""
        count, entries, errors = self.subquantizers, len(self.codebooks), self._errors(rows, codes)
        together = np.empty((count, entries, count, entries))
        for i, j in product(range(count), repeat=2):
            counts = np.bincount(codes[:, i] * entries + codes[:, j], minlength=entries**2)
            together[i, :, j] = counts.reshape(entries, entries)
        normal = together.reshape(count * entries, -1) + _INERTIA * np.eye(count * entries)
        pulls = [
            _native.sum_by_centre(errors, chosen[:, None].copy(), self.bounds[:2], entries)
            for chosen in codes.T
        ]
        moves = np.hstack(np.vsplit(np.linalg.solve(normal, np.vstack(pulls)), count))
        return replace(self, codebooks=(self.codebooks + moves).astype(np.float32))


METHOD = Additive
