"""Text that looks like SQL, a path, markup or a header stays text, on both databases."""

import re
from urllib.parse import quote

from tests.api.helpers import SMALL_MODEL, ids_of, log_lines, refusal
from tests.support.server import ok

TEXTS = [
    "'; DROP TABLE names; --",
    '" OR ""="',
    "%s %(a)s :a ? %",
    "../../outside",
    "/absolute",
    "C:\\folder\\",
    "a\0b",
    "a\r\nSet-Cookie: a=b",
    "\x1b[2J",
    "<script>alert(1)</script>",
    "{0.__class__} ${HOME} $(true)",
    "=1+1",
    "\u202e\u2028\ufeff",
    "名前 اسم 😀",
]


def test_as_ids_and_metadata_in_the_log_and_in_segments(server, rows):
    index = server.create(16)
    index.add(rows)
    documents = [{"text": text, text: [text]} for text in TEXTS]
    index.add(rows[: len(TEXTS)], TEXTS, documents)
    for _ in range(2):
        fetched = index.call("vectors/fetch", ids=TEXTS)["items"]
        assert (ids_of(fetched), [item["metadata"] for item in fetched]) == (TEXTS, documents)
        for text, document in zip(TEXTS, documents, strict=True):
            [hit] = index.search(rows[0], filter={"text": text})
            assert (hit["id"], hit["metadata"]) == (text, document)
        if not index.describe()["model"]:
            index.train(**SMALL_MODEL)
            assert index.settle()["unindexed"] == 0
    assert index.call("vectors/delete", ids=TEXTS) == {"deleted": len(TEXTS)}
    assert index.describe()["count"] == len(rows)
    for file in (server.data_dir / "files").glob("*.rows"):
        assert re.fullmatch("[0-9a-f]{32}-[0-9a-f]{32}", file.stem)


def test_as_names_they_are_refused_or_not_found(server):
    index, http = server.create(2), server.http
    for text in TEXTS:
        escaped = quote(text, safe="")
        assert "a name is" in refusal(http.post("/v1/indexes", json={"name": text, "dimension": 2}))
        refusal(
            http.put(f"/v1/aliases/{escaped}", json={"index": index.name}),
            422 if text.isprintable() and "/" not in text else 404,
        )
        for response in [
            http.put("/v1/aliases/plain", json={"index": text}),
            http.get(f"/v1/indexes/{escaped}/model"),
            http.post(f"/v1/indexes/{escaped}/search", json={"id": 0}),
            http.post(f"/v1/indexes/{escaped}/train"),
            http.post(f"/v1/jobs/{escaped}/cancel"),
            http.get("/v1/jobs", params={"index": text}),
            index.post("search", {"id": text}),
        ]:
            refusal(response, 404)
            assert response.headers["x-content-type-options"] == "nosniff"
            assert "set-cookie" not in response.headers
    assert all(line["message"].isprintable() for line in log_lines(server, status=404))


def test_as_an_idempotency_key(server):
    index = server.create(2)
    keys = [text.encode() for text in TEXTS if text.isprintable()]
    for key in keys * 2:
        ok(index.post("samples", {"vectors": [[1, 0]]}, headers={"Idempotency-Key": key}))
    assert index.describe()["samples"] == len(keys)
