"""What the engine aims at. Each goal is a row of the first table in docs/benchmarks/engine.md."""

import statistics
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from bench.report import Report


class Goal(NamedTuple):
    """Bounds on some ratios, in each of which more is better for Nearkin."""

    what: str
    mean: float = 0
    lowest: float = 0

    def judge(self, ratios: Iterable[float], sets: Sequence[str], report: Report) -> None:
        ratios = list(ratios)
        mean, lowest = statistics.geometric_mean(ratios), min(ratios)
        bounds = {"mean": self.mean, "lowest": self.lowest}
        aim = ", ".join(f"{name} ≥ {bound:g}×" for name, bound in bounds.items() if bound)
        found = f"mean {mean:.2f}×, lowest {lowest:.2f}×" if ratios[1:] else f"{mean:.2f}×"
        verdict = "met" if mean >= self.mean and lowest >= self.lowest else "**missed**"
        report.show_row([self.what, aim, found, verdict, ", ".join(sets)])


SINGLES = Goal("One query a call, k = 10, against the best peer", mean=2, lowest=1.3)
LARGE_K = Goal("The same at k = 100", mean=1.5)
BATCHES = Goal("The same in batches, at k = 10", mean=2.5, lowest=1.5)
AS_CALIBRATED = Goal("`search_many` as calibrated, against the best peer at its recall", lowest=1.5)
ON_AVX2 = Goal("Held to AVX2, against FAISS held likewise", lowest=2)
HOT_BYTES = Goal("SymphonyQG's whole index ÷ the bytes that a search scans from", lowest=10)
BUILD = Goal("SymphonyQG's build ÷ the time from empty to indexed", lowest=3)
TENFOLD = Goal("Queries per second at ten million rows ÷ at one million", lowest=0.4)
