"""Nearkin's engine against FAISS, ScaNN and hnswlib at equal recall, on one thread."""

import importlib
import json
import statistics
from functools import partial
from importlib.metadata import version
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from bench.contenders import nearkin_engine
from bench.contenders.base import Searcher, cached_path
from bench.promise import TARGETS, truth_among
from bench.report import DOCS, Report, machine, table
from bench.sets import DataSet, load_set
from bench.tuning import (
    Setting,
    Timer,
    best_settings,
    fastest,
    in_one_batch,
    interleaved,
    one_by_one,
    recall_of,
)
from nearkin import _native
from nearkin.arrays import Floats
from nearkin.cores import map_chunks, usable_cores
from nearkin.search.plan import CHUNK_QUERIES

PEERS = {"faiss": "faiss-cpu", "scann": "scann", "hnswlib": "hnswlib"}


class Best(NamedTuple):
    speed: float
    setting: Setting


Cell = dict[str, Best]  # by library


def peer_settings(peer: str, data: DataSet) -> dict[float, list[Setting]]:
    """The search for a peer's best settings is long, so its result is kept beside its indexes."""
    built = importlib.import_module(f"bench.contenders.{peer}_peer").contenders(data)
    contenders = {contender.name: contender for contender in built}
    path = cached_path(data, f"{peer}-{version(PEERS[peer])}-{_native.simd_level()}.json")
    if not path.exists():
        best = best_settings(list(contenders.values()), data.queries, data.neighbours, TARGETS)
        path.write_text(
            json.dumps([[[s.contender.name, *s[1:]] for s in best[t]] for t in TARGETS])
        )
    kept = zip(TARGETS, json.loads(path.read_text()), strict=True)
    return {t: [Setting(contenders[name], *knobs) for name, *knobs in found] for t, found in kept}


def _race(settings: list[list[Setting]], timer: Timer, queries: Floats) -> Cell:
    runners = [s for found in settings for s in fastest(found, timer, queries, 2)]
    speeds = interleaved([lambda s=s: timer(s.searcher(), queries) for s in runners])
    ranked = sorted(map(Best, speeds, runners), key=lambda best: best.speed)
    return {best.setting.contender.library: best for best in ranked}


def _ratio(cell: Cell) -> float:
    return cell["Nearkin"].speed / max(b.speed for name, b in cell.items() if name != "Nearkin")


def _on_all_cores(searcher: Searcher) -> Searcher:
    """As the batch route does it."""

    most = CHUNK_QUERIES["index"]

    def many(queries: Floats) -> object:
        return map_chunks(lambda part: searcher.many(queries[part]), len(queries), 16, most)

    return Searcher(searcher.one, many, searcher.labels)


def _as_users_meet_it(data: DataSet, tuned: dict[float, Setting]) -> list[str]:
    with nearkin_engine.open_engine(data) as engine:
        deleted = nearkin_engine.load_as_users_do(engine, data)
        truth = truth_among(data, np.setdiff1d(np.arange(len(data.rows)), deleted))
        row = [data.name]
        for target, setting in tuned.items():
            searcher = nearkin_engine.calibrated(nearkin_engine.snapshot_of(engine), target)
            recall = recall_of(searcher, data.queries, truth)
            pair = [partial(one_by_one, s, data.queries) for s in (searcher, setting.searcher())]
            speed, tuned_speed = interleaved(pair)
            row.append(f"{speed:,.0f} at {recall:.3f} ({tuned_speed / speed:.2f}× the time)")
    return row


def compare(names: list[str], peers: list[str], report: Report, held: bool = False) -> None:
    """`held` says that both sides are held to an older instruction set: then only singles run."""
    singles: dict[tuple[str, float], Cell] = {}
    batches: dict[tuple[str, float], Cell] = {}
    scaling, as_met = {}, []
    for data in map(load_set, names):
        theirs = [peer_settings(peer, data) for peer in peers]
        with nearkin_engine.open_engine(data) as engine, threadpool_limits(1):
            nearkin_engine.load_at_once(engine, data)
            ours = nearkin_engine.contender(engine)
            for target, found in best_settings(
                [ours], data.queries, data.neighbours, TARGETS
            ).items():
                key, entries = (data.name, target), [found, *(best[target] for best in theirs)]
                singles[key] = _race(entries, one_by_one, data.queries)
                print(*key, f"{_ratio(singles[key]):.2f}×", flush=True)
                if not held:
                    batches[key] = _race(entries, in_one_batch, data.queries)
                    alone = batches[key]["Nearkin"].setting.searcher()
                    pair = [
                        partial(in_one_batch, s, data.queries)
                        for s in (_on_all_cores(alone), alone)
                    ]
                    scaling[key] = np.divide(*interleaved(pair, rounds=21))
            if not held:
                tuned = {t: singles[data.name, t]["Nearkin"].setting for t in TARGETS}
                as_met.append(_as_users_meet_it(data, tuned))

    versions = ", ".join(f"{PEERS[peer]} {version(PEERS[peer])}" for peer in peers)
    setup = f"\n\nOn {machine()}, {_native.simd_level()} kernels; {versions}."
    report.show("held" if held else "singles", _speed_table(singles) + setup)
    if held:
        return
    report.show("batches", _speed_table(batches, scaling))
    report.show("as-met", table(["", *(f"Target {t:.2f}" for t in TARGETS)], as_met))
    report.show("winners", _winners(singles))
    if report.write_docs:
        _plot(singles)


def compare_on_avx2(names: list[str], report: Report) -> None:
    import faiss

    before = _native.simd_level(), faiss.SIMDConfig.get_level()
    _native.use_simd("avx2")
    faiss.SIMDConfig.set_level(faiss.SIMDLevel_AVX2)
    compare(names, ["faiss"], report, held=True)
    _native.use_simd(before[0])
    faiss.SIMDConfig.set_level(before[1])


def _speed_table(
    cells: dict[tuple[str, float], Cell], scaling: dict[tuple[str, float], float] | None = None
) -> str:
    libraries = sorted({name for cell in cells.values() for name in cell} - {"Nearkin"})
    libraries, rows = ["Nearkin", *libraries], []
    for (name, target), cell in cells.items():
        speeds = [f"{cell[lib].speed:,.0f}" if lib in cell else "not reached" for lib in libraries]
        rows.append([name, f"{target:.2f}", *speeds, f"**{_ratio(cell):.2f}×**"])
        rows[-1] += [f"{scaling[name, target]:.2f}×"] if scaling else []
    header = ["Set", "Recall@10", *libraries, "Nearkin ÷ best peer"]
    header += [f"Nearkin on {usable_cores()} threads ÷ on one"] if scaling else []
    ratios = list(map(_ratio, cells.values()))
    summary = f"Geometric mean {statistics.geometric_mean(ratios):.2f}×; lowest {min(ratios):.2f}×."
    return f"{table(header, rows)}\n\n{summary}"


def _winners(cells: dict[tuple[str, float], Cell]) -> str:
    rows = [
        [name, library, best.setting.contender.name, f"{best.setting.contender.bytes_per_row:,.0f}"]
        for (name, target), cell in cells.items()
        for library, best in reversed(cell.items())
        if target == 0.95
    ]
    return table(["Set", "Library", "Fastest at 0.95", "Bytes per row, vectors included"], rows)


def _plot(cells: dict[tuple[str, float], Cell]) -> None:
    from matplotlib.figure import Figure

    sets = list(dict.fromkeys(name for name, _ in cells))
    figure = Figure((3.2 * len(sets), 3.2), layout="constrained")
    for axes, name in zip(figure.subplots(1, len(sets), squeeze=False)[0], sets, strict=True):
        for colour, library in enumerate(("Nearkin", "FAISS", "ScaNN", "hnswlib")):
            found = [cells[name, t][library] for t in TARGETS if library in cells[name, t]]
            points = [best.setting.recall for best in found], [best.speed / 1000 for best in found]
            axes.plot(*points, f"C{colour}o-", label=library)
        axes.set(title=name, xlabel="recall@10", ylim=0, xticks=TARGETS)
        axes.grid(alpha=0.3)
    figure.axes[0].set_ylabel("thousand queries/s, one thread")
    figure.axes[0].legend()
    figure.savefig(DOCS / "speed.png", dpi=100)
