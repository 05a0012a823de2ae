"""Limits on a request's and an answer's size, set low enough to reach."""

import pytest

from tests.api.helpers import refusal
from tests.support.server import Server


@pytest.fixture(scope="module")
def limited(tmp_path_factory):
    limits = {"max_body_bytes": 4000, "max_batch_rows": 5, "max_samples": 6}
    limits |= {"max_response_bytes": 1000, "background_worker": False}
    with Server(tmp_path_factory.mktemp("limited") / "data", **limits) as server:
        yield server
    assert "Traceback" not in server.log.read_text()


@pytest.mark.parametrize("is_chunked", [False, True])
def test_a_body_over_the_limit_gets_413(limited, is_chunked):
    index = limited.create(2)
    pieces = [b'{"items": [{"id": 1, "vector": [1, 0]}]}', *[b" " * 1000] * 200]
    for path in ("/v1/indexes", f"{index.path}/vectors", f"{index.path}/search"):
        content = iter(pieces) if is_chunked else b"".join(pieces)
        assert "4000 bytes" in refusal(limited.http.post(path, content=content), 413)
    assert index.describe()["count"] == 0
    assert index.post("vectors", content=iter(pieces[:3])).json() == {"upserted": 1}


@pytest.mark.parametrize("query", ["", "?using=named", "?&"])
def test_samples_in_json_have_the_limit_of_a_body_and_not_of_a_file(limited, query):
    index = limited.create(2, vectors={"named": {"dimension": 2}})
    body = b'{"vectors": [[1, 0]]}'
    assert "4000 bytes" in refusal(index.post(f"samples{query}", content=body.ljust(4001)), 413)
    assert index.post(f"samples{query}", content=body.ljust(4000)).json() == {"samples": 1}


def test_too_many_rows(limited):
    index, six = limited.create(2), [[1, 0]] * 6
    for route, body in [
        ("vectors", {"items": [{"id": n, "vector": v} for n, v in enumerate(six)]}),
        ("vectors/fetch", {"ids": list(range(6))}),
        ("vectors/list", {"limit": 10**30}),
        ("samples", {"vectors": six}),
        ("search/batch", {"vectors": six}),
    ]:
        assert "limit of 5" in refusal(index.post(route, body))
    index.add_samples(six, batch=3)
    assert "limit of 6" in refusal(index.post("samples", {"vectors": six[:1]}))
    assert (index.describe()["count"], index.describe()["samples"]) == (0, 6)


def test_too_large_an_answer(limited):
    index = limited.create(2)
    index.add([[1, 0]] * 2, metadata=[{"text": "x" * 600}] * 2)
    assert "limit of 1000 bytes" in refusal(index.post("search", {"id": 0}))
    assert len(index.search([1, 0], include_metadata=False)) == 2
