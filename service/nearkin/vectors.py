"""What makes a vector acceptable, on whichever path it arrives."""

from collections.abc import Callable

import numpy as np

from nearkin.arrays import Array, Floats, Metric, squared_lengths
from nearkin.errors import Invalid

# Within these, no square or product that a distance needs leaves the range of float32.
LONGEST = 1e16
SHORTEST_UNDER_COSINE = 1e-15
LARGEST_HALF = 65_504

Naming = Callable[[int], str]  # a row's place in the request, such as "items[3].vector"


def wrong_length(where: str, length: int, dimension: int, name: str = "") -> Invalid:
    owner = f"the vector {name!r}" if name else "this index"
    return Invalid(f"{where} has {length} values, but {owner} has dimension {dimension}")


def check_vectors(vectors: Floats, metric: Metric, name: Naming) -> None:
    shortest = SHORTEST_UNDER_COSINE if metric == "cosine" else 0
    if len(vectors) == 1 and shortest**2 <= float(np.vdot(vectors, vectors)) <= LONGEST**2:
        return  # a single query, for which whole-array operations are slower
    squares = squared_lengths(vectors)
    if not (is_fine := (squares >= shortest**2) & (squares <= LONGEST**2)).all():
        row = int(is_fine.argmin())
        raise _explain(vectors[row], squares[row], name(row))


def _explain(vector: Floats, square: float, where: str) -> Invalid:
    if not np.isfinite(vector).all():
        at = int(np.isfinite(vector).argmin())
        return Invalid(f"{where}[{at}] is {vector[at]} as a float32; values must be finite")
    if square > 1:
        return Invalid(f"{where} is longer than the limit of {LONGEST:g}; scale the vectors down")
    return Invalid(
        f"{where} is a zero vector (or shorter than {SHORTEST_UNDER_COSINE:g}), which has no "
        "direction and so no cosine distance; leave it out, or use the l2 or dot metric"
    )


def to_halves(vectors: Floats, metric: Metric, name: Naming) -> Array:
    if (too_large := np.abs(vectors).max(1, initial=0) > LARGEST_HALF).any():
        raise Invalid(
            f"{name(int(too_large.argmax()))} has a value beyond ±{LARGEST_HALF}, the limit of "
            "float16; scale the vectors down, or create the index with keep_vectors float32"
        )
    halves = vectors.astype(np.float16)
    check_vectors(halves.astype(np.float32), metric, lambda row: f"{name(row)}, in float16,")
    return halves
