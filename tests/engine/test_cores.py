import math
import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from nearkin import cores
from nearkin.cores import map_chunks, usable_cores


@pytest.mark.parametrize(("limit", "usable"), [(math.inf, 8), (2, 2), (2.5, 3), (0.1, 1), (64, 8)])
def test_the_container_limit_and_the_affinity_both_count(monkeypatch, limit, usable):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(8)), raising=False)
    monkeypatch.setattr(cores, "cpu_limit", lambda: limit)
    assert usable_cores() == usable


@pytest.mark.parametrize("count", [0, 1, 4, 5, 100])
def test_chunks_cover_every_row_once_and_in_order(count):
    parts = map_chunks(lambda part: range(count)[part], count, 4, 16)
    assert [row for part in parts for row in part] == list(range(count))
    assert max(map(len, parts)) <= 16


def test_many_callers_together_use_no_more_than_the_cores():
    running = set()

    def compute(part):
        running.add(mine := object())
        time.sleep(0.001)
        at_once = len(running)
        running.remove(mine)
        return at_once

    callers = 4 * usable_cores()
    with ThreadPoolExecutor(callers) as pool:
        seen = pool.map(lambda _: max(map_chunks(compute, 20, 1, 1)), range(callers))
    assert max(seen) <= usable_cores()
