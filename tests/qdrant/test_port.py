"""What the Qdrant port shares with the native one, and where it differs."""

import httpx

from nearkin.settings import Settings
from tests.support.server import Index, ok

PLANE = {"vectors": {"size": 2, "distance": "Dot"}}


def test_each_port_has_only_its_own_routes(both_ports):
    assert ok(httpx.get(both_ports.qdrant_url, trust_env=False))["version"].startswith("1.")
    assert both_ports.qdrant.get("/v1/indexes").json()["status"]["error"].startswith("Not found")
    assert both_ports.http.get("/collections/a/exists").json()["error"]["code"] == "not_found"


def test_a_point_is_a_row(both_ports, name):
    ok(both_ports.qdrant.put(f"/collections/{name}", json=PLANE))
    point = {"id": 7, "vector": [1, 2], "payload": {"a": None}}
    ok(both_ports.qdrant.put(f"/collections/{name}/points?wait=true", json={"points": [point]}))
    rows = Index(both_ports, name).call("vectors/fetch", ids=["7"])["items"]
    assert rows == [{"id": "7", "vector": [1, 2], "metadata": {"a": None}}]


def test_a_key_is_needed(both_ports):
    url = f"{both_ports.qdrant_url}/collections/a/exists"
    assert httpx.get(url, headers={"api-key": "wrong"}, trust_env=False).status_code == 401
    assert ok(httpx.get(url, headers=both_ports.headers, trust_env=False))["status"] == "ok"


def test_a_link_from_kubernetes_leaves_the_port_closed(monkeypatch):
    monkeypatch.setenv("NEARKIN_QDRANT_PORT", "tcp://10.0.0.7:6333")
    assert Settings.from_environment().qdrant_port is None
