"""What a training request may choose, and the choices made for whatever it leaves out."""

import math
from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, Field, WithJsonSchema, model_validator

from nearkin.arrays import Metric
from nearkin.errors import Invalid
from nearkin.quantize.methods import METHODS
from nearkin.quantize.quantizer import CodeSpec, Partitioning, Quantizer, Rotation

MethodName = Annotated[str, WithJsonSchema({"type": "string", "enum": list(METHODS)})]

# Enough to give every entry of a byte's codebook a row.
FEWEST_ROWS = 256
MOST_LISTS = 2**20
MOST_MULTI_INDEX_LISTS = 65_536  # a query ranks them all
FEWEST_ROWS_PER_LIST = 24
# With spill, lists have this many rows of their own, and past a million rows somewhat more.
SMALL_LIST_ROWS, FEWEST_ROWS_PER_SMALL_LIST = 64, 8


class TrainingOptions(BaseModel):
    """All optional. The service chooses what is left out, and reports its choices in `model`."""

    model_config = ConfigDict(extra="forbid", strict=True, frozen=True)

    quantizer: MethodName | None = None
    rotation: Rotation | None = None
    subquantizers: int | None = Field(default=None, ge=1, description="Slices, up to the dimension")
    bits: int | None = Field(default=None, ge=1, le=8, description="Bits for each subquantizer")
    code_bytes: int | None = Field(
        default=None, ge=1, description="A budget per row, in place of `subquantizers` and `bits`"
    )
    partition: Partitioning | None = None
    lists: int | None = Field(
        default=None, ge=1, le=MOST_LISTS, description="Cells of the partition"
    )
    spill: bool | None = Field(
        default=None, description="Whether each row is also stored in a second list"
    )
    seed: int | None = Field(default=None, ge=0, lt=2**63)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.quantizer not in (None, *METHODS):
            raise ValueError(f"quantizer must be one of {', '.join(METHODS)}")
        if self.code_bytes and (self.subquantizers or self.bits):
            raise ValueError("give either code_bytes, or subquantizers and bits, not both")
        if self.rotation not in (None, *(fitting := self.method.rotations)):
            takers = [name for name, method in METHODS.items() if self.rotation in method.rotations]
            raise ValueError(
                f"the rotation of {self.quantizer} must be {' or '.join(fitting)}; "
                f"{self.rotation} goes with {' or '.join(takers)}"
            )
        if self.partition == "none" and self.lists not in (None, 1):
            raise ValueError("partition none has a single list; leave lists out, or use ivf")
        if self.spill and not self._can_spill:
            raise ValueError("spill needs the partition ivf, with at least two lists")
        if self.partition == "multi_index" and (self.lists or 0) > MOST_MULTI_INDEX_LISTS:
            raise ValueError(f"multi_index has at most {MOST_MULTI_INDEX_LISTS} lists; use ivf")
        side = math.isqrt(self.lists or 4)
        if self.partition == "multi_index" and self.lists not in (None, max(side, 2) ** 2):
            raise ValueError(
                "multi_index has a list for each pair of half-centroids, so lists must be a square "
                f"of 4 or more, such as {(side + 1) ** 2}"
            )
        return self

    @property
    def method(self) -> type[Quantizer]:
        if self.quantizer:
            return METHODS[self.quantizer]
        choices = (METHODS["opq"], *METHODS.values())
        return next(method for method in choices if self.rotation in (None, *method.rotations))

    @property
    def _can_spill(self) -> bool:
        return self.partition in (None, "ivf") and self.lists != 1

    @property
    def spills(self) -> bool:
        """By default it does, unless the method wants a few large lists."""
        if self.spill is None:
            return self._can_spill and not self.method.rows_per_list
        return self.spill

    def code_spec(self, dimension: int, metric: Metric) -> CodeSpec:
        rotation, partition = self.rotation or self.method.rotations[0], self.partition or "ivf"
        size = self.subquantizers, self.bits, self.code_bytes
        return CodeSpec(dimension, metric, rotation, partition, *size)

    def check(self, dimension: int, metric: Metric, rows: int) -> None:
        """Refuses what cannot be trained on `rows` such vectors."""
        if refusal := self.method.refusal(self.code_spec(dimension, metric)):
            raise Invalid(refusal)
        for name in ("subquantizers", "code_bytes"):
            if (getattr(self, name) or 0) > dimension:
                raise Invalid(f"{name} must be at most the dimension, {dimension}")
        if self.partition == "multi_index" and dimension < 2:
            raise Invalid("multi_index cuts vectors in two, so it needs two dimensions; use ivf")
        if rows < FEWEST_ROWS:
            raise Invalid(
                f"training needs at least {FEWEST_ROWS} vectors and there are {rows}; add rows or "
                "samples first (until then, searches are exact)"
            )
        if self.lists and self.lists > rows:
            raise Invalid(f"lists is {self.lists}, but there are only {rows} vectors to train on")

    def choose_lists(self, dimension: int, rows: int, training_rows: int) -> int:
        """Balances the bytes that a query reads to choose lists against those that it scans."""
        if self.partition == "none" or self.lists:
            return self.lists or 1
        most = min(MOST_LISTS, rows / (SMALL_LIST_ROWS if self.spills else 96))
        if needed := self.method.rows_per_list:
            most = min(most, max(2, training_rows / needed))
        if self.partition == "multi_index":
            return max(2, math.isqrt(int(min(most, MOST_MULTI_INDEX_LISTS)))) ** 2
        if self.spills:
            wanted = rows**0.75 * 10**1.5 / SMALL_LIST_ROWS
            return max(2, round(min(most, wanted, training_rows / FEWEST_ROWS_PER_SMALL_LIST)))
        bytes_per_axis = 1 / 4 if dimension <= 128 else 1 / 7
        lists = min(
            most, 5 * math.sqrt(rows * bytes_per_axis), training_rows / FEWEST_ROWS_PER_LIST
        )
        unit = 64 if lists >= 128 else 1
        return max(1, round(lists / unit) * unit)
