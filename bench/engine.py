"""Nearkin's engine against other libraries at equal recall, on one thread."""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from pathlib import Path

from threadpoolctl import threadpool_limits

from bench import goals
from bench.contenders import nearkin_engine
from bench.contenders.base import K, Searcher
from bench.contenders.peers import PEERS, Peer, release
from bench.race import Cell, Cells, fastest_first, race, ratio, speed_of, speed_table
from bench.report import DOCS, Report, machine, table
from bench.sets import DataSet, load_set
from bench.tuning import (
    TARGETS,
    Setting,
    adjusted,
    best_settings,
    in_one_batch,
    interleaved,
    one_by_one,
    recall_of,
)
from nearkin import _native
from nearkin.cores import usable_cores

_LARGE_K = 100
# By the marker of each one's table: k, how the queries are sent, and the goal.
_RACES = {
    "singles": (K, one_by_one, goals.SINGLES),
    "large-k": (_LARGE_K, one_by_one, goals.LARGE_K),
    "batches": (K, in_one_batch, goals.BATCHES),
    "held": (K, one_by_one, goals.ON_AVX2),
}

Row = tuple[float, list[str]]  # a ratio, and the table's row that shows it


@dataclass
class _Contest:
    """Everyone's indexes of one set."""

    data: DataSet
    built: nearkin_engine.Built
    peers: list[Peer]
    _ours: dict[int, dict[float, list[Setting]]] = field(default_factory=dict)

    def theirs(self, k: int, target: float) -> list[Setting]:
        return [setting for peer in self.peers for setting in peer.settings(k)[target]]

    def ours(self, k: int, target: float) -> list[Setting]:
        if k not in self._ours:
            self._ours[k] = best_settings([nearkin_engine.contender(self.built)], self.data, k)
        return self._ours[k][target]

    def race(self, marker: str) -> dict[tuple[str, float], Cell]:
        (k, timer, _), cells = _RACES[marker], {}
        for target in TARGETS:
            ours, theirs = self.ours(k, target), self.theirs(k, target)
            if not (ours and theirs):
                who = "no peer reaches" if ours else "Nearkin does not reach"
                raise SystemExit(f"{who} a recall of {target} at k = {k} on {self.data.name}")
            cell = race(ours, theirs, timer, self.data)
            print(marker, self.data.name, target, f"{ratio(cell):.2f}×", flush=True)
            cells[self.data.name, target] = cell
        return cells


def _contests(
    sets: list[str], names: list[str], ks: list[int], stores: Path | None
) -> Iterator[_Contest]:
    """Each is built on all cores, and then held to one thread until the next is asked for."""
    for data in map(load_set, sets):
        peers = [Peer(name, data) for name in names]
        for peer in peers:
            for k in ks:
                peer.settings(k)
        with nearkin_engine.build(data, stores) as built, threadpool_limits(1):
            yield _Contest(data, built, peers)
        peers.clear()  # frees their indexes before the next set's are loaded


def _cores_used(searcher: Searcher, data: DataSet) -> float:
    began, spent = time.perf_counter(), time.process_time()
    searcher.many(data.queries)
    return (time.process_time() - spent) / (time.perf_counter() - began)


def _as_calibrated(contest: _Contest) -> Iterator[Row]:
    """The leading peers are set anew, to the recall that Nearkin's calibration reaches."""
    data = contest.data
    with nearkin_engine.as_users_call_it(contest.built) as searcher_for:
        for target in TARGETS:
            ours = searcher_for(target)
            recall = recall_of(ours, data.queries, data.neighbours[:, :K])
            rivals = list(_rivals_at(contest, recall))
            timings = [partial(speed_of, rival, in_one_batch, data.queries) for rival in rivals]
            timings += [partial(in_one_batch, ours, data.queries), partial(_cores_used, ours, data)]
            *theirs, speed, cores = interleaved(timings, rounds=5)
            best, rival = max(zip(theirs, rivals, strict=True), key=lambda timed: timed[0])
            row = [data.name, f"{target:.2f}", f"{speed:,.0f} at {recall:.3f}"]
            row.append(f"{rival.contender.library}, {best:,.0f} at {rival.recall:.3f}")
            row += [f"**{speed / best:.2f}×**", f"{cores:.1f} of {usable_cores()}"]
            yield speed / best, row


def _rivals_at(contest: _Contest, recall: float) -> Iterator[Setting]:
    """The first two to reach the recall, among the settings for each target on either side of it.

    If none gets so far above the highest target, the best at that target stands, in its favour.
    """
    below = max((target for target in TARGETS if target <= recall), default=TARGETS[0])
    above = min((target for target in TARGETS if target >= recall), default=TARGETS[-1])
    for target in {below, above}:
        ranked = fastest_first(contest.theirs(K, target), in_one_batch, contest.data.queries)
        reaching = filter(None, (adjusted(setting, contest.data, recall) for setting in ranked))
        yield from list(islice(reaching, 2)) or (ranked[:1] if recall > TARGETS[-1] else [])


def _hot_bytes(contest: _Contest) -> Iterator[Row]:
    for peer in contest.peers:
        if peer.library == "SymphonyQG":
            sizes, theirs = contest.built.bytes_per_row(), peer.contender(peer.recipes[0])
            ours = sizes[".codes"] + sizes[".model"]
            times = theirs.bytes_per_row / ours
            figures = f"{ours:,.0f}", f"{theirs.bytes_per_row:,.0f}", f"**{times:.1f}×**"
            yield times, [contest.data.name, *figures]


def _show_race(marker: str, cells: Cells, peers: list[str], report: Report) -> None:
    k, _, goal = _RACES[marker]
    speeds = speed_table(cells, ["Nearkin", *map(PEERS.get, peers)], k)
    setup = f"On {machine()}, {_native.simd_level()} kernels; {', '.join(map(release, peers))}."
    report.show(marker, f"{speeds}\n\n{setup}")
    goal.judge(map(ratio, cells.values()), _sets_of(cells), report)


def _sets_of(cells: Cells) -> list[str]:
    return list(dict.fromkeys(name for name, _ in cells))


def _show_rows(
    marker: str, header: list[str], rows: list[Row], goal: goals.Goal, report: Report
) -> None:
    ratios, lines = zip(*rows, strict=True)
    report.show(marker, table(header, lines))
    goal.judge(ratios, list(dict.fromkeys(line[0] for line in lines)), report)


def compare(sets: list[str], peers: list[str], stores: Path | None, report: Report) -> None:
    races, calibrated, hot = defaultdict[str, dict](dict), list[Row](), list[Row]()
    for contest in _contests(sets, peers, [K, _LARGE_K], stores):
        for marker in ("singles", "large-k", "batches"):
            races[marker] |= contest.race(marker)
        calibrated += _as_calibrated(contest)
        hot += _hot_bytes(contest)

    for marker, cells in races.items():
        _show_race(marker, cells, peers, report)
    header = ["Set", "Target", "Nearkin", "The best peer", "Ratio", "Cores that Nearkin kept busy"]
    _show_rows("as-calibrated", header, calibrated, goals.AS_CALIBRATED, report)
    if hot:
        header = ["Set", "Nearkin's codes and model", "SymphonyQG's index", "Ratio"]
        _show_rows("hot-bytes", header, hot, goals.HOT_BYTES, report)
    report.show("winners", _winners(races["singles"]))
    if report.write_docs:
        _plot(races["singles"], ["Nearkin", *map(PEERS.get, peers)])


@contextmanager
def _held_to_avx2() -> Iterator[None]:
    import faiss

    ours, theirs = _native.simd_level(), faiss.SIMDConfig.get_level()
    _native.use_simd("avx2")
    faiss.SIMDConfig.set_level(faiss.SIMDLevel_AVX2)
    yield
    _native.use_simd(ours)
    faiss.SIMDConfig.set_level(theirs)


def compare_on_avx2(sets: list[str], stores: Path | None, report: Report) -> None:
    cells = {}
    with _held_to_avx2():
        for contest in _contests(sets, ["faiss"], [K], stores):
            cells |= contest.race("held")
        _show_race("held", cells, ["faiss"], report)


def fill_cache(sets: list[str], peers: list[str]) -> None:
    """Does the peers' slow share of the comparisons, for which the machine need not be idle."""
    rows = []
    for data in map(load_set, sets):
        for peer in (Peer(name, data) for name in peers):
            kept = [peer.settings(k) for k in (K, _LARGE_K)]
            if peer.library == "FAISS" and "avx2" in _native.simd_levels():
                with _held_to_avx2():
                    kept.append(peer.settings(K))
            count = sum(len(settings) for by_target in kept for settings in by_target.values())
            rows.append([data.name, peer.library, len(peer.recipes), count])
    print(table(["Set", "Library", "Indexes", "Settings kept"], rows))


def _winners(cells: Cells) -> str:
    rows = [
        [name, library, best.index, f"{best.bytes_per_row:,.0f}", f"{best.build_seconds:.0f}"]
        for (name, target), cell in cells.items()
        for library, best in sorted(cell.items(), key=lambda entry: -entry[1].speed)
        if target == 0.95
    ]
    header = ["Set", "Library", "Fastest at 0.95", "Bytes per row, vectors included"]
    return table([*header, "Build, processor seconds"], rows)


def _plot(cells: Cells, libraries: list[str]) -> None:
    from matplotlib.figure import Figure

    sets = _sets_of(cells)
    figure = Figure((3 * len(sets), 3.2), layout="constrained")
    for axes, name in zip(figure.subplots(1, len(sets), squeeze=False)[0], sets, strict=True):
        for colour, library in enumerate(libraries):
            found = [cells[name, t][library] for t in TARGETS if library in cells[name, t]]
            points = [best.recall for best in found], [best.speed / 1000 for best in found]
            axes.plot(*points, f"C{colour}o-", label=library)
        axes.set(title=name, xlabel="recall@10", ylim=0, xticks=TARGETS)
        axes.grid(alpha=0.3)
    figure.axes[0].set_ylabel("thousand queries/s, one thread")
    figure.axes[-1].legend(fontsize="small")
    figure.savefig(DOCS / "speed.png", dpi=100)
