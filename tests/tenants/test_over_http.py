"""Namespaces and the atomic replacement of rows, as a user of the routes meets them."""

import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from tests.support.server import ok

ODD_NAMES = ["a", "a/b?c=d&e#f", "a b+c", "a\0", "é租", " ", "%FF", "x" * 512]


def item(row_id, x=1, **metadata):
    return {"id": row_id, "vector": [x, 0], "metadata": metadata}


def listed(index, **asked):
    return ok(index.server.http.get(f"{index.path}/namespaces", params=asked))


def counts(index, **asked):
    return {found["name"]: found["count"] for found in listed(index, **asked)["namespaces"]}


def drop(index, name, **request):
    return index.server.http.delete(f"{index.path}/namespaces", params={"name": name}, **request)


def compact(index):
    assert index.server.finish(ok(index.post("compact"), 202))["state"] == "succeeded"


def refusal(response):
    return ok(response, 422)["error"]["message"]


@pytest.fixture
def index(server):
    yield (created := server.create(2, metric="l2"))
    created.drop()


def test_every_route_keeps_to_its_namespace(index):
    scopes = {"": {}, "acme": {"namespace": "acme"}, "7": {"namespace": 7}}
    for x, (name, scope) in enumerate(scopes.items()):
        items = [item("readme", x, owner=name), item(f"only {name}", x + 0.25, owner=name)]
        assert index.call("vectors", items=items, **scope) == {"upserted": 2}

    for _ in ("in the log", "in a segment"):
        for name, scope in scopes.items():
            own = {("readme", name), (f"only {name}", name)}
            answers = [
                index.call(
                    "vectors/fetch", ids=["readme", "only ", "only acme", "only 7"], **scope
                )["items"],
                index.call("vectors/list", **scope)["items"],
                index.search([0, 0], **scope),
                index.search([0, 0], filter={"owner": {"$ne": "nobody"}}, **scope),
                index.call("search", id="readme", **scope)["hits"],
                index.search_many([[0, 0]], **scope)[0]["hits"],
            ]
            for rows in answers:
                assert len(rows) == 2
                assert {(row["id"], row["metadata"]["owner"]) for row in rows} == own
            assert index.call("vectors/count", **scope) == {"count": 2}
            assert index.call("recall", **scope)["queries"] == 2
        assert index.search([0, 0], namespace="nobody") == []
        assert index.post("search", {"id": "only acme"}).status_code == 404
        assert "no rows" in refusal(index.post("recall", {"namespace": "nobody"}))
        compact(index)

    patch = [{"id": "readme", "metadata": {"seen": True}}]
    assert index.call("vectors/update", items=patch, namespace="acme") == {"updated": 1}
    seen = [index.call("vectors/count", filter={"seen": True}, **s) for s in scopes.values()]
    assert [answer["count"] for answer in seen] == [0, 1, 0]
    assert index.call("vectors/delete", ids=["readme", "only acme"]) == {"deleted": 1}
    everything = {"owner": {"$exists": True}}
    assert index.call("vectors/delete", filter=everything, namespace="7") == {"deleted": 2}
    assert counts(index) == {"": 1, "acme": 2}
    assert index.describe()["count"] == 3


def test_any_text_is_a_name_that_can_be_listed_and_dropped(index):
    expected = dict(sorted((name, rows) for rows, name in enumerate(["", *ODD_NAMES], 1)))
    for name, rows in expected.items():
        index.call("vectors", items=[item(row) for row in range(rows)], namespace=name)
        if name == "a":
            compact(index)
    assert counts(index, prefix="a/") == {"a/b?c=d&e#f": expected["a/b?c=d&e#f"]}

    for name in list(expected):
        pages = [listed(index, limit=1)]
        while cursor := pages[-1]["cursor"]:
            pages.append(listed(index, limit=1, cursor=cursor))
        assert [tuple(page["namespaces"][0].values()) for page in pages] == list(expected.items())
        ok(drop(index, name), 204)
        del expected[name]
    assert listed(index) == {"namespaces": [], "cursor": None}
    ok(drop(index, "a"), 204)


def test_bad_names_are_refused_and_nothing_is_lost(index):
    index.call("vectors", items=[item(1)])
    index.call("vectors", items=[item(1)], namespace="\ufffd")
    http, long = index.server.http, "é" * 257
    for response in [
        index.post("vectors", {"items": [item(1)], "namespace": long}),
        index.post("search", {"vector": [0, 0], "namespace": long}),
        index.post("imports", params={"format": "jsonl", "namespace": long}, content=b"{}"),
        drop(index, long),
    ]:
        assert "514 bytes long; a namespace takes up to 512" in refusal(response)
    for wrong in (["a"], True, 1.5, {}):
        assert "namespace" in refusal(index.post("vectors/count", {"namespace": wrong}))
    assert "name" in refusal(http.delete(f"{index.path}/namespaces"))
    assert "UTF-8" in refusal(http.delete(f"{index.path}/namespaces?name=%FF"))
    assert "cursor" in refusal(http.get(f"{index.path}/namespaces?cursor=x"))
    assert "limit" in refusal(http.get(f"{index.path}/namespaces?limit=10001"))
    for delete, cause in [
        ('{"filter": {}}', "empty filter"),
        ("{}", "either ids or filter"),
        ('{"ids": [1], "namespace": "a"}', "namespace"),
        ('{"ids": [2], "ids": [1]}', "twice"),
        ('{"ids": [1]}, "namespace": "a", "namespace": ""', "twice"),
    ]:
        assert cause in refusal(
            index.post("vectors", content=f'{{"items": [], "delete": {delete}}}')
        )
    bad_row = {"delete": {"ids": [1]}, "items": [{"id": 2, "vector": [1]}]}
    assert "items[0].vector" in refusal(index.post("vectors", bad_row))
    assert counts(index) == {"": 1, "\ufffd": 1}


def test_a_retry_repeats_nothing_and_tenants_may_share_a_key(index):
    key = {"headers": {"Idempotency-Key": "1"}}
    for name in ("a", "b"):
        index.call("vectors", items=[item(0, doc=1), item(1, doc=1), item(2)], namespace=name)
        body = {"delete": {"filter": {"doc": 1}}, "items": [item(0), item(2)], "namespace": name}
        for _ in range(2):
            assert ok(index.post("vectors", body, **key)) == {"upserted": 2, "deleted": 2}
    ok(drop(index, "a", **key), 204)
    index.call("vectors", items=[item(0)], namespace="a")
    ok(drop(index, "a", **key), 204)
    assert counts(index) == {"a": 1, "b": 2}


def test_readers_never_find_a_document_gone_while_it_is_replaced(index):
    def replace(version):
        chunks = [item(chunk, doc="readme", version=version) for chunk in range(1 + version % 4)]
        return index.call("vectors", delete={"filter": readme}, items=chunks, namespace="acme")

    def read(seen, route, field, **body):
        with httpx.Client(base_url=index.server.url, timeout=300, trust_env=False) as http:
            while not done.is_set():
                asked = {"namespace": "acme", "filter": readme, **body}
                rows = ok(http.post(f"{index.path}/{route}", json=asked))[field]
                [version] = {row["metadata"]["version"] for row in rows}
                assert len(rows) == 1 + version % 4
                seen.add(version)

    readme, done, searched, paged = {"doc": "readme"}, threading.Event(), set(), set()
    replace(0)
    with ThreadPoolExecutor() as pool:
        readers = [pool.submit(read, searched, "search", "hits", vector=[0, 0])]
        readers.append(pool.submit(read, paged, "vectors/list", "items"))
        try:
            for version in range(1, 20_000):  # for as long as a reader is late
                assert replace(version)["deleted"] == 1 + (version - 1) % 4
                has_seen_enough = version >= 79 and min(len(searched), len(paged)) > 5
                if has_seen_enough or any(reader.done() for reader in readers):
                    break
        finally:
            done.set()
    for reader in readers:
        reader.result()
    assert min(len(searched), len(paged)) > 5


def test_a_facet_is_not_written_as_another_namespace_wrote_it(index):
    for namespace, values in [("a", [1.0, -0.0, 2.0**60, 2.5]), ("b", [1, 0, 2**60, 2.5])]:
        index.call("vectors", items=[item("row", n=values)], namespace=namespace)
    compact(index)
    facets = index.call("vectors/facets", field="n", namespace="b")["values"]
    assert [repr(facet["value"]) for facet in facets] == ["0", "1", "2.5", str(2**60)]
