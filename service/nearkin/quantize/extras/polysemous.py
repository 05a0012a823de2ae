"""Polysemous codes (Douze, Jégou, Perronnin 2016), for the library's users.

Once each codebook is renumbered so that near entries differ in few bits, the Hamming distance
between codes is a cheap first cut ahead of the tables.
"""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from nearkin.arrays import Array, Floats, Integers, Positions, squared_lengths
from nearkin.errors import Invalid
from nearkin.quantize.codes.corrections import CORRECTION_BYTES
from nearkin.quantize.methods.opq import Optimized
from nearkin.quantize.methods.pq import Plain
from nearkin.quantize.model import Encoded, Model

_MOST_SWEEPS = 12


def renumber(model: Model) -> Model:
    """The same reconstructions under other codes. Rows must be encoded again."""
    quantizer = model.quantizer
    if not isinstance(quantizer, Plain | Optimized):
        raise Invalid(f"only pq and opq codebooks can be renumbered, not {quantizer.name}'s")
    slices = [quantizer.codebooks[:, start:stop] for start, stop in pairwise(quantizer.bounds)]
    codebooks = np.hstack([each[np.argsort(_numbers(each, quantizer.bits))] for each in slices])
    return replace(model, quantizer=replace(quantizer, codebooks=codebooks))


def hamming(queries: Encoded, rows: Encoded) -> Positions:
    """[query][row]. Codes are of residuals, so this means something only within one list."""
    if queries.records.shape[1] != rows.records.shape[1]:
        raise Invalid("the codes differ in length; encode queries and rows with the same model")
    distances = np.zeros((len(queries.records), len(rows.records)), np.uint32)
    for byte in range(CORRECTION_BYTES, rows.records.shape[1]):
        distances += np.bitwise_count(queries.records[:, byte, None] ^ rows.records[:, byte])
    return distances


def _numbers(codebook: Floats, bits: int) -> Integers:
    """Swaps numbers between entries while their Hamming distances come closer to the true ones,
    mapped to the same mean and spread. Near pairs weigh most."""
    squares = squared_lengths(codebook)
    gaps = np.sqrt(np.maximum(squares[:, None] + squares - 2 * codebook @ codebook.T, 0))
    wanted = (gaps - gaps.mean()) / max(gaps.std(), 1e-20) * np.sqrt(bits) / 2 + bits / 2
    weights = 0.5**wanted * (1 - np.eye(len(codebook)))
    numbers = np.arange(len(codebook))
    differing = np.bitwise_count(numbers[:, None] ^ numbers).astype(np.float64)

    def costs(entries: Array | int, apart: Array) -> Array:
        """Of these entries, were they this many bits from each other entry."""
        found: Array = (weights[entries] * (apart - wanted[entries]) ** 2).sum(-1)
        return found

    for _ in range(_MOST_SWEEPS):
        before = numbers.copy()
        for entry in range(len(codebook)):
            apart, every = differing[numbers][:, numbers], np.arange(len(codebook))
            now = costs(every, apart)
            gains = now[entry] + now - costs(entry, apart) - costs(every, apart[entry])
            # The two that swap stay as far apart, where the sums above put them at no distance.
            mutual = wanted[entry] ** 2 - (apart[entry] - wanted[entry]) ** 2
            gains += 2 * weights[entry] * mutual
            if gains[other := gains.argmax()] > 1e-9:
                numbers[[entry, other]] = numbers[[other, entry]]
        if (numbers == before).all():
            break
    return numbers
