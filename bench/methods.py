"""Each quantizer on real data: the service's compare job, then each method against its rival."""

from dataclasses import replace
from typing import Any

from bench.quick import sized
from bench.report import Report, machine, table
from bench.servers import scratch_server
from bench.sets import DataSet, load_set
from nearkin import quantize
from nearkin.arrays import Floats
from tests.support.embeddings import exact_neighbours
from tests.support.server import ok, wait_until

_MOST_ROWS = sized(60_000, quick=1000)
_CANDIDATES: dict[str, dict[str, Any]] = {
    "`opq`": {},
    "`pq`": {"quantizer": "pq"},
    "`opq`, `multi_index`": {"partition": "multi_index"},
    "`lopq`": {"quantizer": "lopq"},
    "`anisotropic`": {"quantizer": "anisotropic"},
    "`scalar`, 4 bits": {"quantizer": "scalar", "bits": 4},
    "`binary`": {"quantizer": "binary"},
    "`binary`, `random`": {"quantizer": "binary", "rotation": "random"},
    "`opq`, 8 bytes": {"code_bytes": 8},
    "`additive`": {"quantizer": "additive"},
}


def _compared(data: DataSet) -> dict[str, dict[str, Any]]:
    asked = {k: v for k, v in _CANDIDATES.items() if k != "`anisotropic`" or data.metric != "l2"}
    asked = dict(list(asked.items())[: sized(len(asked), quick=2)])
    with scratch_server() as server:
        index = server.create(data.dimension, metric=data.metric)
        index.add_samples(data.rows[:_MOST_ROWS])
        queued = ok(index.post("compare", {"candidates": list(asked.values())}), 202)
        job = wait_until(lambda: (seen := server.finish(queued))["finished_at"] and seen, 3600)
    assert job["state"] == "succeeded", job["error"]
    return dict(zip(asked, job["result"]["candidates"], strict=True))


def compare(names: list[str], report: Report) -> None:
    rows = []
    for data in map(load_set, names):
        for label, found in _compared(data).items():
            row = [data.name, label, found["code_bytes"], f"{found['distortion']:.4g}"]
            row += [f"{found['codes_recall']:.3f}", f"{found['queries_per_second']:,.0f}"]
            rows.append([*row, f"{found['training_seconds']:.0f} s"])
            print(*rows[-1], found["recall"], flush=True)
    header = ["Set", "Method", "Code bytes", "Distortion", "Recall@10, codes alone"]
    header += ["Queries/s at 0.95", "Training"]
    report.show("methods", f"{table(header, rows)}\n\nOn {machine()}.")


def _decoded(model: quantize.Model, rows: Floats) -> Floats:
    return model.decode(*model.encode(rows)[:2])


def _distortion(decoded: Floats, rows: Floats) -> str:
    return f"{((decoded - rows) ** 2).sum(1).mean():.4g}"


def against_rivals(report: Report) -> None:
    """The pairs that the compare job does not set side by side. Distortion is the test queries'."""
    fashion, vocabulary, rows = load_set("fashion"), load_set("vocabulary"), []

    def train(data: DataSet, **options: Any) -> quantize.Model:
        sample = sized(data.rows, quick=data.rows[:_MOST_ROWS])
        return quantize.train(sample, data.metric, **options).model

    def lost(data: DataSet, **options: Any) -> str:
        model = train(data, **options)
        return _distortion(_decoded(model, data.queries), data.queries)

    def recall(data: DataSet, **options: Any) -> str:
        model = train(data, **options)
        found = exact_neighbours(_decoded(model, data.rows), data.queries, data.metric)
        return f"{(found[:, :, None] == data.neighbours[:, None, :10]).any(2).mean():.3f}"

    def note(*row: str) -> None:
        rows.append(row)
        print(*row, flush=True)

    for data in (fashion, load_set("sift")):
        data = replace(data, rows=data.rows[:_MOST_ROWS])
        pair = [lost(data, quantizer=name, code_bytes=8, lists=16) for name in ("lopq", "opq")]
        note("`lopq` against `opq`, 8 bytes, 16 lists", f"Distortion on {data.name}", *pair)
    pair = [recall(vocabulary, quantizer=name, code_bytes=48) for name in ("anisotropic", "opq")]
    note("`anisotropic` against `opq`, 48 bytes", "Recall@10 of decoded vocabulary", *pair)
    signs = {"quantizer": "binary", "code_bytes": 16, "partition": "none"}
    for measure, label in ((lost, "Distortion on"), (recall, "Recall@10 of decoded")):
        pair = [measure(fashion, rotation=name, **signs) for name in ("itq", "random")]
        note("`itq` against `random` signs, 16 bytes", f"{label} fashion", *pair)
    unequal = quantize.UnequalBits.train(fashion.rows, subquantizers=16, code_bytes=12)
    pair = [
        _distortion(unequal.decode(unequal.encode(fashion.queries)), fashion.queries),
        lost(fashion, quantizer="pq", subquantizers=16, bits=6, partition="none"),
    ]
    note("Unequal against equal bits, 96 in 16 slices", "Distortion on fashion", *pair)
    report.show("rivals", table(["Methods", "Measure", "The first", "The second"], rows))
