"""A trained model: an inverted file over quantized residuals.

With centroid c and the reconstruction r̂ of the residual x − c, the estimates of `estimator` are

    ‖q − x‖² ≈ ‖q − c‖² + offset − 2·scale·⟨q, r̂⟩        −⟨q, x⟩ ≈ −⟨q, c⟩ + offset − scale·⟨q, r̂⟩

in which only ⟨q, r̂⟩ depends on the code, and is a sum of one table entry per subquantizer.
Centroids count only along the quantizer's coded axes, so that a query needs no others.
"""

from dataclasses import dataclass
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


@dataclass(frozen=True)
class Model:
    space: Space
    partition: Partition
    radii: Floats  # per list, the root mean square length of its residuals
    quantizer: Quantizer
    noise: float  # a code's error along one direction, relative to the residual's length
    estimator: Estimator = CLASSICAL

    @property
    def lists(self) -> int:
        return self.partition.lists

    @property
    def code_bytes(self) -> int:
        return -(-self.quantizer.subquantizers // codes_per_byte(self.quantizer.bits))

    @property
    def record_bytes(self) -> int:
        return CORRECTION_BYTES + self.code_bytes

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
        )

    @cached_property
    def rotated_partition(self) -> Partition:
        return self.partition._replace(centroids=self.quantizer.rotate(self.partition.centroids))

    def quantize(self, points: Floats) -> Quantized:
        """For rows in the model's space."""
        quantizer, space, origin = self.quantizer, self.space, self.space.origin()[None]
        rotated, rotated_origin = quantizer.rotate(points), quantizer.rotate(origin)
        if space.metric == "dot" or self.partition.side:  # directions and halves need every axis
            lists = self.partition.choose(points, space)
        else:
            lists = self.rotated_partition.choose(rotated, space)
        centres = self.rotated_partition.centres(lists)
        residuals = rotated - centres
        codes = quantizer.encode(Rows(rotated, residuals, lists, rotated_origin))
        rebuilt = quantizer.decode(codes, lists)

        squares, overlaps = squared_lengths(residuals), np.vecdot(residuals, rebuilt)
        if quantizer.coded_axes < points.shape[1]:
            squares += np.maximum(squared_lengths(points) - squared_lengths(rotated), 0)
        along_residual, along_rebuilt = squares, np.vecdot(centres, rebuilt)
        if space.metric == "dot":
            whole, rotated_whole = points - origin, rotated - rotated_origin
            # A row at the origin has no direction, and its rounding errors must not pass for one.
            shortest = max(1e-3 * float(np.linalg.norm(origin)), 1e-12)
            lengths = np.maximum(np.sqrt(squared_lengths(whole)), shortest)
            along_residual = (
                np.vecdot(whole, points) - np.vecdot(rotated_whole, centres)
            ) / lengths
            along_rebuilt = np.vecdot(rotated_whole, rebuilt) / lengths
        products = Products(
            squares, squared_lengths(rebuilt), overlaps, along_residual, along_rebuilt
        )
        return Quantized(lists, codes, rebuilt, products)

    def encode(self, vectors: Array) -> Encoded:
        lists, codes, _, products = self.quantize(self.space.enter(vectors))
        gains = self.quantizer.gains_of(lists)
        offsets, scales = self.estimator.corrections(products, self.space.metric, gains)
        corrections = pack_corrections(offsets, round_scales(scales * gains))
        packed = pack_codes(codes, self.quantizer.bits)
        records = np.hstack([corrections.view(np.uint8).reshape(-1, CORRECTION_BYTES), packed])
        return Encoded(lists, records, products.errors())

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
