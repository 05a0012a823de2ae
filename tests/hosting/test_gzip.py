"""A gzipped body counts as what it decompresses to."""

import gzip
import json

import numpy as np
import pytest

from tests.api.helpers import new_name, npy, refusal
from tests.hosting.conftest import MOST_BODY_BYTES
from tests.support.server import ok

GZIP = {"Content-Encoding": "gzip"}
VECTORS = np.random.default_rng(0).standard_normal((3000, 16), np.float32)
ROWS = json.dumps({"items": [{"id": n, "vector": v} for n, v in enumerate(VECTORS.tolist())]})
PACKED = gzip.compress(ROWS.encode(), 1)


def test_options_rows_searches_and_files_may_be_gzipped(server):
    options = gzip.compress(json.dumps({"name": new_name(), "dimension": 16}).encode())
    ok(server.http.post("/v1/indexes", content=options, headers=GZIP), 201)

    index, query = server.create(16), json.dumps({"vector": VECTORS[7].tolist(), "k": 1}).encode()
    assert ok(index.post("vectors", content=PACKED, headers=GZIP)) == {"upserted": 3000}
    for _ in range(3):  # a head that recurs may be given a shortcut
        found = ok(index.post("search", content=gzip.compress(query), headers=GZIP))
        assert found["hits"][0]["id"] == "7"

    index, file = server.create(16), gzip.compress(npy(VECTORS))
    job = ok(index.post("imports?format=npy", content=file, headers=GZIP), 202)
    assert server.finish(job)["state"] == "succeeded"
    assert index.search(VECTORS[2999], k=1)[0]["id"] == "2999"
    ok(server.http.get(index.path, headers=GZIP))  # from a client that always sends the header


@pytest.mark.parametrize("encoding", ["GZip", "x-gzip"])
def test_a_body_may_have_several_members_and_come_in_any_pieces(server, encoding):
    body = gzip.compress(ROWS[:100].encode()) + gzip.compress(ROWS[100:].encode(), 1)
    pieces = iter([body[:1], body[1:150], body[150:-3], body[-3:]])
    answer = server.create(16).post(
        "vectors", content=pieces, headers={"Content-Encoding": encoding}
    )
    assert ok(answer) == {"upserted": 3000}


@pytest.mark.parametrize("route", ["vectors", "imports?format=json"])
@pytest.mark.parametrize(
    "body",
    [PACKED[:-1], PACKED[:-8] + bytes(8), PACKED + b"more", ROWS.encode()],
    ids=["cut short", "wrong checksum", "with a tail", "not gzip"],
)
def test_a_damaged_body_stores_nothing(server, route, body):
    index = server.create(16)
    assert "gzip" in refusal(index.post(route, content=body, headers=GZIP), 400)
    assert (index.describe()["count"], index.describe()["pending_jobs"]) == (0, 0)


def test_the_limits_hold_for_the_decompressed_size(server):
    index = server.create(16)
    fitting = b'{"items": [{"id": 1, "vector": %a}]}' % VECTORS[0].tolist()
    fitting = fitting.ljust(MOST_BODY_BYTES)
    ok(index.post("vectors", content=gzip.compress(fitting), headers=GZIP))
    refused = index.post("vectors", content=gzip.compress(fitting + b" "), headers=GZIP)
    assert str(MOST_BODY_BYTES) in refusal(refused, 413)

    endless = gzip.compress(bytes(2**22)) * 1024
    assert "65536" in refusal(index.post("train", content=endless[:60_000], headers=GZIP), 413)
    refused = index.post("imports?format=fvecs", content=endless, headers=GZIP)
    assert "100 times" in refusal(refused, 413)


def test_a_missing_or_unknown_encoding_is_named(server):
    index = server.create(16)
    assert "Content-Encoding: gzip" in refusal(index.post("vectors", content=PACKED))
    assert "'br'" in refusal(index.post("vectors", {}, headers={"Content-Encoding": "br"}), 415)
    ok(index.post("vectors/count", {}, headers={"Content-Encoding": "identity"}))
