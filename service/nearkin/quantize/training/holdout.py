"""Sets one vector in eight aside, so that a model is never measured on what it was trained on.

The choice depends on the vector alone. Copies of a vector therefore fall on the same side, whether
they arrive as samples or as rows, now or later.
"""

import numpy as np

from nearkin.arrays import Array, Flags, chunks


def _scramble(values: Array) -> Array:
    for multiplier in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):  # SplitMix64's
        values = (values ^ values >> np.uint64(31)) * np.uint64(multiplier)
    scrambled: Array = values ^ values >> np.uint64(31)
    return scrambled


def _fingerprints(vectors: Array) -> Array:
    weights = _scramble(np.arange(1, vectors.shape[1] + 1, dtype=np.uint64)) | np.uint64(1)
    sums = np.empty(len(vectors), np.uint64)
    for part in chunks(len(vectors), 1024):
        words = vectors[part].astype(np.float32).view(np.uint32)
        sums[part] = words.astype(np.uint64) @ weights
    return _scramble(sums)


def is_held_out(vectors: Array) -> Flags:
    held_out: Flags = _fingerprints(vectors) % 8 == 0
    return held_out


def distinct(vectors: Array) -> Array:
    """The position of one copy of each vector, in an order that depends on the vectors alone."""
    return np.unique(_fingerprints(vectors), return_index=True)[1]
