"""Product quantization that gives harder slices more bits, for the library's users.

It is the cure for unequal variance that needs no rotation. The scan cannot read its codes.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

from nearkin.arrays import Array, Bytes, Floats
from nearkin.errors import Invalid
from nearkin.quantize.kmeans import assign, even_bounds, train_codebooks
from nearkin.quantize.quantizer import CODEBOOK_ROWS
from nearkin.quantize.rotation import Spectrum
from nearkin.quantize.space import Space, checked_vectors

MOST_BITS = 12


@dataclass(frozen=True)
class UnequalBits:
    space: Space
    bounds: list[int]
    codebooks: list[Floats]

    @classmethod
    def train(cls, vectors: Array, subquantizers: int, code_bytes: int, seed: int = 0) -> Self:
        """For Euclidean distance."""
        vectors, rng = checked_vectors(vectors, "l2"), np.random.default_rng(seed)
        if not 1 <= subquantizers <= vectors.shape[1]:
            raise Invalid(f"subquantizers must be from 1 to the dimension, {vectors.shape[1]}")
        sample = vectors[rng.permutation(len(vectors))[:CODEBOOK_ROWS]]
        # A codebook with fewer than 16 rows to an entry learns little but those rows.
        most = min(MOST_BITS, (len(sample) // 16).bit_length() - 1)
        if not 1 <= 8 * code_bytes <= most * subquantizers:
            raise Invalid(
                f"{len(vectors)} vectors can train at most {max(most, 0)} bits for each "
                f"subquantizer, which cannot fill {code_bytes} bytes; give more of either"
            )
        space, bounds = Space.fit(sample, "l2"), even_bounds(vectors.shape[1], subquantizers)
        slices = _cut(space.enter(sample), bounds)
        shares = _allocate([Spectrum.of(part) for part in slices], 8 * code_bytes, most)
        pairs = zip(slices, shares, strict=True)
        return cls(space, bounds, [train_codebooks(s, [0, s.shape[1]], b, rng) for s, b in pairs])

    @property
    def bits(self) -> list[int]:
        return [len(entries).bit_length() - 1 for entries in self.codebooks]

    def encode(self, vectors: Array) -> Bytes:
        """[row][code byte]."""
        slices = _cut(self.space.enter(vectors), self.bounds)
        digits = [
            assign(part, entries, [0, entries.shape[1]]) >> np.arange(bits, dtype=np.uint32) & 1
            for part, entries, bits in zip(slices, self.codebooks, self.bits, strict=True)
        ]
        return np.packbits(np.hstack(digits), axis=1)

    def decode(self, codes: Bytes) -> Floats:
        if codes.shape[1:] != (width := sum(self.bits) // 8,):
            raise Invalid(f"codes must be rows of {width} bytes, but has the shape {codes.shape}")
        digits = np.hsplit(np.unpackbits(codes, axis=1), np.cumsum(self.bits[:-1], dtype=int))
        pairs = zip(self.codebooks, digits, strict=True)
        return self.space.leave(np.hstack([b[d @ 2 ** np.arange(d.shape[1])] for b, d in pairs]))


def _cut(rows: Floats, bounds: list[int]) -> list[Floats]:
    return [rows[:, start:stop].copy() for start, stop in pairwise(bounds)]


def _allocate(spectra: list[Spectrum], total: int, most: int) -> list[int]:
    """Each bit goes where it would remove the most error from Gaussian data."""
    gains = [
        -np.diff([1, *map(spectrum.least_distortion, range(1, most + 1))])
        * spectrum.variances.sum()
        for spectrum in spectra
    ]
    takers = np.argsort(-np.concatenate(gains), kind="stable")[:total] // most
    return [int(bits) for bits in np.bincount(takers, minlength=len(spectra))]
