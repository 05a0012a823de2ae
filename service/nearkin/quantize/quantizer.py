"""The interface of a quantizer: train, encode, decode, tables.

A quantizer works on residuals, along its coded axes. What it inherits here is the product
quantizer's way of encoding and decoding. Its fields are what is stored, so each must be an array
or a list of integers.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar, Literal, NamedTuple, Self

import numpy as np

from nearkin import _native
from nearkin.arrays import Array, Floats, Metric, Positions, squared_lengths
from nearkin.quantize.codes.codebooks import Codebooks, codes_per_byte
from nearkin.quantize.kmeans import assign
from nearkin.quantize.rotation import Spectrum, multiply

Rotation = Literal["identity", "random", "parametric", "learned", "itq"]
Partitioning = Literal["ivf", "multi_index", "none"]
Progress = Callable[[float], None]
Losses = list[float]

# More rows than this teach a shared codebook little.
CODEBOOK_ROWS = 65_536


class Rows(NamedTuple):
    """Vectors in the model's space, each with its list and its residual."""

    points: Floats
    residuals: Floats  # each point less its list's centroid
    lists: Positions
    origin: Floats  # where the zero vector lies, as one row

    def take(self, which: slice | Array) -> "Rows":
        return Rows(self.points[which], self.residuals[which], self.lists[which], self.origin)


class CodeSpec(NamedTuple):
    """The code that a training request asks for. None leaves it to the method."""

    dimension: int
    metric: Metric
    rotation: Rotation
    partition: Partitioning
    subquantizers: int | None
    bits: int | None
    code_bytes: int | None
    simd: str | None = None  # the instruction set that will scan the codes, if not this process's


@dataclass(frozen=True)
class TrainingSet:
    """The rows and choices that a method is trained from. Rows are shuffled, and not rotated."""

    rows: Rows
    held_out: Rows
    lists: int
    spectrum: Spectrum  # of the residuals
    rotation: Rotation
    subquantizers: int
    bits: int
    rng: np.random.Generator
    progress: Progress
    plain: "Quantizer | None" = None  # plain PQ of the same size, once that has been trained


@dataclass(frozen=True)
class Quantizer(ABC):
    """A trained method of turning residuals into codes, and codes back into residuals."""

    rotation: Floats  # [dimension][dimension], orthogonal
    bounds: list[int]  # as in Codebooks
    codebooks: Floats
    # What a list's entries are multiplied by, so that one codebook fits wide lists and narrow ones.
    # There is one for each list, or one for all. It is folded into each row's scale.
    gains: Floats = field(default_factory=lambda: np.ones(1, np.float32), kw_only=True)

    name: ClassVar[str]
    rotations: ClassVar[tuple[Rotation, ...]]  # those that make sense; the first is the default
    rows_per_list: ClassVar[int] = 0  # what a list needs to train on, beyond placing its centroid

    @classmethod
    def refusal(cls, spec: CodeSpec) -> str | None:
        """Why the spec makes no sense for this method, if it does not."""
        return None

    @classmethod
    def shape(cls, spec: CodeSpec, spectrum: Spectrum) -> tuple[int, int]:
        """The number of subquantizers, and the bits of each."""
        if spec.subquantizers:
            return spec.subquantizers, spec.bits or 8
        budget = spec.code_bytes or _default_code_bytes(spectrum)
        # Only AVX-512 looks up 256 entries in registers; elsewhere 16 are much the faster.
        prefers_bytes = (spec.simd or _native.simd_level()) in ("avx512", "portable")
        bits = spec.bits or (8 if prefers_bytes or 2 * budget > spec.dimension else 4)
        return min(spec.dimension, budget * codes_per_byte(bits)), bits

    @classmethod
    @abstractmethod
    def train(cls, data: TrainingSet) -> tuple[Self, Losses]:
        """Also returns the training loss after each round, if the method has rounds."""

    def encode(self, rotated: Rows) -> Positions:
        """[row][subquantizer]."""
        coded = rotated.residuals[:, : self.bounds[-1]] / self.gains_of(rotated.lists)[:, None]
        return assign(coded, self.codebooks, self.bounds)

    def decode(self, codes: Positions, lists: Positions) -> Floats:
        rebuilt = _native.reconstruct(self.codebooks, codes, self.bounds)
        rebuilt *= self.gains_of(lists)[:, None]
        missing = self.coded_axes - self.bounds[-1]
        return np.pad(rebuilt, ((0, 0), (0, missing))) if missing else rebuilt

    def gains_of(self, lists: Positions) -> Floats:
        return self.gains.take(lists, mode="clip")

    def codebook_sets(self) -> list[Codebooks]:
        """What a query's tables are made from."""
        return [Codebooks(self.codebooks, self.bounds)]

    def codebook_set_of(self, lists: Positions) -> Positions:
        return np.zeros_like(lists)

    @property
    def coded_axes(self) -> int:
        """How many of the rotation's columns count. The rest decode to zero."""
        return self.bounds[-1]

    @property
    def has_subspaces(self) -> bool:
        """Whether each subquantizer has axes of its own, the same in every list."""
        return self.bounds[-1] <= len(self.rotation) and len(self.codebook_sets()) == 1

    @property
    def subquantizers(self) -> int:
        return len(self.bounds) - 1

    @property
    def bits(self) -> int:
        return len(self.codebooks).bit_length() - 1

    @cached_property
    def axes(self) -> Floats:
        """[coded axis][dimension]."""
        return np.ascontiguousarray(self.rotation[:, : self.coded_axes].T)

    def rotate(self, rows: Floats) -> Floats:
        return multiply(rows, self.axes.T)

    def rotate_all(self, rows: Rows) -> Rows:
        points, residuals, lists, origin = rows
        return Rows(self.rotate(points), self.rotate(residuals), lists, self.rotate(origin))

    def distortion(self, rows: Rows) -> float:
        """For rows that are not rotated."""
        rebuilt = multiply(self.decode(self.encode(self.rotate_all(rows)), rows.lists), self.axes)
        return float(squared_lengths(rows.residuals - rebuilt).mean(dtype=np.float64))


def _default_code_bytes(spectrum: Spectrum) -> int:
    """Enough to leave a short list to rerank, between 32 bytes and an eighth of the dimension."""
    dimension = len(spectrum.variances)
    code_bytes = min(32, max(dimension // 4, 8), dimension)
    while code_bytes + 8 <= dimension / 8 and spectrum.least_distortion(8 * code_bytes) > 0.17:
        code_bytes += 8
    return code_bytes
