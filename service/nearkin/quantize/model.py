"""A trained model: an inverted file over quantized residuals.

With centroid c and the reconstruction r̂ of the residual x − c, the estimates of `estimator` are

    ‖q − x‖² ≈ ‖q − c‖² + offset − 2·scale·⟨q, r̂⟩        −⟨q, x⟩ ≈ −⟨q, c⟩ + offset − scale·⟨q, r̂⟩

in which only ⟨q, r̂⟩ depends on the code, and is a sum of one table entry per subquantizer.
Centroids count only along the quantizer's coded axes, so that a query needs no others.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from nearkin import _native
from nearkin.arrays import Array, Bytes, Floats, Positions, squared_lengths
from nearkin.errors import Invalid
from nearkin.quantize.codes.codebooks import codes_per_byte, pack_codes, unpack_codes
from nearkin.quantize.codes.corrections import CORRECTION_BYTES, pack_corrections, round_scales
from nearkin.quantize.codes.estimator import CLASSICAL, Estimator, Products
from nearkin.quantize.partition import Partition
from nearkin.quantize.quantizer import Quantizer, Rows
from nearkin.quantize.rotation import multiply
from nearkin.quantize.space import Space


class Quantized(NamedTuple):
    lists: Positions
    codes: Positions
    rebuilt: Floats  # the residuals' reconstructions, along the coded axes
    products: Products


class Encoded(NamedTuple):
    lists: Positions
    records: Bytes  # per row: its correction, then its code bytes
    errors: Floats  # squared, in the model's space


class Entries(NamedTuple):
    """Rows as an index stores them: each has an entry in one list or, with spill, in two."""

    lists: Positions  # [row][entry]
    records: Bytes  # [row][entry][byte]


@dataclass(frozen=True)
class Model:
    space: Space
    partition: Partition
    radii: Floats  # per list, the root mean square length of its residuals
    quantizer: Quantizer
    noise: float  # a code's error along one direction, relative to the residual's length
    estimator: Estimator = CLASSICAL
    spill: bool = False  # whether an index stores each row in a second list too

    @property
    def entries_per_row(self) -> int:
        return 1 + self.spill

    @property
    def lists(self) -> int:
        return self.partition.lists

    @property
    def code_bytes(self) -> int:
        return -(-self.quantizer.subquantizers // codes_per_byte(self.quantizer.bits))

    @property
    def record_bytes(self) -> int:
        return CORRECTION_BYTES + self.code_bytes

    @property
    def setup_bytes(self) -> int:
        """About how many bytes of the model a query reads before it scans."""
        ranked = self.partition.group_centres if self._has_router else self.partition.centroids
        return ranked.size + self.quantizer.axes.size + self.quantizer.codebooks.size

    @property
    def _has_router(self) -> bool:
        """Ranking lists by their codes takes groups, and one set of tables for all."""
        return len(self.partition.group_starts) > 0 and len(self.quantizer.codebook_sets()) == 1

    @cached_property
    def native(self) -> _native.Model:
        quantizer = self.quantizer
        return _native.Model(
            _native.Metric[self.space.metric],
            self.space.mean,
            self.space.scale,
            quantizer.axes,
            self.rotated_partition.centroids,
            self.partition.side,
            self.radii,
            [each.native(quantizer.coded_axes) for each in quantizer.codebook_sets()],
            quantizer.codebook_set_of(np.arange(len(self.radii), dtype=np.uint32)),
            self.noise,
            self.estimator.shift,
            self.estimator.gain,
            self.entries_per_row,
            self._groups() if self._has_router else None,
        )

    def _groups(self) -> _native.Groups:
        """The centroids, coded like rows in their groups, so that a query's tables rank them."""
        partition = self.rotated_partition
        starts, centroids = partition.group_starts, partition.centroids
        groups = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
        typical_list = np.full(self.lists, np.argsort(self.radii)[self.lists // 2], np.uint32)
        points = self.partition.centroids if self.space.metric == "dot" else centroids
        centres = partition.group_centres
        records = self._fitted_records(points, centroids, centres[groups], typical_list)
        return _native.Groups(centres, starts.tolist(), records)

    @cached_property
    def rotated_partition(self) -> Partition:
        return replace(self.partition, centroids=self.quantizer.rotate(self.partition.centroids))

    def quantize(self, points: Floats) -> Quantized:
        """For rows in the model's space, each in its nearest list."""
        rotated = self.quantizer.rotate(points)
        return self._quantize(points, rotated, self._choose(points, rotated, spill=False)[:, 0])

    def encode(self, vectors: Array) -> Encoded:
        """Each row's entry in its nearest list."""
        lists, codes, _, products = self.quantize(self.space.enter(vectors))
        records = self._records(codes, products, self.quantizer.gains_of(lists))
        return Encoded(lists, records, products.errors())

    def entries(self, vectors: Array) -> tuple[Entries, Floats]:
        """All of each row's entries, and the squared error of its first."""
        points = self.space.enter(vectors)
        rotated = self.quantizer.rotate(points)
        lists = self._choose(points, rotated, self.spill)
        first, codes, _, products = self._quantize(points, rotated, lists[:, 0])
        records = [self._records(codes, products, self.quantizer.gains_of(first))]
        for second in lists.T[1:]:
            centres = self.rotated_partition.centres(second)
            records.append(self._fitted_records(points, rotated, centres, second))
        return Entries(lists, np.stack(records, 1)), products.errors()

    def _choose(self, points: Floats, rotated: Floats, spill: bool) -> Positions:
        if self.space.metric == "dot" or self.partition.side:  # these need every axis
            return self.partition.choose(points, self.space, spill)
        return self.rotated_partition.choose(rotated, self.space, spill)

    def _quantize(self, points: Floats, rotated: Floats, lists: Positions) -> Quantized:
        quantizer, centres = self.quantizer, self.rotated_partition.centres(lists)
        residuals = rotated - centres
        codes = quantizer.encode(Rows(rotated, residuals, lists, self._rotated_origin))
        rebuilt = quantizer.decode(codes, lists)
        products = self._products(points, rotated, centres, residuals, rebuilt)
        return Quantized(lists, codes, rebuilt, products)

    def _fitted_records(
        self, points: Floats, rotated: Floats, centres: Floats, lists: Positions
    ) -> Bytes:
        """For residuals of any length. Each is coded at the length that its list's codebooks
        expect, and its record's scale undoes that; so it can be scanned, but not decoded."""
        quantizer, residuals = self.quantizer, rotated - centres
        gains = quantizer.gains_of(lists)
        fitted = round_scales(gains * np.sqrt(squared_lengths(residuals)) / self.radii[lists])
        stretch = (fitted / gains)[:, None]
        codes = quantizer.encode(Rows(rotated, residuals / stretch, lists, self._rotated_origin))
        rebuilt = quantizer.decode(codes, lists)
        rebuilt *= stretch
        products = self._products(points, rotated, centres, residuals, rebuilt)
        return self._records(codes, products, fitted)

    @cached_property
    def _rotated_origin(self) -> Floats:
        return self.quantizer.rotate(self.space.origin()[None])

    def _products(
        self, points: Floats, rotated: Floats, centres: Floats, residuals: Floats, rebuilt: Floats
    ) -> Products:
        squares, overlaps = squared_lengths(residuals), np.vecdot(residuals, rebuilt)
        if rotated.shape[1] < points.shape[1]:
            squares += np.maximum(squared_lengths(points) - squared_lengths(rotated), 0)
        along_residual, along_rebuilt = squares, np.vecdot(centres, rebuilt)
        if self.space.metric == "dot":
            origin = self.space.origin()
            whole, rotated_whole = points - origin, rotated - self._rotated_origin
            # A row at the origin has no direction, and its rounding errors must not pass for one.
            shortest = max(1e-3 * float(np.linalg.norm(origin)), 1e-12)
            lengths = np.maximum(np.sqrt(squared_lengths(whole)), shortest)
            along_residual = (
                np.vecdot(whole, points) - np.vecdot(rotated_whole, centres)
            ) / lengths
            along_rebuilt = np.vecdot(rotated_whole, rebuilt) / lengths
        return Products(squares, squared_lengths(rebuilt), overlaps, along_residual, along_rebuilt)

    def _records(self, codes: Positions, products: Products, gains: Floats) -> Bytes:
        offsets, scales = self.estimator.corrections(products, self.space.metric, gains)
        corrections = pack_corrections(offsets, round_scales(scales * gains))
        packed = pack_codes(codes, self.quantizer.bits)
        return np.hstack([corrections.view(np.uint8).reshape(-1, CORRECTION_BYTES), packed])

    def codes(self, records: Bytes) -> Positions:
        """[row][subquantizer]."""
        if records.shape[1:] != (self.record_bytes,):
            raise Invalid(f"this model's records have {self.record_bytes} bytes; these do not")
        quantizer = self.quantizer
        return unpack_codes(records[:, CORRECTION_BYTES:], quantizer.subquantizers, quantizer.bits)

    def decode(self, lists: Positions, records: Bytes) -> Floats:
        return self.space.leave(self.decode_points(lists, records))

    def decode_points(self, lists: Positions, records: Bytes) -> Floats:
        """In the model's space."""
        rotated = self.quantizer.decode(self.codes(records), lists)
        rotated += self.rotated_partition.centres(lists)
        return multiply(rotated, self.quantizer.axes)

    def tables(self, query: Array, list_number: int = 0) -> Floats:
        """[subquantizer][entry]: what each entry adds to the query's inner product with a decoded
        vector of this list."""
        quantizer = self.quantizer
        query, lists = np.asarray(query, np.float32), np.array([list_number], np.uint32)
        if query.shape != self.space.mean.shape:
            raise Invalid(f"the query must be one vector of {len(self.space.mean)} numbers")
        [number], [gain] = quantizer.codebook_set_of(lists), quantizer.gains_of(lists)
        rotated = quantizer.axes @ query * np.float32(self.space.scale * gain)
        tables: Floats = quantizer.codebook_sets()[number].tables(rotated)
        return tables
