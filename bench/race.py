"""Times Nearkin's settings against the peers' at one recall, and makes tables of the results."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import zip_longest
from typing import NamedTuple

from bench.contenders.base import cached_path
from bench.report import table
from bench.sets import DataSet
from bench.tuning import Setting, Timer, interleaved, recall_of
from nearkin.arrays import Floats

_HEAT_QUERIES = 200
_FINALISTS = 2  # on each side


class Result(NamedTuple):
    """A library's best showing. It does not hold the index, which may be gigabytes."""

    speed: float
    recall: float
    index: str
    bytes_per_row: float
    build_seconds: float

    @classmethod
    def of(cls, setting: Setting, speed: float) -> "Result":
        index = setting.contender
        return cls(speed, setting.recall, index.name, index.bytes_per_row, index.build_seconds)


Cell = dict[str, Result]  # by library
Cells = Mapping[tuple[str, float], Cell]  # by set and recall


def speed_of(setting: Setting, timer: Timer, queries: Floats) -> float:
    return timer(setting.searcher(), queries)


def fastest_first(settings: Sequence[Setting], timer: Timer, queries: Floats) -> list[Setting]:
    """By a heat on a few of the queries."""
    return sorted(settings, key=lambda s: -speed_of(s, timer, queries[:_HEAT_QUERIES]))


def _check_recall(setting: Setting, data: DataSet) -> None:
    """A kept setting is stale if its index was built again, or its knobs have a new meaning."""
    recall = recall_of(setting.searcher(), data.queries, data.neighbours[:, : setting.k])
    if abs(recall - setting.recall) > 0.002:
        raise SystemExit(
            f"{setting.contender.library} reaches {recall:.3f} where it reached "
            f"{setting.recall:.3f}; delete its .json files in {cached_path(data, '')}"
        )


def race(ours: Sequence[Setting], theirs: Sequence[Setting], timer: Timer, data: DataSet) -> Cell:
    """The leaders of both sides take turns. The best of each other library is timed once."""
    queries = data.queries
    ours, theirs = (fastest_first(side, timer, queries) for side in (ours, theirs))
    # The sides alternate, or an index's second setting would find these queries' rows in cache.
    pairs = zip_longest(ours[:_FINALISTS], theirs[:_FINALISTS])
    finalists = [setting for pair in pairs for setting in pair if setting]
    for setting in theirs[:_FINALISTS]:
        _check_recall(setting, data)
    speeds = interleaved([partial(speed_of, s, timer, queries) for s in finalists], rounds=5)
    ranked = sorted(zip(finalists, speeds, strict=True), key=lambda timed: timed[1])
    cell = {setting.contender.library: Result.of(setting, speed) for setting, speed in ranked}
    for setting in theirs:
        if setting.contender.library not in cell:
            cell[setting.contender.library] = Result.of(setting, speed_of(setting, timer, queries))
    return cell


def ratio(cell: Cell) -> float:
    """Nearkin's speed over the best peer's."""
    return cell["Nearkin"].speed / max(r.speed for name, r in cell.items() if name != "Nearkin")


def speed_table(cells: Cells, libraries: Sequence[str], k: int) -> str:
    rows = [
        [
            name,
            f"{target:.2f}",
            *(f"{cell[lib].speed:,.0f}" if lib in cell else "not reached" for lib in libraries),
            f"**{ratio(cell):.2f}×**",
        ]
        for (name, target), cell in cells.items()
    ]
    return table(["Set", f"Recall@{k}", *libraries, "Nearkin ÷ best peer"], rows)
