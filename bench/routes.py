"""Every route's time on small and large inputs: in the server, by the client, and locally."""

import os
import secrets
import tempfile
import time
from collections.abc import Callable, Iterator
from itertools import count
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np
from prometheus_client.parser import text_string_to_metric_families

import nearkin
from bench.quick import sized
from bench.report import Report, machine, table
from bench.servers import scratch_server
from bench.sets import DataSet, load_set
from nearkin import Client
from nearkin.api.app import ROUTE_TABLE
from tests.support.server import Server

_NAME, _SCRAPE = "articles", "read_metrics"
_SMALL, _LARGE = 1, sized(2000, quick=20)
_SECONDS, _MOST_RUNS = sized(0.2, quick=0), 50


class Call(NamedTuple):
    """Something to time. `before` prepares each run, and its result is passed on."""

    what: str
    run: Callable[[Any], object]
    before: Callable[[], object] = lambda: None


def _metadata(row: int) -> dict[str, Any]:
    text = f"Article {row} is a garment, described at some length. " * 10
    return {"shelf": row % 50, "price": row % 977 / 10, "tags": ["a", f"t{row % 7}"], "text": text}


def _calls_on_rows(client: Client, data: DataSet, size: int) -> Iterator[Call]:
    index, rows = client.index(_NAME), f"{size:,} row{'s' * (size > 1)}"
    ids, vectors = list(range(0, size * 5, 5)), data.rows[:size]
    metadata, queries = list(map(_metadata, ids)), data.queries[:size]
    spare = index.namespace("spare")

    def add(_: object = None) -> int:
        return spare.upsert(ids, vectors, metadata)

    yield Call(f"Search, for {rows}", lambda _: index.search(queries[0], size))
    yield Call(f"Search by id, for {rows}", lambda _: index.search(id=7, k=size))
    yield Call(
        f"Search with vectors, for {rows}",
        lambda _: index.search(queries[0], size, include_vector=True),
    )
    yield Call(f"Search, a batch of {len(queries):,}", lambda _: index.search_many(queries))
    yield Call(f"Recall, on a batch of {len(queries[:100])}", lambda _: index.recall(queries[:100]))
    yield Call(f"Fetch {rows}", lambda _: index.fetch(ids))
    yield Call(f"List a page of {rows}", lambda _: next(index.pages(size=size)))
    yield Call(f"List a filtered page of {rows}", lambda _: next(index.pages({"tags": "t3"}, size)))
    yield Call(f"Upsert {rows}", add)
    yield Call(f"Update {rows}", lambda _: spare.update(ids, [{"price": 1}] * size))
    yield Call(f"Export {rows}", lambda _: list(spare.export()))
    yield Call(f"Delete {rows} by id", lambda _: spare.delete(ids), add)
    yield Call(f"Delete {rows} by filter", lambda _: spare.delete(filter={"tags": "a"}), add)
    yield Call(f"Delete a namespace of {rows}", lambda _: index.delete_namespace("spare"), add)


def _calls_on_indexes(client: Client, data: DataSet, folder: Path) -> Iterator[Call]:
    index, names, shelves = client.index(_NAME), (f"new-{n}" for n in count()), count()
    other = client.create_index("other", data.dimension, exist_ok=True, auto_train=False)
    [job, *_] = client.jobs(_NAME)

    def create(_: object = None) -> str:
        return client.create_index(f"{next(names)}-{id(client)}", 8).name

    def alias(_: object = None) -> None:
        client.set_alias("live", _NAME)

    def new_key(_: object = None) -> str:
        return client.create_key("read").id

    yield Call("Count", lambda _: index.count())
    yield Call("Count with a new filter", lambda _: index.count({"shelf": next(shelves) % 50}))
    yield Call("Facets of 50 values", lambda _: index.facets("shelf", limit=50))
    yield Call("List namespaces", lambda _: index.namespaces())
    yield Call("Describe an index", lambda _: index.describe())
    yield Call("Download the model", lambda _: index.model())
    yield Call("Configure an index", lambda _: other.configure(target_recall=0.9))
    yield Call("List indexes", lambda _: client.indexes())
    yield Call("Set an alias", alias)
    yield Call("Delete an alias", lambda _: client.delete_alias("live"), alias)
    yield Call("Create a key", new_key)
    yield Call("List keys", lambda _: client.keys())
    yield Call("Revoke a key", client.revoke_key, new_key)
    yield Call("List jobs", lambda _: client.jobs())
    yield Call("Get a job", lambda _: client.job(job))
    for size in (_SMALL, _LARGE):
        rows, file = f"{size:,} row{'s' * (size > 1)}", folder / f"{size}.npy"
        np.save(file, vectors := data.rows[:size])
        yield Call(f"Add samples, {rows}", lambda _, vectors=vectors: other.add_samples(vectors))
        yield Call(f"Import {rows}, to its end", lambda _, file=file: other.import_file(file))
    yield Call("Delete samples", lambda _: other.delete_samples())
    yield Call("Compact, to its end", lambda _: other.compact())
    for kind in ("train", "compare"):
        start = getattr(index, kind)
        yield Call(f"Start to {kind}, and cancel", lambda _, s=start: client.cancel(s(wait=False)))
    yield Call("Delete an index", client.delete_index, create)
    yield Call("Create an index", create)


def _calls_of_http_alone(server: Server, data: DataSet) -> Iterator[Call]:
    """What the client never sends, and vectors as JSON numbers."""

    def post(route: str, **body: object) -> Callable[[Any], object]:
        request = server.http.build_request("POST", f"/v1/indexes/{_NAME}/{route}", json=body)
        return lambda _: server.http.send(request).raise_for_status()

    for size in (_SMALL, _LARGE):
        rows = f"{size:,} row{'s' * (size > 1)} as JSON numbers"
        items = [{"id": row, "vector": data.rows[row].tolist()} for row in range(size)]
        yield Call(f"Upsert {rows}", post("vectors", items=items, namespace="spare"))
        yield Call(f"Fetch {rows}", post("vectors/fetch", ids=[*range(size)], include_vector=True))
    for path in ("/v1/aliases", "/healthz", "/readyz", "/openapi.json", "/"):
        yield Call(f"`GET {path}`", lambda _, path=path: server.http.get(path).raise_for_status())


def _served(server: Server) -> dict[str, float]:
    """The seconds that the server has spent on each route, but for the one that tells them."""
    families = text_string_to_metric_families(server.http.get("/metrics").text)
    samples = (sample for family in families for sample in family.samples)
    seconds = {s.labels["route"]: s.value for s in samples if s.name.endswith("seconds_sum")}
    return {route: total for route, total in seconds.items() if route != _SCRAPE}


def _milliseconds(call: Call, clock: Callable[[], float], most_runs: int = _MOST_RUNS) -> str:
    """The median of some runs, after one that is not timed."""
    call.run(call.before())
    taken: list[float] = []
    while not taken or (sum(taken) < _SECONDS and len(taken) < most_runs):
        prepared, started = call.before(), clock()
        call.run(prepared)
        taken.append(clock() - started)
    return f"{1e3 * median(taken):,.2f}"


def _all_calls(client: Client, data: DataSet, folder: Path) -> Iterator[Call]:
    for size in (_SMALL, _LARGE):
        client.index(_NAME).settle()
        yield from _calls_on_rows(client, data, size)
    client.index(_NAME).settle()
    yield from _calls_on_indexes(client, data, folder)


def measure(report: Report) -> None:
    data, key, rows = load_set("fashion"), secrets.token_hex(16), {}

    def in_server(call: Call) -> str:
        return _milliseconds(call, lambda: sum(_served(server).values()), most_runs=5)

    with scratch_server(api_key=key) as server, tempfile.TemporaryDirectory() as folder:
        with Client(server.url, api_key=key) as client:
            ids = range(len(data.rows))
            index = client.create_index(_NAME, data.dimension, data.metric)
            index.upsert(ids, data.rows, map(_metadata, ids))
            for call in _all_calls(client, data, Path(folder)):
                rows[call.what] = [in_server(call), _milliseconds(call, time.perf_counter)]
        # It shares the server's worker.
        with patch.dict(os.environ, NEARKIN_BACKGROUND_WORKER="false", NEARKIN_API_KEY=key):
            local = nearkin.open(server.data_dir)
        with local:
            for call in _all_calls(local, data, Path(folder)):
                rows[call.what].append(_milliseconds(call, time.perf_counter))
        rows |= {
            call.what: [in_server(call), "", ""] for call in _calls_of_http_alone(server, data)
        }
        untimed = {route.name for route in ROUTE_TABLE.routes} - {*_served(server), _SCRAPE}
    header = ["Call", "In the server, ms", "By the client, ms", "By `nearkin.open`, ms"]
    lines = table(header, [[what, *times] for what, times in rows.items()])
    gaps = f" Routes that were not timed: {', '.join(sorted(untimed))}." if untimed else ""
    report.show("routes", f"{lines}\n\nOn {machine()}.{gaps}")
