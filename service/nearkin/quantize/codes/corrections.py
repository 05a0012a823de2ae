"""A row's correction: its offset and scale, packed into the four bytes that the scan reads.

The top 21 bits are those of the offset as a float32. The low 11 are the scale, as 4 exponent and
7 mantissa bits counted up from 1/16.
"""

import numpy as np

from nearkin.arrays import Floats, Positions

CORRECTION_BYTES = 4
_SCALE_MASK = np.uint32(0x7FF)
_SMALLEST_SCALE = np.float32(1 / 16).view(np.uint32)


def round_scales(scales: Floats) -> Floats:
    bits = scales.clip(1 / 16, 4000).astype(np.float32).view(np.uint32)
    return ((bits + np.uint32(0x8000)) >> 16 << 16).view(np.float32)


def pack_corrections(offsets: Floats, rounded_scales: Floats) -> Positions:
    offset_bits = (offsets.astype(np.float32).view(np.uint32) + np.uint32(0x400)) & ~_SCALE_MASK
    packed: Positions = offset_bits | (rounded_scales.view(np.uint32) - _SMALLEST_SCALE) >> 16
    return packed
