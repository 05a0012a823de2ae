"""The default limits, on a server that would fail if a refusal took much memory or time."""

import json

import pytest

from tests.api.excesses import ROW, cap, excesses
from tests.api.helpers import refusal
from tests.support.server import Server, ok


@pytest.fixture(scope="module")
def capped(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("capped") / "data", background_worker=False) as server:
        cap(server, more_bytes=200 * 2**20, more_seconds=20)
        yield server
    assert "Traceback" not in server.log.read_text()


def test_each_excess_is_refused_by_its_limit(capped):
    index = capped.create(2)
    for what, route, body, words in excesses(32 * 2**20):
        assert words in refusal(index.post(route, content=body)), what
    assert index.describe()["count"] == 0


def test_ids_cannot_stand_for_more_vectors_than_a_body_could_hold(capped):
    index = capped.create(8192)
    index.add([[1] * 8192])
    assert "smaller batches" in refusal(index.post("search/batch", {"ids": [0] * 200_000, "k": 1}))


def test_metadata_under_the_limit_is_not_all_held_as_objects(capped):
    index, nested = capped.create(2), b',"metadata":{"a":[[' + b"{}," * 300_000 + b"1]]}}"
    for route, row in [("vectors", ROW), ("vectors/update", b'{"id":1')]:
        ok(index.post(route, content=b'{"items":[' + b",".join([row + nested] * 12) + b"]}"))


def test_many_patches_to_one_row_take_linear_time(capped):
    index, fields = capped.create(2), {f"{n:x}": 1 for n in range(100_000)}
    index.add([[1, 0]])
    patches = [{"id": 0, "metadata": {name: 1}} for name in fields]
    ok(index.post("vectors/update", content=json.dumps({"items": patches})))
    assert index.call("vectors/fetch", ids=[0])["items"][0]["metadata"] == fields


def test_many_fields_under_a_long_name_are_indexed_in_linear_time(capped):
    index, name = capped.create(2), "x" * 500_000
    index.add([[1, 0]], metadata=[{name: {f"{n:x}": 1 for n in range(50_000)}}])
    assert index.call("vectors/count", filter={f"{name}.ff": 1}) == {"count": 1}
