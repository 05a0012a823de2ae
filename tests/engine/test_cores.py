import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from nearkin.cores import map_chunks, usable_cores


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({}, 8),
        ({"cpu.max": "max 100000"}, 8),
        ({"cpu.max": "200000 100000"}, 2),
        ({"cpu.max": "250000 100000"}, 3),
        ({"cpu.max": "10000 100000"}, 1),
        ({"cpu.max": "6400000 100000"}, 8),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 8),
        ({"cpu/cpu.cfs_quota_us": "150000", "cpu/cpu.cfs_period_us": "50000"}, 3),
    ],
)
def test_the_container_limit_and_the_affinity_both_count(tmp_path, monkeypatch, files, cores):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(8)), raising=False)
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(f"{text}\n")
    assert usable_cores(tmp_path) == cores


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
