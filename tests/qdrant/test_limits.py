"""The server's limits on the Qdrant port, set low enough to reach."""

import httpx
import pytest

from tests.support.server import Server, free_port, ok


@pytest.fixture(scope="module")
def post(tmp_path_factory):
    """Posts to a collection of two points, each of which takes over half of an answer."""
    folder, port = tmp_path_factory.mktemp("limited") / "data", free_port()
    limits = {"max_response_bytes": 1000, "max_k": 10, "max_batch_hits": 20}
    url = f"http://127.0.0.1:{port}/collections/two/points"
    with (
        Server(folder, qdrant_port=port, background_worker=False, **limits) as server,
        httpx.Client(base_url=url, timeout=300, trust_env=False) as client,
    ):
        metadata = [{"doc": n, "text": "x" * 600} for n in range(2)]
        server.create(2, "two").add([[1, 0], [0, 1]], metadata=metadata)
        yield lambda route, **body: client.post(route, json=body)
    assert "Traceback" not in server.log.read_text()


def error(response):
    return ok(response, 400)["status"]["error"]


def test_the_queries_of_a_batch_share_the_limit_on_an_answer(post):
    one = {"query": [1, 0], "limit": 1, "with_payload": True}
    assert len(ok(post("query/batch", searches=[one]))["result"]) == 1
    assert "limit of 1000 bytes" in error(post("query/batch", searches=[one] * 2))


def test_groups_and_their_lookups_share_the_limit_on_an_answer(post):
    asked = {"query": [1, 0], "limit": 1, "group_by": "doc", "with_lookup": "two"}
    assert "lookup" in ok(post("query/groups", **asked))["result"]["groups"][0]
    assert "limit of 1000 bytes" in error(post("query/groups", **asked, with_payload=True))


def test_too_many_hits_are_refused_in_the_words_of_the_request(post):
    paged = {"query": [1, 0], "limit": 4, "offset": 3}
    assert "3 queries × limit and offset of 7" in error(post("query/batch", searches=[paged] * 3))
    grouped = {"query": [1, 0], "limit": 4, "group_by": "doc", "group_size": 3}
    assert "limit of 4 × group_size of 3" in error(post("query/groups", **grouped))
