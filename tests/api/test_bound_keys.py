"""Walks the route table with bound keys. Whatever is another tenant's has "secret" in its name.

A route is closed to them unless it declares a scope. One that does needs a request in `REQUESTS`.
"""

import json
import re
import sqlite3
from contextlib import closing
from itertools import product
from types import SimpleNamespace

import pytest

from nearkin.api.admission.access import Access
from nearkin.api.app import ROUTE_TABLE
from tests.api.helpers import ADMIN_KEY, SMALL_MODEL, bearing, log_lines, new_key, refusal
from tests.api.sockets import connect, head
from tests.support.server import Server, b64, ok, wait_until

VECTOR = [1.0] * 16
ROW = {"id": "0", "vector": VECTOR, "metadata": {"owner": "acme"}}
EVERY = {"owner": {"$exists": True}}
# For each route that is open to a namespace, requests that show or change all that they can.
REQUESTS = {
    "search": [
        {"vector": VECTOR, "k": 1000, "include_vector": True, "exact": True},
        {"id": "0", "group_by": "owner", "group_size": 5, "diversity": 0.5, "exact": True},
        {"vector": VECTOR, "after": {"distance": 0, "id": "0"}, "exact": True},
    ],
    "search_batch": [{"ids": ["0"], "k": 1000, "exact": True}],
    "check_recall": [{"exact": True}],
    "fetch_vectors": [{"ids": ["0", "secret-1"]}],
    "count_vectors": [{}, {"filter": EVERY}],
    "count_facets": [{"field": "owner"}],
    "list_vectors": [{"limit": 1000}, {"order_by": "owner", "limit": 2}],
    "export_vectors": [{}, {"all_namespaces": True}],
    "list_namespaces": [{}],
    "describe_schema": [{}],
    "list_jobs": [{}],
    "watch_job": [{}],
    "openapi": [{}],
    "update_metadata": [
        {"items": [{"id": id, "metadata": {"a": 1}} for id in ("0", "secret-1")]},
        {"filter": EVERY, "metadata": {"a": 2}},
    ],
    "delete_vectors": [{"ids": ["0", "secret-1"]}, {"filter": EVERY}],
    "delete_namespace": [{"name": "acme"}],
    "import_file": [{"format": "jsonl"}],
    "upsert_vectors": [{"items": [ROW]}, {"items": [ROW], "delete": {"filter": EVERY}}],
}
OPEN_TO_AN_INDEX = {"describe_index", "list_indexes", "list_aliases", "download_model"}
GUARDED = [route for route in ROUTE_TABLE.routes if route.access >= Access.READ]


def add(index, namespace, vectors, first=0):
    owner = "acme" if (index.name, namespace) == ("docs", "acme") else "secret"
    ids = ["0" if n == 0 else f"{owner}-{n}" for n in range(first, first + len(vectors))]
    items = [
        {"id": id, "vector": b64(vector), "metadata": {"owner": owner}}
        for id, vector in zip(ids, vectors, strict=True)
    ]
    index.call("vectors", items=items, namespace=namespace)


def imported(index, namespace, text):
    query = {"format": "jsonl", "namespace": namespace}
    return index.server.finish(ok(index.post("imports", params=query, content=text), 202))["id"]


@pytest.fixture(scope="module")
def store(tmp_path_factory, embeddings):
    """On one database: the rules are the same on both, and test_keys.py has both."""
    rows = embeddings.rows[:, :16]
    with Server(tmp_path_factory.mktemp("tenants") / "data", api_key=ADMIN_KEY) as server:
        docs, other = (server.create(16, name, auto_train=False) for name in ("docs", "secret"))
        for alias, index in (("live", docs), ("secret-alias", other)):
            ok(server.http.put(f"/v1/aliases/{alias}", json={"index": index.name}))
            for number, namespace in enumerate(("acme", "secret", "")):
                add(index, namespace, rows[200 * number :][: 20 if namespace == "acme" else 200])
        broken = '{"id": "secret", "vector": ["secret"]}'
        jobs = [imported(docs, "secret", broken), imported(other, "acme", broken)]
        jobs += [imported(docs, "", broken), docs.train(**SMALL_MODEL)["id"]]
        own_job = imported(docs, "acme", json.dumps(ROW))
        yield SimpleNamespace(server=server, docs=docs, other=other, jobs=jobs, own_job=own_job)
    assert "Traceback" not in server.log.read_text()


def call(store, key, route, fields, name="docs", job=None):
    path = re.sub(r"{\w+}", lambda m: name if m[0] != "{id}" else job or store.own_job, route.path)
    if route.url_parameters or route.method == "GET":
        request = {"params": fields, "content": json.dumps(ROW) if route.body else None}
    else:
        request = {"json": fields}
    return store.server.http.request(route.method, path, headers=bearing(key), **request)


def routes_in(names):
    """In the order of the names."""
    return [next(route for route in GUARDED if route.name == name) for name in names]


def test_a_grant_does_not_pass_to_the_next_request_on_a_connection(store):
    keys = new_key(store.server, "read", namespace="acme")["key"], ADMIN_KEY
    path = f"{store.docs.path}/vectors/count"
    with connect(store.server) as connection:
        heads = [head("POST", path, authorization=f"Bearer {key}") for key in keys]
        connection.sendall(b"".join([*heads, head("GET", "/healthz", connection="close")]))
        answers = b"".join(iter(lambda: connection.recv(4096), b""))
    assert re.findall(rb'"count":(\d+)', answers) == [b"20", b"200"]


def test_every_route_is_closed_but_those_that_are_meant_to_be_open(store):
    writes = {route.name for route in GUARDED if route.access is Access.WRITE}
    assert writes == set(list(REQUESTS)[-5:])
    for access, bound, expected in (
        ("write", {"namespace": "acme"}, {*REQUESTS}),
        ("write", {"namespace": "", "indexes": ["docs"]}, {*REQUESTS}),
        ("read", {"namespace": "acme"}, {*REQUESTS} - writes),
        ("write", {"indexes": ["docs"]}, {*REQUESTS, *OPEN_TO_AN_INDEX}),
        ("write", {}, {*REQUESTS, *OPEN_TO_AN_INDEX, "read_metrics"}),
    ):
        key = new_key(store.server, access, **bound)
        # A request that is let in stops at its unknown field, and so changes nothing.
        statuses = {r.name: call(store, key, r, {"unknown": 1}).status_code for r in GUARDED}
        assert {name for name, status in statuses.items() if status != 403} == expected


def everyone_elses_rows(store):
    places = [(store.docs, "secret"), (store.docs, ""), (store.other, "acme"), (store.other, "")]
    return [index.call("vectors/list", namespace=name, limit=1000) for index, name in places]


def test_what_a_tenant_reads_does_not_depend_on_the_others(store, embeddings):
    key = new_key(store.server, "read", indexes=["docs"], namespace="acme")
    reads = [route for route in routes_in(REQUESTS) if route.access is Access.READ]

    def answers(name):
        sent = [call(store, key, r, f, name) for r in reads for f in REQUESTS[r.name]]
        return [response.raise_for_status().text for response in sent]

    before = answers("docs")
    assert "secret" not in json.dumps(before)
    assert json.dumps(before).count("acme-19") >= 3
    for namespace in ("secret", "", "acme-secret"):
        add(store.docs, namespace, embeddings.queries[:50, :16], first=1000)
    imported(store.docs, "secret", json.dumps(ROW | {"id": "secret"}))
    assert answers("live") == before


def test_no_figure_of_a_search_counts_other_tenants_rows(store):
    key = new_key(store.server, "read", namespace="acme")
    asked = {"vector": VECTOR, "nprobe": 100, "explain": True}
    work = ok(store.docs.post("search", asked, headers=bearing(key)))["explain"]
    assert work["rows_matching"] == 20
    assert max(value for value in work.values() if isinstance(value, int)) == 20


def test_another_index_or_namespace_is_refused_whether_or_not_it_exists(store):
    key = new_key(store.server, "write", indexes=["docs"], namespace="acme")
    for route in (route for route in routes_in(REQUESTS) if "{name}" in route.path):
        fields = REQUESTS[route.name][0]
        names = ("secret", "secret-alias", "absent", "not a name")
        assert len({refusal(call(store, key, route, fields, name), 403) for name in names}) == 1
        if route.method != "GET":
            place = "name" if route.name == "delete_namespace" else "namespace"
            others = [fields | {place: namespace} for namespace in ("secret", "", "absent")]
            assert len({refusal(call(store, key, route, other), 403) for other in others}) == 1


def test_other_tenants_jobs_are_not_there(store):
    [watch, listing] = routes_in(["watch_job", "list_jobs"])
    key = new_key(store.server, "write", indexes=["docs"], namespace="acme")
    for job in store.jobs:
        assert "no job" in refusal(call(store, key, watch, {}, job=job), 404)
    for choice in ({}, {"index": "live"}, {"limit": 1}):
        assert [job["id"] for job in ok(call(store, key, listing, choice))["jobs"]] == [
            store.own_job
        ]
    names = ("secret", "absent")
    assert len({refusal(call(store, key, listing, {"index": name}), 403) for name in names}) == 1


def test_a_key_that_is_bound_to_an_index_sees_no_other(store):
    key = new_key(store.server, "read", indexes=["docs"])
    for route in routes_in(["list_indexes", "list_aliases", "list_jobs"]):
        [listed] = (part for part in ok(call(store, key, route, {})).values() if part)
        assert {item.get("index") or item["name"] for item in listed} == {"docs"}
    for route in routes_in(["describe_index", "download_model"]):
        assert call(store, key, route, {}, "live").status_code == 200
        refusal(call(store, key, route, {}, "secret-alias"), 403)
    refusal(call(store, key, *routes_in(["watch_job"]), {}, job=store.jobs[1]), 404)


def test_an_idempotency_key_is_no_way_to_another_tenants_answer(store):
    tenants = [new_key(store.server, "write", namespace=name) for name in ("left", "right")]
    jobs = []
    for key in tenants:
        headers = bearing(key) | {"Idempotency-Key": "the same"}
        ok(store.docs.post("vectors", {"items": [ROW]}, headers=headers))
        assert store.docs.call("vectors/count", namespace=key["namespace"]) == {"count": 1}
        queued = store.docs.post("imports?format=jsonl", content=json.dumps(ROW), headers=headers)
        jobs.append(store.server.finish(ok(queued, 202))["id"])
    assert jobs[0] != jobs[1]


def test_the_cause_of_a_fault_goes_only_to_the_log(store):
    index, key = store.server.create(2), new_key(store.server, "read", namespace="acme")
    with closing(sqlite3.connect(store.server.data_dir / "catalogue.sqlite")) as db, db:
        miscount = "update indexes set live_rows = 777, version = 9, layout = 9 where name = ?"
        db.execute(miscount, [index.name])
    assert "777" in refusal(index.post("vectors/count"), 500)
    assert "777" not in refusal(index.post("vectors/count", headers=bearing(key)), 500)
    [line] = wait_until(lambda: log_lines(store.server, key_id=key["id"]))
    assert "777" in line["cause"]
    index.drop()


def test_a_tenants_writes_change_only_its_own_rows(store):
    """Last, since it changes those."""
    key, before = new_key(store.server, "write", namespace="acme"), everyone_elses_rows(store)
    writes = [route for route in routes_in(REQUESTS) if route.access is Access.WRITE]
    for name, route in product(("docs", "live"), writes):
        for fields in REQUESTS[route.name]:
            answer = call(store, key, route, fields, name)
            assert answer.is_success and "secret" not in answer.text
            if route.name == "import_file":
                assert store.server.finish(answer.json())["result"]["replaced"] == 0
    assert everyone_elses_rows(store) == before
    assert store.docs.call("vectors/count", namespace="acme") == {"count": 1}
