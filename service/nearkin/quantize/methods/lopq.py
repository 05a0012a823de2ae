"""Locally optimized product quantization (Kalantidis and Avrithis 2014).

Each list has a parametric rotation and codebooks of its own, so a query makes one set of tables
per list that it probes. A thin list, or one whose held-out rows do not gain, uses the shared ones.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from nearkin import _native
from nearkin.arrays import Flags, Floats, Positions, squared_lengths
from nearkin.quantize.codes.codebooks import Codebooks
from nearkin.quantize.kmeans import assign, train_codebooks
from nearkin.quantize.methods.opq import Optimized
from nearkin.quantize.quantizer import CodeSpec, Losses, Quantizer, Rows, TrainingSet
from nearkin.quantize.rotation import Spectrum, allocate_axes, multiply


@dataclass(frozen=True)
class Local(Quantizer):
    # A model file names its arrays after these fields.
    turns: Floats  # the local rotations: [local set][column][axis]
    local_codebooks: Floats  # [local set][entry][column]
    book_of_list: Positions  # each list's set of codebooks: 0 is the shared one, and the rest local

    name = "lopq"
    rotations = ("parametric",)
    rows_per_list = 3072

    @classmethod
    def refusal(cls, spec: CodeSpec) -> str | None:
        if spec.partition == "none":
            return "lopq fits a rotation to each list, and partition none has only one; use opq"
        return None

    @classmethod
    def train(cls, data: TrainingSet) -> tuple[Self, Losses]:
        shared = Optimized.train_without_gains(replace(data, progress=lambda _: None))[0]
        dimension, bounds = len(shared.rotation), shared.bounds
        shared_set = Codebooks(shared.codebooks, bounds, np.eye(bounds[-1], dimension, dtype="f4"))
        # This also keeps the model smaller than the rows that it was trained on.
        fewest = max(4 * 2**data.bits, 2 * dimension)
        sizes = np.bincount(data.rows.lists, minlength=data.lists)
        sets, set_of_list = list[Codebooks](), np.zeros(data.lists, np.uint32)
        for number in np.flatnonzero(sizes >= fewest):
            rows, validation = (
                multiply(some.residuals[some.lists == number], shared.rotation)
                for some in (data.rows, data.held_out)
            )
            local = _train_local(rows, bounds, data)
            if _error(local, validation) <= _error(shared_set, validation):
                sets.append(local)
                set_of_list[number] = len(sets)
            data.progress(number / data.lists)
        rotations = np.array([local.rotation for local in sets], np.float32)
        entries = np.array([local.entries for local in sets], np.float32)
        return cls(shared.rotation, bounds, shared.codebooks, rotations, entries, set_of_list), []

    @property
    def coded_axes(self) -> int:
        return len(self.rotation)

    def encode(self, rotated: Rows) -> Positions:
        codes = super().encode(rotated)
        for here, rotation, entries in self._local_rows(rotated.lists):
            residuals = multiply(rotated.residuals[here], rotation.T)
            codes[here] = assign(residuals, entries, self.bounds)
        return codes

    def decode(self, codes: Positions, lists: Positions) -> Floats:
        rebuilt = super().decode(codes, lists)
        for here, rotation, entries in self._local_rows(lists):
            rotated = _native.reconstruct(entries, codes[here], self.bounds)
            rebuilt[here] = multiply(rotated, rotation)
        return rebuilt

    def codebook_sets(self) -> list[Codebooks]:
        pairs = zip(self.local_codebooks, self.turns, strict=True)
        return super().codebook_sets() + [Codebooks(e, self.bounds, r) for e, r in pairs]

    def codebook_set_of(self, lists: Positions) -> Positions:
        return self.book_of_list[lists]

    def _local_rows(self, lists: Positions) -> Iterator[tuple[Flags, Floats, Floats]]:
        numbers = self.codebook_set_of(lists)
        for number in np.unique(numbers[numbers > 0]):
            yield numbers == number, self.turns[number - 1], self.local_codebooks[number - 1]


def _train_local(rows: Floats, bounds: list[int], data: TrainingSet) -> Codebooks:
    spectrum = Spectrum.of(rows)
    level = spectrum.water_level(data.subquantizers * data.bits)
    order = allocate_axes(np.maximum(spectrum.variances[: bounds[-1]], level), bounds, data.bits)
    rotation = np.ascontiguousarray(spectrum.axes[:, order].T, np.float32)
    codebooks = train_codebooks(multiply(rows, rotation.T), bounds, data.bits, data.rng)
    return Codebooks(codebooks, bounds, rotation)


def _error(local: Codebooks, rows: Floats) -> float:
    assert local.rotation is not None
    codes = assign(multiply(rows, local.rotation.T), local.entries, local.bounds)
    rebuilt = multiply(_native.reconstruct(local.entries, codes, local.bounds), local.rotation)
    return float(squared_lengths(rows - rebuilt).sum())


METHOD = Local
