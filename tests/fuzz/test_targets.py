"""A short seeded run of each target, which needs no atheris."""

import random

import pytest

from tests.fuzz.targets import TARGETS


@pytest.mark.parametrize("name", TARGETS)
def test_seeds_and_mutations_of_them(name):
    (check, seeds), chance = TARGETS[name], random.Random(0)
    for seed in seeds:
        check(seed)
    for _ in range(300):
        data, other = bytearray(chance.choice(seeds)), chance.choice(seeds) + chance.randbytes(6)
        at, start = chance.randint(0, len(data)), chance.randrange(len(other))
        data[at : at + chance.randrange(4)] = other[start : start + chance.randrange(7)]
        check(bytes(data))
