"""The time from an empty store to an indexed one, against a peer's build. Both get all cores."""

import os
import time

import nearkin
from bench import goals
from bench.contenders.peers import Peer
from bench.quick import sized
from bench.report import Report, machine, table
from bench.sets import DataSet, load_set

_PEER = sized("symphonyqg", quick="faiss")


def _processor_seconds() -> float:
    """Of this process, and of its children that have ended."""
    return sum(os.times()[:4])


def _ours(data: DataSet) -> tuple[float, float]:
    """On the wall and of the processor. Rows are stored durably, and the worker does the rest."""
    began, spent = time.perf_counter(), _processor_seconds()
    with nearkin.open() as store:
        index = store.create_index("bench", data.dimension, metric=data.metric)
        index.upsert(range(len(data.rows)), data.rows)
        assert index.settle().unindexed == 0
        seconds = time.perf_counter() - began
    return seconds, _processor_seconds() - spent


def _theirs(peer: Peer) -> tuple[float, float]:
    """In memory only."""
    began, spent = time.perf_counter(), _processor_seconds()
    peer.construct(peer.recipes[0])
    return time.perf_counter() - began, _processor_seconds() - spent


def compare(sets: list[str], report: Report) -> None:
    rows, ratios = [], []
    for data in map(load_set, sets):
        peer = Peer(_PEER, data)
        (ours, our_work), (theirs, their_work) = _ours(data), _theirs(peer)
        ratios.append(theirs / ours)
        on_the_wall = f"{ours:.1f} s", f"{theirs:.1f} s", f"**{theirs / ours:.2f}×**"
        work = f"{our_work:.1f} s", f"{their_work:.1f} s", f"{their_work / our_work:.2f}×"
        rows.append([data.name, *on_the_wall, *work])
        print(*rows[-1], sep=" | ", flush=True)
    header = ["Set", "Nearkin", peer.library, "Ratio"]
    header += ["Nearkin's processor time", f"{peer.library}'s", "Ratio"]
    report.show("build", f"{table(header, rows)}\n\nOn {machine()}.")
    goals.BUILD.judge(ratios, [row[0] for row in rows], report)
