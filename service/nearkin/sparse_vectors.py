"""What makes a sparse vector acceptable, and the form in which one is stored."""

from collections.abc import Sequence
from typing import Annotated

import numpy as np
from msgspec import Meta, Struct

from nearkin.errors import Invalid
from nearkin.vectors import LONGEST

# A stored vector is its pairs, by rising index. An empty one is a vector that the row lacks.
PAIR = np.dtype([("index", "<u4"), ("value", "<f4")])
MOST_NONZEROS = 16_384
_LARGEST_INDEX = 2**32 - 1


class SparseVector(Struct, forbid_unknown_fields=True, gc=False):
    indices: Annotated[Sequence[int], Meta(description="Distinct, from 0 to 4294967295")]
    values: Sequence[float]

    @classmethod
    def unpack(cls, stored: bytes) -> "SparseVector":
        pairs = np.frombuffer(stored, PAIR)
        return cls(pairs["index"].tolist(), pairs["value"].tolist())

    def pack(self) -> bytes:
        """Requires that it has passed `check`."""
        pairs = np.empty(len(self.indices), PAIR)
        pairs["index"], pairs["value"] = self.indices, self.values
        return pairs[pairs["index"].argsort()].tobytes()

    def check(self, where: str) -> None:
        indices, values = self.indices, self.values
        if len(indices) != len(values):
            raise Invalid(f"{where} has {len(indices)} indices but {len(values)} values")
        if len(indices) > MOST_NONZEROS:
            raise too_many_nonzeros(where)
        for index in (min(indices, default=0), max(indices, default=0)):
            if not 0 <= index <= _LARGEST_INDEX:
                problem = "is negative" if index < 0 else "is too large"
                raise Invalid(f"{where} has an index that {problem}; they go from 0 to 2**32 - 1")
        if len(set(indices)) < len(indices):
            rising = sorted(indices)
            repeated = next(index for at, index in enumerate(rising) if index == rising[at + 1])
            raise Invalid(f"{where} has the index {repeated} repeated; add up its values")
        if not sum(map(abs, values)) <= LONGEST:  # which is also so if one is NaN
            for at, value in enumerate(values):
                if not abs(value) <= LONGEST:
                    raise Invalid(
                        f"{where}.values[{at}] is {value}; values must be finite, "
                        f"and within ±{LONGEST:g}"
                    )


def too_many_nonzeros(where: str) -> Invalid:
    return Invalid(f"{where} has over {MOST_NONZEROS} values, the limit for a sparse vector")
