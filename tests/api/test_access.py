import re
import socket
import subprocess

import pytest

from nearkin.api.admission.access import Access, Authorizer
from nearkin.api.routes import console
from nearkin.errors import Forbidden, Misconfigured
from nearkin.settings import Settings
from tests.api.helpers import ADMIN_KEY, PAGE, READING_KEY, new_name, refusal
from tests.api.sockets import connect, head, read_answer
from tests.support.server import Server, ok

HEALTH_ROUTES = {"check_alive", "check_ready"}
READING_ROUTES = {"search", "search_batch", "check_recall", "download_model", "read_metrics"}
READING_ROUTES |= {"count_vectors", "fetch_vectors", "list_vectors", "list_jobs", "watch_job"}
READING_ROUTES |= {"describe_index", "describe_schema", "list_indexes", "list_aliases"}
READING_ROUTES |= {"list_namespaces", "count_facets", "export_vectors"}


@pytest.mark.parametrize("host", ["0.0.0.0", "::"])
def test_an_open_address_needs_a_key(tmp_path, host):
    server = Server(tmp_path / "data", host=host)
    # With the port taken, a server that went on to bind would fail in another way.
    with socket.create_server(("127.0.0.1", server.port)):
        ended = subprocess.run(
            server.command, env=server.environment, capture_output=True, text=True, timeout=60
        )
    assert ended.returncode == 1
    assert "NEARKIN_API_KEY" in ended.stderr
    assert list(server.data_dir.iterdir()) == []


def operations(server, name):
    """The name, method and path of everything that the schema lists."""
    for path, methods in ok(server.http.get("/openapi.json"))["paths"].items():
        for method, operation in methods.items():
            yield operation["operationId"], method.upper(), re.sub(r"{\w+}", name, path)


def test_a_key_guards_everything_but_health_and_the_console(keyed, stranger):
    index = keyed.create(2)
    guarded = [(m, p) for name, m, p in operations(keyed, index.name) if name not in HEALTH_ROUTES]
    assert len(guarded) > 20
    guarded += [("GET", p) for p in ("/openapi.json", "/healthz/other", "/healthz%0A", "/console/")]
    guarded += [("GET", "/console/%2E%2E/routes.py"), ("POST", "/"), ("POST", "/healthz")]
    for method, path in guarded:
        response = stranger.request(method, path)
        assert "Bearer" in refusal(response, 401)
        assert response.headers["www-authenticate"] == "Bearer"
    for path in ("/healthz", "/readyz"):
        assert ok(stranger.get(path)) == {"status": "ok"}
    for route in console.routes:
        assert stranger.get(route.path).status_code in (200, 307)
    assert ok(keyed.http.get(index.path, headers={"Host": "search.example"}))["name"] == index.name


def test_only_the_whole_key_will_do(stranger):
    for key in (ADMIN_KEY.encode(), READING_KEY.encode()):
        for wrong in (b"Bearer " + key[:-1], b"Bearer " + key + b"x", key, b"Basic " + key):
            refusal(stranger.get("/v1/indexes", headers={"Authorization": wrong}), 401)
        ok(stranger.get("/v1/indexes", headers={"Authorization": b"bearer  " + key}))
    for wrong in (b"Bearer", b"Bearer \xff", b""):
        refusal(stranger.get("/v1/indexes", headers={"Authorization": wrong}), 401)


def test_a_read_only_key_reads_and_changes_nothing(keyed, stranger):
    index = keyed.create(2)
    index.add([[1, 0]])
    stranger.headers["Authorization"] = f"Bearer {READING_KEY}"
    before, allowed = index.describe(), set()
    for name, method, path in operations(keyed, index.name):
        response = stranger.request(method, path, json={} if method != "GET" else None)
        if response.status_code == 403:
            assert "read-only" in refusal(response, 403)
        else:
            assert response.status_code != 401
            reads = "/(search|batch|recall|fetch|count|list|facets|export)$"
            assert method == "GET" or re.search(reads, path)
            allowed.add(name)
    assert allowed == HEALTH_ROUTES | READING_ROUTES
    assert ok(stranger.post(f"{index.path}/search", json={"id": 0}))["hits"][0]["id"] == "0"
    ok(stranger.get("/openapi.json"))
    assert index.describe() == before


@pytest.mark.parametrize("route", ["vectors", "search", "samples?format=csv"])
def test_the_key_is_checked_before_the_body_is_read(keyed, route):
    with connect(keyed) as connection:
        connection.sendall(head("POST", f"/v1/indexes/any/{route}", content_length=10**6))
        assert "Bearer" in refusal(read_answer(connection), 401)


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({"READ_ONLY_API_KEY": "secret"}, "different NEARKIN_API_KEY"),
        ({"READ_ONLY_API_KEY": "secret", "API_KEY": "secret\n"}, "different NEARKIN_API_KEY"),
        ({"API_KEY": " "}, "blank"),
        ({"API_KEY": "secret\u00e9"}, "ASCII"),
        ({"CORS_ORIGINS": "*"}, "every web page"),
        ({"CORS_ORIGINS": "app.example"}, "not an origin"),
        ({"CORS_ORIGINS": "null"}, "not an origin"),
        ({"CORS_ORIGINS": "https://*.example"}, "not an origin"),
    ],
)
def test_unsafe_or_useless_settings_are_refused(monkeypatch, variables, cause):
    for name, value in variables.items():
        monkeypatch.setenv(f"NEARKIN_{name}", value)
    with pytest.raises(Misconfigured, match=cause) as raised:
        Settings.from_environment()
    assert "secret" not in str(raised.value)


def preflight(client, origin):
    asked = {"Origin": origin, "Access-Control-Request-Method": "POST"}
    asked["Access-Control-Request-Headers"] = "authorization, content-type"
    return client.options("/v1/indexes", headers=asked).headers.get("access-control-allow-origin")


def test_cors_is_for_the_named_origins_and_replaces_no_key(keyed, stranger):
    assert preflight(stranger, PAGE) == PAGE
    assert preflight(stranger, f"{PAGE}.other.example") is None
    refused = stranger.get("/v1/indexes", headers={"Origin": PAGE})
    assert (refused.status_code, refused.headers["access-control-allow-origin"]) == (401, PAGE)
    found = keyed.create(2).post("search", {"vector": [1, 0]}, headers={"Origin": PAGE})
    assert (ok(found), found.headers["access-control-allow-origin"]) == ({"hits": []}, PAGE)
    other = keyed.http.get("/v1/indexes", headers={"Origin": "https://other.example"})
    assert "access-control-allow-origin" not in other.headers


def test_with_no_key_a_named_origin_is_let_in_by_localhost_only():
    admit = Authorizer(Settings(cors_origins=PAGE)).admit
    admit({b"host": b"localhost:8000", b"origin": PAGE.encode()}, Access.ADMIN)
    with pytest.raises(Forbidden):
        admit({b"host": b"other.example", b"origin": PAGE.encode()}, Access.READ)


def test_with_no_key_other_sites_are_refused(server):
    body = {"name": new_name(), "dimension": 2}
    for headers in (
        {"Host": "other.example"},
        {"Host": f"127.0.0.1.other.example:{server.port}"},
        {"Host": "other.example", "Origin": "http://other.example"},
        {"Origin": "https://other.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
    ):
        response = server.http.post("/v1/indexes", json=body, headers=headers)
        assert "NEARKIN_API_KEY" in refusal(response, 403)
    for headers in ({"Host": "localhost:80"}, {"Host": "[::1]:8000"}, {"Origin": server.url}):
        refusal(server.http.get(f"/v1/indexes/{body['name']}", headers=headers), 404)
    assert preflight(server.http, PAGE) is None


def test_with_no_key_another_site_may_link_to_the_console_and_no_more(server):
    linked = {"Sec-Fetch-Site": "cross-site"}
    assert server.http.get("/", headers=linked).status_code == 200
    refusal(server.http.get("/v1/indexes", headers=linked), 403)
    refusal(server.http.get("/", headers={"Host": "other.example"}), 403)
    refusal(server.http.post("/v1/indexes/any/search", headers={"Origin": PAGE}), 403)


@pytest.mark.parametrize(
    "header",
    ["Forwarded", "X-Forwarded-For", "x-forwarded-host", "X-Real-IP", "Via", "CF-Connecting-IP"],
)
def test_with_no_key_a_request_that_came_through_a_proxy_is_refused(exact_index, header):
    http, search = exact_index.server.http, f"{exact_index.path}/search"
    for value in ("203.0.113.7", "127.0.0.1", ""):
        for response in (
            http.post(search, json={"id": 0}, headers={header: value}),
            http.delete(exact_index.path, headers={header: value}),
            http.get("/", headers={header: value}),
        ):
            message = refusal(response, 403)
            assert header.lower() in message
            assert "NEARKIN_API_KEY" in message
    ok(http.get("/readyz", headers={header: "203.0.113.7"}))
    ok(http.post(search, json={"id": 0}))


def test_with_a_key_a_proxy_is_welcome(keyed):
    ok(keyed.http.get("/v1/indexes", headers={"X-Forwarded-For": "203.0.113.7", "Via": "1.1 lb"}))
