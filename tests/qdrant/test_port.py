"""What the Qdrant port shares with the native one, and where it differs."""

import re
import uuid

import httpx
import numpy as np
import pytest
from typer.testing import CliRunner

from nearkin import Client
from nearkin.api.admission.access import Access
from nearkin.api.qdrant.table import QDRANT_TABLE
from nearkin.cli.main import app
from nearkin.client import JobFailed
from nearkin.errors import Invalid
from nearkin.settings import Settings
from tests.qdrant.conftest import KEY
from tests.support.server import Index, Server, free_port, ok, wait_until

PLANE = {"vectors": {"size": 2, "distance": "Dot"}}


def result(response):
    return ok(response)["result"]


def get(url, headers=None):
    """With no key but what `headers` has."""
    return httpx.get(url, headers=headers, timeout=300, trust_env=False)


def test_each_port_has_only_its_own_routes(both_ports):
    assert ok(get(both_ports.qdrant_url))["version"].startswith("1.")
    assert both_ports.qdrant.get("/v1/indexes").json()["status"]["error"].startswith("Not found")
    assert both_ports.http.get("/collections/a/exists").json()["error"]["code"] == "not_found"


@pytest.mark.parametrize("workers", [1, 2])
def test_a_port_refuses_no_connection_once_the_log_names_it(tmp_path, workers):
    server = Server(tmp_path / "data", qdrant_port=(second := free_port()), workers=workers)
    with server.spawn() as process:
        try:
            wait_until(lambda: f":{second} " in server.log.read_text(), 600, "both ports")
            assert get(f"{server.url}/healthz").status_code == 200
        finally:
            process.terminate()


def test_a_point_is_a_row(both_ports, name):
    ok(both_ports.qdrant.put(f"/collections/{name}", json=PLANE))
    point = {"id": 7, "vector": [1, 2], "payload": {"a": None}}
    ok(both_ports.qdrant.put(f"/collections/{name}/points?wait=true", json={"points": [point]}))
    rows = Index(both_ports, name).call("vectors/fetch", ids=["7"])["items"]
    assert rows == [{"id": "7", "vector": [1, 2], "metadata": {"a": None}}]


def test_a_key_is_needed(both_ports):
    url = f"{both_ports.qdrant_url}/collections/a/exists"
    assert get(url, {"api-key": "wrong"}).status_code == 401
    assert ok(get(url, both_ports.headers))["status"] == "ok"


def test_a_link_from_kubernetes_leaves_the_port_closed(monkeypatch):
    monkeypatch.setenv("NEARKIN_QDRANT_PORT", "tcp://10.0.0.7:6333")
    assert Settings.from_environment().qdrant_port is None


def test_a_row_with_any_id_is_a_point(both_ports):
    index, ids = both_ports.create(2), ["b", "10", "007", uuid.uuid4().hex.upper(), "9"]
    index.add([[3, 4]] * 5, ids)
    path, seen, offset = f"/collections/{index.name}/points", [], None
    for _ in ids:
        page = result(both_ports.qdrant.post(f"{path}/scroll", json={"limit": 1, "offset": offset}))
        seen, offset = [*seen, page["points"][0]["id"]], page["next_page_offset"]
    assert (seen, offset) == ([9, 10, *sorted(set(ids) - {"9", "10"})], None)
    for one in seen:
        assert result(both_ports.qdrant.get(f"{path}/{one}"))["vector"] == pytest.approx([0.6, 0.8])


def test_a_bound_key_keeps_to_its_index_and_namespace(both_ports, name):
    path, point = f"/collections/{name}", {"id": 1, "vector": [1, 2], "payload": {"of": "admin"}}
    ok(both_ports.qdrant.put(path, json=PLANE | {"metadata": {"owner": "admin"}}))
    ok(both_ports.qdrant.put(f"{path}/points", json={"points": [point, point | {"id": 2}]}))
    asked = {"access": "write", "indexes": [name], "namespace": "ann"}
    key = ok(both_ports.http.post("/v1/keys", json=asked), 201)["key"]

    def call(method, route, body=None):
        return both_ports.qdrant.request(method, route, json=body, headers={"api-key": key})

    ok(call("PUT", f"{path}/points", {"points": [point | {"payload": {}}]}))
    ok(call("POST", f"{path}/points/payload", {"filter": {}, "payload": {"of": "ann"}}))
    own = [{"id": 1, "payload": {"of": "ann"}}]
    assert result(call("POST", f"{path}/points/scroll", {}))["points"] == own
    described = result(call("GET", path))
    assert (described["points_count"], described["config"].get("metadata")) == (1, None)
    ok(call("POST", f"{path}/points/delete", {"filter": {}}))
    assert result(both_ports.qdrant.get(f"{path}/points/1"))["payload"] == point["payload"]
    other = both_ports.create(2).name
    for route in QDRANT_TABLE.routes:
        if route.access >= Access.READ:
            elsewhere = re.sub(r"\{\w+\}", other, route.path)
            assert call(route.method, elsewhere).status_code == 403, route.name


def test_points_that_lack_the_unnamed_vector_outlast_training(both_ports, name):
    vectors = np.random.default_rng(0).normal(size=(1200, 8)).astype(np.float32)
    settings = {"vectors": {"size": 8, "distance": "Euclid"}}
    ok(both_ports.qdrant.put(path := f"/collections/{name}", json=settings))
    points = [{"id": n, "vector": v.tolist() if n % 3 else {}} for n, v in enumerate(vectors)]
    ok(both_ports.qdrant.put(f"{path}/points", json={"points": points}))
    index = Index(both_ports, name)
    for is_trained in (False, True):
        if is_trained:
            assert index.train(quantizer="pq")["result"]["rows"] == 800
        described = index.describe()
        assert (described["count"], described["unindexed"]) == (1200, 0 if is_trained else 800)
        assert {int(hit["id"]) % 3 for hit in index.search(np.zeros(8), k=50)} == {1, 2}
        assert index.search(vectors[7], k=1)[0]["id"] == "7"
        fetched = index.call("vectors/fetch", ids=[3, 4])["items"]
        assert [row.get("vector") for row in fetched] == [None, vectors[4].tolist()]
        assert result(both_ports.qdrant.get(f"{path}/points/3"))["vector"] == {}


@pytest.mark.parametrize("datatype", ["float32", "float16"])
def test_a_zero_vector_scores_zero_under_cosine(both_ports, name, datatype):
    vectors = np.random.default_rng(0).normal(size=(1200, 8)) + 3
    vectors[:40] = 0
    settings = {"vectors": {"size": 8, "distance": "Cosine", "datatype": datatype}}
    ok(both_ports.qdrant.put(path := f"/collections/{name}", json=settings))
    batch = {"ids": list(range(1200)), "vectors": vectors.tolist()}
    ok(both_ports.qdrant.put(f"{path}/points", json={"batch": batch}))
    index = Index(both_ports, name)

    def scores(query, **options):
        found = both_ports.qdrant.post(f"{path}/points/query", json={"query": query} | options)
        return [point["score"] for point in result(found)["points"]]

    for is_trained in (False, True):
        if is_trained:
            index.train(quantizer="pq")
        assert result(both_ports.qdrant.get(f"{path}/points/3"))["vector"] == [0] * 8
        assert min(scores([1] * 8)) > 0.9
        assert scores([-1] * 8) == scores(3) == [0] * 10
        assert scores({"nearest": [-1] * 8, "mmr": {}}) == [0] * 10
        screened = index.call("search/batch", vectors=[[-1] * 8] * 16, k=1, exact=True)
        assert {one["hits"][0]["distance"] for one in screened["results"]} == {1}


@pytest.mark.parametrize("kind", ["parquet", "jsonl"])
@pytest.mark.parametrize("zeroed", ["", "title"])
def test_an_export_with_a_zero_vector_imports_again(both_ports, name, tmp_path, kind, zeroed):
    cosine, file = {"size": 2, "distance": "Cosine"}, tmp_path / f"rows.{kind}"
    settings = {"vectors": {"": cosine, "title": cosine}}
    ok(both_ports.qdrant.put(path := f"/collections/{name}", json=settings))
    points = [{"id": n, "vector": {"": [1, n], "title": [n, 1]}} for n in range(100, 300)]
    points[-1]["vector"][zeroed] = [0, 0]  # past the rows from which an import learns the columns
    ok(both_ports.qdrant.put(f"{path}/points", json={"points": points}))

    environment = {"NEARKIN_URL": both_ports.url, "NEARKIN_API_KEY": KEY}
    for command in (["export", name], ["import", f"{name}-copy"]):
        done = CliRunner().invoke(app, [*command, str(file)], env=environment)
        assert done.exit_code == 0, done.output
    everything = {"limit": 200, "with_vector": True}
    copied = both_ports.qdrant.post(f"{path}-copy/points/scroll", json=everything)
    assert result(copied) == result(
        both_ports.qdrant.post(f"{path}/points/scroll", json=everything)
    )
    if kind == "jsonl":
        assert file.read_text().count("nearkin.metric") == 1
    if not zeroed:
        with Client(both_ports.url, KEY) as client, pytest.raises(Invalid, match="zero vector"):
            client.index(name).import_samples(file)


@pytest.mark.parametrize(("kind", "datatype"), [("parquet", "float16"), ("jsonl", "float32")])
@pytest.mark.parametrize("held", [range(0), range(500, 1200)], ids=["none", "some"])
def test_an_export_of_points_that_lack_the_unnamed_vector_imports_again(
    both_ports, name, tmp_path, kind, datatype, held
):
    vectors, file = np.random.default_rng(0).normal(size=(1200, 8)), str(tmp_path / f"rows.{kind}")
    dense = {"size": 8, "distance": "Cosine", "datatype": datatype}
    settings = {"vectors": {"": dense, "title": {"size": 2, "distance": "Dot"}}}
    ok(both_ports.qdrant.put(path := f"/collections/{name}", json=settings))
    points = [
        {"id": 1000 + n, "vector": {"title": [n, 1]} if n % 2 else {}, "payload": {"n": n}}
        for n in range(1200)
    ]
    for n in held:
        points[n]["vector"][""] = vectors[n].tolist()
    ok(both_ports.qdrant.put(f"{path}/points", json={"points": points}))

    def run(*command):
        environment = {"NEARKIN_URL": both_ports.url, "NEARKIN_API_KEY": KEY}
        done = CliRunner().invoke(app, command, env=environment)
        assert done.exit_code == 0, done.output

    def scrolled(path):
        everything = {"limit": 1200, "with_vector": True}
        return result(both_ports.qdrant.post(f"{path}/points/scroll", json=everything))

    run("export", name, file)
    copy = Index(both_ports, f"{name}-copy")
    for is_trained in (False, True) if held else (False,):
        if is_trained:
            assert copy.train(quantizer="pq")["result"]["rows"] == len(held)
        run("import", copy.name, file, "--keep-vectors", datatype)
        assert scrolled(f"{path}-copy") == scrolled(path)
        found = copy.search(vectors[700], k=1000, exact=True)
        assert sorted(int(hit["id"]) - 1000 for hit in found) == list(held)

    assert "'1000' and the unnamed vector" in copy.post("search", {"id": 1000}).text
    if not held:
        assert "no rows with the unnamed vector" in copy.post("recall", {}).text

    with Client(both_ports.url, KEY) as client:
        with pytest.raises(Invalid, match="has no vector, which a sample needs"):
            client.index(name).import_samples(file)
        named = {"body": {"dimension": 8}, "title": {"dimension": 2, "metric": "dot"}}
        index = client.create_index(f"{name}-named", vectors=named)
        index.import_file(file, using="body")
        assert sum("body" in row.vectors for row in index.export()) == len(held)
        index = client.create_index(f"{name}-codes", 8, keep_vectors="none")
        with pytest.raises(JobFailed, match="has no vector, which an index that keeps only codes"):
            index.import_file(file)

    run("export", name, file, "--force", "--filter", '{"n": {"$lt": 500}}')
    run("import", copy.name, file)  # a segment with no vector at all
    assert scrolled(f"{path}-copy") == scrolled(path)


def test_a_query_that_only_filters_may_pass_the_limit_of_a_search(both_ports):
    index, count = both_ports.create(2, metric="l2", auto_train=False), Settings().max_k + 2
    index.add([[n, 0] for n in range(count)], list(map(str, range(count))))
    everything = {"filter": {"must_not": {"has_id": [count - 1]}}, "limit": 999_999_999}

    def ids(**asked):
        found = both_ports.qdrant.post(f"/collections/{index.name}/points/query", json=asked)
        return [point["id"] for point in result(found)["points"]]

    assert ids(**everything) == list(range(count - 1))
    assert ids(query=[count, 0], prefetch=everything, limit=1) == [count - 2]
    assert ids(query=[count, 0], prefetch=everything | {"limit": 5}, limit=1) == [4]


def test_the_other_spellings_that_qdrant_takes(both_ports, name):
    ok(both_ports.qdrant.put(path := f"/collections/{name}/", json=PLANE))
    ok(both_ports.qdrant.put(f"{path}points/", json={"points": [{"id": 1, "vectors": [1, 2]}]}))
    assert result(both_ports.qdrant.get(f"{path}points/1/"))["vector"] == [1, 2]
    ok(
        both_ports.qdrant.post(
            f"{path}points/vectors/delete", json={"points": [1], "vectors": [""]}
        )
    )
    assert result(both_ports.qdrant.get(f"{path}points/1"))["vector"] == {}


def test_an_object_replaces_a_setting_that_was_not_one(both_ports, name):
    path = f"/collections/{name}"
    ok(both_ports.qdrant.put(path, json=PLANE | {"hnsw_config": {"other": 1}}))
    ok(both_ports.qdrant.patch(path, json={"hnsw_config": {"other": {"a": 2}}}))
    assert result(both_ports.qdrant.get(path))["config"]["hnsw_config"]["other"] == {"a": 2}


@pytest.mark.parametrize(
    "held",
    [
        "yes",
        {"config": 1},
        {"config": {"params": 1}},
        {"config": {"params": {"vectors": {"": 1}}}},
        {"payload_schema": {"a": 1}},
    ],
)
def test_other_metadata_in_the_place_of_the_settings_is_named(both_ports, held):
    path = f"/collections/{both_ports.create(2, metadata={'qdrant': held}).name}"
    assert "field 'qdrant'" in ok(both_ports.qdrant.get(path), 400)["status"]["error"]


@pytest.mark.parametrize("params", [{"tokenizer": "multilingual"}, {"stopwords": "english"}])
def test_a_text_index_that_nearkin_lacks_refuses_only_text_matches(both_ports, name, params):
    ok(both_ports.qdrant.put(path := f"/collections/{name}", json=PLANE))
    asked = {"field_name": "a", "field_schema": {"type": "text"} | params}
    ok(both_ports.qdrant.put(f"{path}/index", json=asked))

    def count(**match):
        condition = {"must": {"key": "a", "match": match}}
        return both_ports.qdrant.post(f"{path}/points/count", json={"filter": condition})

    assert result(count(value="x")) == {"count": 0}
    assert "multilingual tokenizer" in ok(count(text="x"), 400)["status"]["error"]


def test_a_batch_with_a_fault_stores_nothing(both_ports, name):
    ok(both_ports.qdrant.put(path := f"/collections/{name}", json=PLANE))
    large = {"points": [1], "payload": {"a": "x" * 600_000}}
    operations = [{"upsert": {"points": [{"id": 1, "vector": [1, 2]}]}}, {"set_payload": large}]
    operations.append({"set_payload": large | {"key": "b"}})
    refused = both_ports.qdrant.post(f"{path}/points/batch", json={"operations": operations})
    assert "over the limit" in ok(refused, 400)["status"]["error"]
    assert result(both_ports.qdrant.post(f"{path}/points/count")) == {"count": 0}


def with_point(**fields):
    return "PUT", "/points", {"points": [{"id": 1, "vector": [1, 2]} | fields]}


@pytest.mark.parametrize(
    ("method", "route", "body", "words"),
    [
        ("PUT", "-new", {"vectors": {"size": 2, "distance": "Manhattan"}}, "Manhattan"),
        ("PUT", "-new", {"vectors": PLANE["vectors"] | {"multivector_config": {}}}, "multivectors"),
        ("PUT", "-new", {"vectors": PLANE["vectors"] | {"datatype": "uint8"}}, "uint8"),
        ("PUT", "-new", {"vectors": PLANE["vectors"] | {"datatype": "int4"}}, "datatype"),
        ("PUT", "-new", PLANE | {"sharding_method": "custom"}, "shard keys"),
        ("PUT", "-new", {"vectors": {"size": 0, "distance": "Dot"}}, "size"),
        ("PUT", "-a:b", PLANE, "cannot contain ':'"),
        ("PUT", "-new", {"vectors": {"é" * 30: PLANE["vectors"]}}, "shorten"),
        ("PATCH", "", {"strict_mode_config": {"require_tenant_filter": True}}, "tenant"),
        ("POST", "/snapshots", None, "snapshots"),
        ("POST", "/points/count", {"shard_key": "eu"}, "shard_key"),
        ("POST", "/points/delete", {}, "either points or a filter"),
        ("POST", "/points/scroll", {"order_by": "a", "offset": 1}, "order_by"),
        ("POST", "/points/payload/delete", {"points": [1], "keys": ["a b"]}, "JSON path"),
        ("PUT", "/points", {"batch": {"ids": [1, 2], "vectors": [[1, 2]]}}, "for 2 ids"),
        (*with_point(id="doc-1"), "not a valid point ID"),
        (*with_point(id=-1), "not a valid point ID"),
        (*with_point(vector=[1]), "dimension 2"),
        (*with_point(vector=[[1, 2]]), "multivectors"),
        (*with_point(vector={"text": "a", "model": "b"}), "inference"),
        (*with_point(vector={"other": [1, 2]}), "Not existing vector name"),
    ],
)
def test_a_refusal_names_its_cause(both_ports, name, method, route, body, words):
    ok(both_ports.qdrant.put(path := f"/collections/{name}", json=PLANE))
    refused = both_ports.qdrant.request(method, path + route, json=body)
    assert words in ok(refused, 400)["status"]["error"]
