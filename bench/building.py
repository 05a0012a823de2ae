"""The time from an empty store to an indexed one, against a peer's build. Both get all cores."""

import time

import nearkin
from bench import goals
from bench.contenders.peers import Peer
from bench.quick import sized
from bench.report import Report, machine, table
from bench.sets import DataSet, load_set

_PEER = sized("symphonyqg", quick="faiss")


def _ours(data: DataSet) -> float:
    """Rows are stored durably, and the worker does the rest."""
    began = time.perf_counter()
    with nearkin.open() as store:
        index = store.create_index("bench", data.dimension, metric=data.metric)
        index.upsert(range(len(data.rows)), data.rows)
        assert index.settle().unindexed == 0
        return time.perf_counter() - began


def _theirs(peer: Peer) -> float:
    """In memory only."""
    began = time.perf_counter()
    peer.construct(peer.recipes[0])
    return time.perf_counter() - began


def compare(sets: list[str], report: Report) -> None:
    rows, ratios = [], []
    for data in map(load_set, sets):
        peer = Peer(_PEER, data)
        ours, theirs = _ours(data), _theirs(peer)
        ratios.append(theirs / ours)
        rows.append([data.name, f"{ours:.1f} s", f"{theirs:.1f} s", f"**{theirs / ours:.2f}×**"])
        print(*rows[-1], sep=" | ", flush=True)
    header = ["Set", "Nearkin", peer.library, "Ratio"]
    report.show("build", f"{table(header, rows)}\n\nOn {machine()}.")
    goals.BUILD.judge(ratios, [row[0] for row in rows], report)
