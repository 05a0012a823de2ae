"""Polysemous codes (Douze, Jégou, Perronnin 2016), for the library's users.

Once each codebook is renumbered so that near entries differ in few bits, the Hamming distance
between codes is a cheap first cut ahead of the tables.
"""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from nearkin.arrays import Array, Floats, Integers, Positions, squared_lengths
from nearkin.errors import Invalid
from nearkin.quantize.methods.opq import Optimized
from nearkin.quantize.methods.pq import Plain
from nearkin.quantize.model import Encoded, Model
from nearkin.quantize.terms import TERM_BYTES

_MOST_SWEEPS = 12


def renumber(model: Model) -> Model:
    """The same reconstructions under other codes. Rows must be encoded again."""
    quantizer = model.quantizer
    if not isinstance(quantizer, Plain | Optimized):
        raise Invalid(f"only pq and opq codebooks can be renumbered, not {quantizer.name}'s")
    books = [quantizer.codebooks[:, start:stop] for start, stop in pairwise(quantizer.bounds)]
    codebooks = np.hstack([book[np.argsort(_numbers(book, quantizer.bits))] for book in books])
    return replace(model, quantizer=replace(quantizer, codebooks=codebooks))


def hamming(queries: Encoded, rows: Encoded) -> Positions:
    """[query][row]. Codes are of residuals, so this means something only within one list."""
    if queries.records.shape[1] != rows.records.shape[1]:
        raise Invalid("the codes differ in length; encode queries and rows with the same model")
    distances = np.zeros((len(queries.records), len(rows.records)), np.uint32)
    pairs = zip(queries.records.T[TERM_BYTES:], rows.records.T[TERM_BYTES:], strict=True)
    for left, right in pairs:
        distances += np.bitwise_count(left[:, None] ^ right)
    return distances


def _numbers(book: Floats, bits: int) -> Integers:
    """Swaps numbers between entries while their Hamming distances come closer to the true ones,
    mapped to the same mean and spread. Near pairs weigh most."""
    squares = squared_lengths(book)
    gaps = np.sqrt(np.maximum(squares[:, None] + squares - 2 * book @ book.T, 0))
    wanted = (gaps - gaps.mean()) / max(gaps.std(), 1e-20) * np.sqrt(bits) / 2 + bits / 2
    weights = 0.5**wanted * (1 - np.eye(len(book)))
    numbers = np.arange(len(book))
    differing = np.bitwise_count(numbers[:, None] ^ numbers).astype(np.float64)

    def costs(entries: Array | int, apart: Array) -> Array:
        """Of these entries, were they this many bits from each other entry."""
        found: Array = (weights[entries] * (apart - wanted[entries]) ** 2).sum(-1)
        return found

    for _ in range(_MOST_SWEEPS):
        before = numbers.copy()
        for entry in range(len(book)):
            apart, every = differing[numbers][:, numbers], np.arange(len(book))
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
