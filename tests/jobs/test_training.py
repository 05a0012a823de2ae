"""Train then add, add then train, and train again."""

import io
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np
import pytest

from tests.jobs.watching import answers, indexed_recall, jobs_of, read_job
from tests.support.server import ok, wait_until


def test_train_then_add(server, rows, queries):
    index = server.create(24, auto_train=False)
    index.add_samples(rows[-1500:], batch=600)
    job = index.train()
    assert (job["kind"], job["index"], job["progress"]) == ("train", index.name, 1)
    assert index.search(queries[0]) == []

    index.add(rows[:3000])
    assert index.search(rows[2999], k=1)[0]["id"] == "2999"
    described = index.settle()
    assert (described["count"], described["samples"], described["unindexed"]) == (3000, 1500, 0)
    assert described["model"]["trained_on"] == "samples"
    assert indexed_recall(index, rows[:3000], queries) >= 0.95


def test_add_then_train_then_train_again_while_serving(server, rows, queries):
    index = server.create(24, auto_train=False)
    index.add(rows[:2500])
    assert index.call("search", id="0", explain=True)["explain"]["plan"] == "exact"
    index.train(lists=10)
    described = index.describe()
    assert (described["unindexed"], described["model"]["trained_on"]) == (0, "rows")
    assert indexed_recall(index, rows[:2500], queries) >= 0.95

    job, current, turn = ok(index.post("train", {"lists": 20}), 202), rows[:2500].copy(), 0
    with ThreadPoolExecutor(1) as pool:
        ending = pool.submit(server.finish, job)
        while not ending.done():
            row, turn = turn % 50, turn + 1
            current[row] = rows[2500 + turn % 8000]
            index.add(current[row : row + 1], [row], [{"turn": turn}])
            (hit,) = index.search(current[row], k=1)
            assert (hit["id"], hit["metadata"]) == (str(row), {"turn": turn})
    assert ending.result()["state"] == "succeeded"
    described = index.settle()
    assert (described["count"], described["unindexed"]) == (2500, 0)
    assert described["model"]["lists"] == 20
    fetched = index.call("vectors/fetch", ids=list(range(50)))["items"]
    np.testing.assert_array_equal(np.float32([item["vector"] for item in fetched]), current[:50])
    assert indexed_recall(index, current, queries) >= 0.95


def test_progress_is_shown_and_a_cancel_leaves_the_index_as_it_was(server, embeddings):
    rows = np.hstack([embeddings.rows[:3000], embeddings.rows[3000:6000]])
    index = server.create(768, auto_train=False)
    index.add(rows[:300])
    index.train(quantizer="pq", subquantizers=8, bits=4)
    index.add_samples(rows)
    before, hits = index.settle(), answers(index, rows[-5:], rerank=0)

    job = ok(index.post("train", {"subquantizers": 384, "bits": 8}), 202)
    running = wait_until(lambda: (now := read_job(server, job))["progress"] > 0 and now)
    assert (running["state"], running["progress"] < 1) == ("running", True)
    assert ok(server.http.post(f"/v1/jobs/{job['id']}/cancel"))["state"] == "cancelled"
    assert index.settle() == before
    assert answers(index, rows[-5:], rerank=0) == hits

    done = index.train(quantizer="pq", subquantizers=4, bits=2)
    assert server.http.post(f"/v1/jobs/{done['id']}/cancel").status_code == 409
    assert read_job(server, job)["state"] == "cancelled"


def test_a_retry_with_the_same_key_is_the_same_job(server, rows):
    index = server.create(24, auto_train=False)
    index.add(rows[:300])

    def request(key, **options):
        return index.post("train", options, headers={"Idempotency-Key": key})

    with ThreadPoolExecutor(3) as pool:
        jobs = list(pool.map(lambda _: ok(request("a", bits=2), 202), range(3)))
    assert server.finish(jobs[0])["state"] == "succeeded"
    assert ok(request("a", bits=2), 202)["state"] == "succeeded"
    assert [job["id"] for job in jobs] == [job["id"] for job in jobs_of(index, kind="train")] * 3
    assert request("a", bits=3).status_code == 409
    assert server.finish(ok(request("b", bits=2), 202))["id"] != jobs[0]["id"]


def test_the_downloaded_model_has_the_reported_distortion(sqlite_server, rows, queries):
    index = sqlite_server.create(24, metric="l2", auto_train=False)
    assert sqlite_server.http.get(f"{index.path}/model").status_code == 404
    index.add_samples(rows[:2000])
    index.train(subquantizers=4, bits=4, lists=7)
    model = dict(np.load(io.BytesIO(sqlite_server.http.get(f"{index.path}/model").content)))
    assert (model["centroids"].shape, len(model["codebooks"])) == ((7, 24), 16)

    def less_nearest(points, centres):
        return points - centres[((points[:, None] - centres) ** 2).sum(2).argmin(1)]

    inside = (queries - model["mean"]) / model["scale"]
    left = less_nearest(inside, model["centroids"]) @ model["rotation"]
    for start, stop in pairwise(model["bounds"]):
        left[:, start:stop] = less_nearest(left[:, start:stop], model["codebooks"][:, start:stop])
    distortion = ((left * model["scale"]) ** 2).sum(1).mean()
    assert distortion == pytest.approx(index.describe()["model"]["distortion"], rel=0.1)
