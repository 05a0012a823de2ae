"""With BENCH_QUICK=1, each benchmark runs for seconds on tiny data, to show only that it works."""

import os
from typing import TypeVar

T = TypeVar("T")

QUICK = os.environ.get("BENCH_QUICK") == "1"


def sized(full: T, quick: T) -> T:
    return quick if QUICK else full
