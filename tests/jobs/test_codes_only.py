"""keep_vectors none."""

import numpy as np
import pytest

from tests.jobs.watching import answers, indexed_recall, jobs_of
from tests.support.server import b64

COUNT = 2000


def trained(server, rows):
    index = server.create(24, metric="l2", keep_vectors="none")
    index.add(rows[:COUNT], metadata=[{"n": row} for row in range(COUNT)])
    assert "approximate" not in fetch(index, [0])[0]
    index.train(subquantizers=12, bits=4)
    return index


def fetch(index, ids):
    return index.call("vectors/fetch", ids=list(ids))["items"]


@pytest.fixture(scope="module")
def index(sqlite_server, rows):
    return trained(sqlite_server, rows)


@pytest.mark.parametrize("asked", [{"auto_train": True}, {"target_recall": 0.9}])
def test_settings_that_need_vectors_are_refused(sqlite_server, index, asked):
    new = {"name": "refused", "dimension": 4, "keep_vectors": "none"}
    for response in (
        sqlite_server.http.post("/v1/indexes", json=new | asked),
        sqlite_server.http.patch(index.path, json=asked),
    ):
        assert response.status_code == 422
        assert next(iter(asked)) in response.json()["error"]["message"]


@pytest.mark.parametrize(
    ("route", "body"),
    [
        ("search", {"id": "0", "exact": True}),
        ("search", {"id": "0", "rerank": 50}),
        ("search", {"id": "0", "target_recall": 0.9}),
        ("recall", {}),
        ("train", {}),
    ],
)
def test_requests_that_need_vectors_are_refused(index, route, body):
    response = index.post(route, body)
    assert response.status_code == 422
    assert "keep_vectors is none" in response.json()["error"]["message"]
    assert len(jobs_of(index, kind="train")) == 1


def test_fetch_gives_the_decoded_vector_and_says_so(index, rows):
    items = fetch(index, range(COUNT))
    assert all(item["approximate"] for item in items)
    errors = ((np.array([item["vector"] for item in items]) - rows[:COUNT]) ** 2).sum(1)
    assert errors.mean() == pytest.approx(index.describe()["model"]["distortion"], rel=0.25)


def test_the_reported_recall_is_what_searches_get(index, rows, queries):
    reported = index.describe()["model"]["recall"]
    assert indexed_recall(index, rows[:COUNT], queries, "l2") == pytest.approx(reported, abs=0.05)


def test_a_recall_measured_on_samples_is_not_shown_for_the_rows(sqlite_server, rows):
    index = sqlite_server.create(24, metric="l2", keep_vectors="none")
    index.add_samples(rows[:300])
    index.train(subquantizers=6, bits=4)
    assert 0 < index.describe()["model"]["recall"] < 1
    index.add(rows[:COUNT])
    assert index.settle()["model"]["recall"] is None


def test_a_code_survives_updates_retraining_and_compaction(server, rows, queries):
    index = trained(server, rows)
    before = fetch(index, range(100))
    hits = answers(index, queries[:10], nprobe=COUNT, include_metadata=False)

    index.call("vectors/update", items=[{"id": n, "metadata": {"seen": True}} for n in range(50)])
    for item in before[:50]:
        item["metadata"]["seen"] = True
    assert fetch(index, range(100)) == before

    index.add_samples(rows[-1000:])
    index.train(subquantizers=24, bits=8)
    assert answers(index, queries[:10], nprobe=COUNT, include_metadata=False) == hits
    index.call("vectors", items=[{"id": "new", "vector": b64(rows[COUNT])}])
    assert server.finish(index.post("compact").json())["state"] == "succeeded"
    assert index.settle()["unindexed"] == 0
    assert fetch(index, range(100)) == before

    (new,) = fetch(index, ["new"])
    assert new["approximate"]
    old_error = np.linalg.norm(np.array([item["vector"] for item in before]) - rows[:100], axis=1)
    assert np.linalg.norm(new["vector"] - rows[COUNT]) < old_error.min() / 2
    assert [index.search(rows[row], k=1)[0]["id"] for row in (COUNT, 7)] == ["new", "7"]
