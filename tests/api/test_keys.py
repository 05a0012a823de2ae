"""Created keys: their life, on two servers that share a store."""

import json
import time
from datetime import datetime, timedelta

import pytest

from tests.api.helpers import ADMIN_KEY, bearing, expiring_key, new_key, refusal
from tests.api.sockets import read_answer, send_head
from tests.support.server import Server, ok


@pytest.fixture(scope="module")
def servers(new_database, tmp_path_factory):
    folder, url = tmp_path_factory.mktemp("keys") / "data", new_database()
    settings = {"api_key": ADMIN_KEY, "background_worker": False, "log_level": "debug"}
    with Server(folder, url, **settings) as first, Server(folder, url, **settings) as second:
        yield first, second
    for unwanted in ("nk_", "Traceback"):
        assert unwanted not in first.log.read_text()


@pytest.fixture(scope="module")
def index(servers):
    index = servers[0].create(2)
    index.add([[1, 0]])
    return index


def search(server, index, key):
    return server.http.post(f"{index.path}/search", json={"id": 0}, headers=bearing(key))


def test_a_key_is_shown_once_and_stored_only_as_a_hash(servers, index):
    first, second = servers
    bound = {"indexes": [index.name], "namespace": "a\0é", "label": "<b>\0"}
    answer = first.http.post("/v1/keys", json={"access": "write", **bound})
    made = ok(answer, 201)
    assert answer.headers["cache-control"] == "no-store"
    assert made.items() >= (bound | {"access": "write", "expires_at": None}).items()
    later = new_key(first, "read")
    assert (later["indexes"], later["namespace"]) == (None, None)

    secret, listed = made.pop("key"), ok(second.http.get("/v1/keys", params={"limit": 2}))["keys"]
    assert (listed[0]["id"], listed[1]) == (later["id"], made)
    assert ok(second.http.get("/v1/keys", params={"namespace": "a\0é"})) == {"keys": [made]}
    stored = b"".join(file.read_bytes() for file in first.data_dir.rglob("*") if file.is_file())
    assert secret[3:].encode() not in stored
    refusal(search(first, index, {"key": secret[:-1] + "01"[secret[-1] == "0"]}), 401)


def test_every_server_refuses_a_key_as_soon_as_it_is_revoked(servers, index):
    kept = new_key(servers[0], "read")
    for turn in range(10):
        key = new_key(servers[turn % 2], "read", indexes=[index.name])
        for server in servers:
            ok(search(server, index, key))
        ok(servers[turn // 5].http.delete(f"/v1/keys/{key['id']}"), 204)
        for server in servers:
            paths = [f"{index.path}/schema", "/v1/jobs", "/v1/indexes/none", "/metrics", "/none"]
            refusal(server.http.get(paths[turn % 5], headers=bearing(key)), 401)
            refusal(search(server, index, key), 401)
            ok(search(server, index, kept))
    for unknown in (key["id"], kept["key"]):
        assert "no key with this id" in refusal(server.http.delete(f"/v1/keys/{unknown}"), 404)


@pytest.mark.parametrize("route", ["search", "vectors", "imports?format=jsonl"])
def test_a_request_that_is_held_open_does_not_outlive_its_key(servers, index, route):
    server, row = servers[0], {"id": "late", "vector": [0, 1]}
    key = new_key(server, "write")
    body = json.dumps({"search": {"id": 0}, "vectors": {"items": [row]}}.get(route, row)).encode()
    fields = {"content_length": len(body), "authorization": f"Bearer {key['key']}"}
    with send_head(server, "POST", f"{index.path}/{route}", **fields) as connection:
        connection.sendall(body[:1])
        time.sleep(0.3)
        ok(server.http.delete(f"/v1/keys/{key['id']}"), 204)
        connection.sendall(body[1:])
        refusal(read_answer(connection), 401)
    assert index.call("vectors/count") == {"count": 1}
    assert ok(server.http.get("/v1/jobs", params={"kind": "import"})) == {"jobs": []}


def test_a_key_expires(servers, index):
    key, end = expiring_key(servers[0], lambda key: search(servers[1], index, key))
    assert abs(datetime.fromisoformat(key["expires_at"]) - end) < timedelta(milliseconds=1)
    time.sleep(max(0, end.timestamp() + 0.01 - time.time()))
    for server in servers:
        assert "expired" in refusal(search(server, index, key), 401)


def test_a_key_follows_neither_an_alias_nor_a_name_to_another_index(servers):
    server, alias = servers[0], "/v1/aliases/moving"
    ours, other = server.create(2), server.create(2)
    ok(server.http.put(alias, json={"index": ours.name}))
    key = new_key(server, "read", indexes=["moving", ours.name])
    assert key["indexes"] == [ours.name]

    def count(name):
        return server.http.post(f"/v1/indexes/{name}/vectors/count", headers=bearing(key))

    ok(count("moving"))
    ok(server.http.put(alias, json={"index": other.name}))
    refusal(count("moving"), 403)
    ok(count(ours.name))
    ours.drop()
    server.create(2, ours.name)
    refusal(count(ours.name), 403)
    assert ok(server.http.get("/v1/indexes", headers=bearing(key)))["indexes"] == []
    assert ok(server.http.get("/v1/keys", params={"limit": 1}))["keys"][0]["indexes"] == []


@pytest.mark.parametrize(
    ("fields", "status", "cause"),
    [
        ({"access": "admin"}, 422, "access"),
        ({"access": None}, 422, "access"),
        ({"indexes": []}, 422, "indexes"),
        ({"indexes": "docs"}, 422, "indexes"),
        ({"indexes": ["absent"]}, 404, "no index named 'absent'"),
        ({"namespace": "x" * 513}, 422, "up to 512"),
        ({"namespace": "\ud800"}, 422, "namespace"),
        ({"namespace": True}, 422, "namespace"),
        ({"namespaces": ["a"]}, 422, "unknown field 'namespaces'"),
        ({"expires_at": "2001-01-01T00:00:00Z"}, 422, "in the future"),
        ({"expires_at": "2999-01-01T00:00:00"}, 422, "timezone"),
        ({"expires_at": "9999-12-31T23:59:59-23:00"}, 422, "before the year 9999"),
        ({"expires_at": 3600}, 422, "in the future"),
        ({"label": "x" * 257}, 422, "256"),
        ({"label": "\ud800"}, 422, "label"),
    ],
)
def test_a_bad_request_makes_no_key(keyed, fields, status, cause):
    http = keyed.http
    before, body = ok(http.get("/v1/keys")), json.dumps({"access": "read"} | fields)
    assert cause in refusal(http.post("/v1/keys", content=body), status)
    assert ok(http.get("/v1/keys")) == before


def test_keys_exist_only_where_an_admin_key_does(server):
    for method, body in (("POST", {"access": "read"}), ("GET", None)):
        assert "NEARKIN_API_KEY" in refusal(server.http.request(method, "/v1/keys", json=body), 403)
    # Or a tenant would have the whole store once the server was started without its admin key.
    tenant = bearing({"key": "nk_" + "0" * 64})
    assert "NEARKIN_API_KEY" in refusal(server.http.get("/v1/indexes", headers=tenant), 401)
