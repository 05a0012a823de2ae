"""Whatever arrives gets an answer, and every error has the one shape."""

import json
from codecs import BOM_UTF8

import pytest

from tests.api.helpers import new_name, refusal
from tests.support.server import ok

BODIES = {
    "samples": {"vectors": []},
    "train": {},
    "vectors": {"items": []},
    "vectors/fetch": {"ids": []},
    "vectors/update": {"items": []},
    "vectors/delete": {"ids": []},
    "vectors/count": {},
    "vectors/list": {},
    "search": {"id": "0"},
    "search/batch": {"ids": []},
    "recall": {},
}


@pytest.fixture
def index(server):
    index = server.create(2)
    index.add([[1, 0]])
    return index


def routes_with_bodies(index):
    yield "POST", "/v1/indexes", {"name": new_name(), "dimension": 2}
    yield "PATCH", index.path, {}
    yield "PUT", f"/v1/aliases/{new_name()}", {"index": index.name}
    for route, body in BODIES.items():
        yield "POST", f"{index.path}/{route}", body


def test_a_malformed_body_is_refused_on_every_route(server, index):
    for method, path, _ in routes_with_bodies(index):
        for body in (
            b"{",
            b"{} {}",
            b"[]",
            b"5",
            b"name=a&dimension=2",
            b"\x1f\x8b\x08\x00",
            b'{"\xff": 1}',
            b'{"\\ud800": 1}',
            b'{"\0": 1}',
            b'{"filter":' + b"[" * 30_000 + b"]" * 30_000 + b"}",
            b'{"k": 1' + b"0" * 5000 + b"}",
        ):
            assert refusal(server.http.request(method, path, content=body)), (path, body[:20])


def test_an_unknown_field_or_parameter_is_refused_on_every_route(server, index):
    for method, path, body in routes_with_bodies(index):
        for value in (1, None):
            assert "fliter" in refusal(
                server.http.request(method, path, json=body | {"fliter": value})
            )
        assert "dry_run" in refusal(server.http.request(method, f"{path}?dry_run=1", json=body))
    item = {"id": 1, "vector": [1, 0], "payload": {}}
    assert "`payload` - at `items[0]`" in refusal(index.post("vectors", {"items": [item]}))
    assert "nprobe" in refusal(index.post("search", {"id": 0, "n_probe": 1}))
    assert "indx" in refusal(server.http.get("/v1/jobs?indx=a"))
    assert "wiat" in refusal(server.http.get(f"/v1/jobs/{'0' * 32}?wiat=1"))


def test_broken_text_is_refused_by_its_place(index):
    template = b'{"items": [{"id": "ok", "vector": [1, 0]}, {"vector": [1, 0], %s}]}'
    for text in (b"caf\xe9", b"cut \\ud83d", b"\\ude00 cut", b"\xed\xa0\x80"):
        for fields, place in [
            (b'"id": "%s"', "items[1].id "),
            (b'"id": 1, "metadata": {"a": 1, "tags": ["NaN", "%s"]}', "items[1].metadata.tags[1] "),
            (b'"id": 1, "metadata": {"a": 1, "%s": 2}', "items[1].metadata "),
        ]:
            message = refusal(index.post("vectors", content=template % (fields % text)))
            assert message.startswith(place)
            assert "UTF-8" in message
        body = b'{"filter": {"a": "%s"}}' % text
        assert refusal(index.post("vectors/count", content=body)).startswith("filter")
    assert index.describe()["count"] == 1


def test_a_body_cut_off_inside_a_string_is_not_blamed_on_the_string(index):
    body = b'{"items": [{"metadata": {"quoted": "' + b'\\"NaN\\" ' * 100_000
    assert "truncated" in refusal(index.post("vectors", content=body))


def test_null_stands_for_an_optional_field_left_out(server, index):
    shown = ["filter", "include_metadata", "include_vector"]
    searching = [
        *shown,
        "k",
        "exact",
        "target_recall",
        "nprobe",
        "rerank",
        "max_distance",
        "explain",
    ]
    for route, body, unset in [
        ("search", {"vector": [1, 0]}, [*searching, "id"]),
        ("search", {"id": 0}, ["vector"]),
        ("search/batch", {"ids": [0]}, [*searching, "vectors"]),
        ("vectors/list", {}, [*shown, "limit", "cursor"]),
        ("vectors/fetch", {"ids": [0]}, shown[1:]),
    ]:
        assert index.call(route, **body, **dict.fromkeys(unset)) == index.call(route, **body)
    unset = ["metric", "target_recall", "keep_vectors", "auto_train", "exist_ok"]
    assert server.create(2, **dict.fromkeys(unset)).describe()["metric"] == "cosine"
    assert "items" in refusal(index.post("vectors", {"items": None}))


def test_empty_batches_do_nothing(index):
    assert index.call("vectors", items=[]) == {"upserted": 0}
    assert index.call("vectors/update", items=[]) == {"updated": 0}
    assert index.call("vectors/fetch", ids=[]) == {"items": []}
    assert index.call("search/batch", vectors=[]) == {"results": []}
    assert ok(index.post("vectors/count")) == {"count": 1}


def test_recall_does_not_swap_an_empty_list_of_queries_for_its_own(exact_index):
    assert "queries" in refusal(exact_index.post("recall", {"queries": []}))


@pytest.mark.parametrize("content_type", ["application/x-www-form-urlencoded", "text/plain", ""])
def test_json_is_read_however_a_shell_sends_it(server, index, content_type):
    def send(method, path, body):
        content = BOM_UTF8 + json.dumps(body, indent=1).replace("\n", "\r\n").encode()
        headers = {"Content-Type": content_type}
        return ok(server.http.request(method, path, content=content, headers=headers))

    assert send("PATCH", index.path, {"target_recall": 0.9})["target_recall"] == 0.9
    assert send("POST", f"{index.path}/samples", {"vectors": [[1, 0]]}) == {"samples": 1}


def test_odd_paths_and_methods(server, index):
    for name in ("absent", "%00", "%ff", "%C3%A9", "a%20b", "a%0A", "%25", "a%2Fb", "x" * 5000):
        for method, path in [
            ("GET", f"/v1/indexes/{name}"),
            ("DELETE", f"/v1/indexes/{name}"),
            ("POST", f"/v1/indexes/{name}/search"),
            ("POST", f"/v1/indexes/{name}/samples"),
            ("DELETE", f"/v1/aliases/{name}"),
            ("GET", f"/v1/jobs/{name}"),
            ("GET", f"/{name}"),
        ]:
            assert refusal(server.http.request(method, path), 404)
        status = 422 if name == "%ff" else 404  # a parameter must be UTF-8
        assert refusal(server.http.get(f"/v1/jobs?index={name}"), status)
    wrong_method = server.http.get(f"{index.path}/search")
    assert "GET" in refusal(wrong_method, 405)
    assert wrong_method.headers["allow"] == "POST"
    assert server.http.put(index.path).headers["allow"] == "DELETE, GET, HEAD, PATCH"


def test_a_path_never_turns_into_another_route(server, index):
    index.add_samples([[1, 0]])
    assert "slash" in refusal(server.http.delete(f"{index.path}/"), 404)
    for ending in ("%2Fsamples", "%2fsamples", "/samples%0A"):
        refusal(server.http.delete(index.path + ending), 404)
    assert index.describe()["samples"] == 1
    escaped = f"{index.path.replace('-', '%2D')}/search"
    assert ok(server.http.post(escaped, json={"id": 0})) == index.call("search", id=0)
