"""Grouped, diversified and paged searches over HTTP, and a created key, against a plain search."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from bench.load import apply_load
from bench.quick import sized
from bench.report import Report, machine, table
from bench.servers import scratch_server
from bench.sets import DataSet, load_set
from bench.tuning import interleaved
from nearkin.arrays import Array, Floats
from tests.support.server import Index, b64, ok

ADMIN_KEY = "a-key-for-the-benchmark"
_DOCUMENT_ROWS, _CROWD_SHARE, _CROWD_QUERIES, _RECALL_QUERIES = 8, 0.04, 50, sized(300, 5)
_TURNS = sized(3, quick=1)

Body = dict[str, Any]


class Case(NamedTuple):
    name: str
    bodies: list[Body]
    plain: list[Body]  # the same queries, with no stage


def _documents(rows: Floats) -> Array:
    """For each row, a document of a few near rows, from halving along their greatest spread."""
    documents, parts = np.empty(len(rows), int), [np.arange(len(rows))]
    while parts:
        part = parts.pop()
        if len(part) <= _DOCUMENT_ROWS:
            documents[part] = part[0]
            continue
        centred = rows[part] - rows[part].mean(0)
        axis = centred[0]
        for _ in range(3):
            axis = (centred @ axis) @ centred
            axis /= np.linalg.norm(axis) or 1
        parts += np.array_split(part[np.argsort(centred @ axis)], 2)
    return documents


def _nearest(vectors: Floats, centre: Floats, count: int) -> Array:
    return np.argsort(-vectors @ centre)[:count]


def _crowd_centre(data: DataSet) -> Floats:
    return data.rows[_nearest(data.rows, data.queries[0], 100)].mean(0)


def stock(index: Index, data: DataSet) -> None:
    """Each row has its `doc`. So has `crowded`, but for one huge group of near rows."""
    documents = _documents(data.rows)
    crowded = documents.copy()
    crowded[_nearest(data.rows, _crowd_centre(data), int(_CROWD_SHARE * len(data.rows)))] = -1
    fields = zip(data.metadata, documents.tolist(), crowded.tolist(), strict=True)
    index.add(data.rows, metadata=[own | {"doc": d, "crowded": c} for own, d, c in fields])
    index.settle(3600)


def cases(index: Index, data: DataSet) -> list[Case]:
    def case(name: str, queries: Floats = data.queries, **options: Any) -> Case:
        plain = [{"vector": b64(query)} for query in queries]
        return Case(name, [body | options for body in plain], plain)

    def page(number: int) -> Case:
        asked = case(f"Page {number}")
        found = index.search_many(data.queries, k=10 * (number - 1), include_metadata=False)
        for body, result in zip(asked.bodies, found, strict=True):
            body["after"] = result["hits"][-1]
        return asked

    in_crowd = data.queries[_nearest(data.queries, _crowd_centre(data), _CROWD_QUERIES)]
    crowd = f"One group has the {int(_CROWD_SHARE * len(data.rows)):,} rows around the queries"
    return [
        case("10 documents of about 8 near rows", group_by="doc"),
        case("5 documents, with 3 rows each", k=5, group_by="doc", group_size=3),
        case("10 words, of which a row may have several", group_by="words"),
        case(crowd, in_crowd, group_by="crowded"),
        case("5 of the 45 topics", k=5, group_by="topic"),
        case("10 of the 45 topics", group_by="topic"),
        case("Diversity of 0.5, from 40 candidates", diversity=0.5),
        page(2),
        page(10),
    ]


def recall(index: Index, bodies: Sequence[Body]) -> float:
    """The share of the hits of the same search with `exact` that it finds, each in its group."""

    def hits(body: Body) -> set[tuple[str, Any]]:
        found = index.call("search", **body, include_metadata=False)["hits"]
        return {(hit["id"], hit.get("group")) for hit in found}

    pairs = [(hits(body), hits(body | {"exact": True})) for body in bodies[:_RECALL_QUERIES]]
    return sum(len(found & truth) for found, truth in pairs) / sum(len(t) for _, t in pairs)


def measure(report: Report) -> None:
    data = load_set("wordnet")
    with scratch_server(api_key=ADMIN_KEY) as server:
        stock(index := server.create(data.dimension, metric=data.metric), data)
        url = f"{server.url}{index.path}/search"

        def load(bodies: list[Body], key: str = ADMIN_KEY) -> Callable[[], float]:
            run = partial(apply_load, url, bodies, 1, key=key)
            return lambda: run().per_second

        rows, every_case = [], cases(index, data)
        for name, bodies, plain in sized(every_case, quick=every_case[::4]):
            ours, base = interleaved([load(bodies), load(plain)], _TURNS)
            found = recall(index, bodies)
            rows.append(
                [name, f"{ours:,.0f}", f"{base:,.0f}", f"**{base / ours:.1f}×**", f"{found:.3f}"]
            )
        header = ["Search", "Requests/s", "Plain, at k = 10", "Time", "Recall"]
        report.show("stages", f"{table(header, rows)}\n\nOn {machine()}.")

        bound = {"access": "read", "indexes": [index.name], "namespace": ""}
        key, plain = ok(server.http.post("/v1/keys", json=bound), 201)["key"], every_case[0].plain
        ours, base = interleaved([load(plain, key), load(plain)], 3 * _TURNS)
        row = [f"{ours:,.0f}", f"{base:,.0f}", f"**{base / ours - 1:+.1%}**"]
        header = ["Requests/s with a bound key", "With the admin key", "Time"]
        report.show("keys", table(header, [row]))
