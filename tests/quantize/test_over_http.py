"""Every method through a real server: trained, stored, filtered, restarted and compared."""

import io

import numpy as np
import pytest

from nearkin import quantize
from nearkin.quantize.methods import METHODS
from nearkin.quantize.training.holdout import is_held_out
from tests.jobs.watching import answers, indexed_recall, jobs_of
from tests.support.embeddings import exact_distances, exact_neighbours
from tests.support.server import Server, ok

REQUESTS = [{"quantizer": name} for name in METHODS] + [{"partition": "multi_index"}]


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("methods") / "data", audit_queries=False) as server:
        yield server
    assert "Traceback" not in server.log.read_text()


@pytest.fixture(scope="module")
def rows(embeddings):
    return embeddings.rows[:4000, :24]


@pytest.fixture(scope="module")
def queries(embeddings):
    return embeddings.queries[:300, :24]


def loaded(server, rows, **options):
    index = server.create(24, auto_train=False, **options)
    index.add(rows, metadata=[{"odd": row % 2} for row in range(len(rows))])
    return index


@pytest.fixture(scope="module")
def trained(running, rows, queries):
    """Per request, the index and what it answered from codes before the server was killed."""
    indexes = [loaded(running, rows) for _ in REQUESTS]
    for index, options in zip(indexes, REQUESTS, strict=True):
        index.train(**options)
        index.settle()
    before = [answers(index, queries, rerank=0) for index in indexes]
    running.kill()
    running.start()
    return list(zip(indexes, before, strict=True))


def test_the_recall_curve_counts_scanned_rows_as_a_search_does(running, rows, queries):
    index = loaded(running, rows)
    index.train(lists=2, spill=True)  # so each list has every row
    index.settle()
    [found] = index.search_many(queries[:1], nprobe=2, explain=True)
    assert found["explain"]["rows_scanned"] == 2 * len(rows)
    for point in index.describe()["model"]["recall_curve"]:
        assert len(rows) <= round(point["rows_scanned"]) <= 2 * len(rows)


@pytest.mark.parametrize("number", range(len(REQUESTS)), ids=lambda n: str(REQUESTS[n]))
def test_a_method_serves_like_the_default(trained, rows, queries, number):
    (index, before), options = trained[number], REQUESTS[number]
    model = index.describe()["model"]
    assert {key: model[key] for key in options} == options
    assert answers(index, queries, rerank=0) == before
    assert indexed_recall(index, rows, queries) >= 0.94
    assert model["recall_curve"][-1]["recall"] > 0.98
    odd = 2 * exact_neighbours(rows[1::2], queries, "cosine") + 1
    assert index.recall(queries, odd, filter={"odd": 1}, nprobe=model["lists"], rerank=500) > 0.98

    true = exact_distances(rows, queries, "cosine")
    pairs = np.array(
        [
            (hit["distance"], true[q, int(hit["id"])])
            for q, hits in enumerate(before)
            for hit in hits
        ]
    )
    assert pairs[:, 0].mean() == pytest.approx(pairs[:, 1].mean(), rel=0.04)
    assert abs(model["report"]["bias"]["corrected"]) < 0.04

    downloaded = quantize.load(io.BytesIO(index.server.http.get(f"{index.path}/model").content))
    errors = downloaded.encode(rows[is_held_out(rows)]).errors * downloaded.space.scale**2
    assert errors.mean() == pytest.approx(model["distortion"], rel=1e-3)


def test_compare_measures_each_candidate_and_changes_nothing(running, trained):
    index = trained[0][0]
    before = index.describe()
    asked = [{"code_bytes": 2}, {"code_bytes": 12}, {"quantizer": "binary"}]
    job = running.finish(ok(index.post("compare", {"candidates": asked}), 202))
    small, large, binary = job["result"]["candidates"]
    assert [found["code_bytes"] for found in (small, large, binary)] == [2, 12, 3]
    assert small["distortion"] > large["distortion"]
    assert small["codes_recall"] < large["codes_recall"] < large["recall"]
    assert all(found["recall"] >= 0.95 for found in (small, large, binary))
    assert all(found["queries_per_second"] > 0 for found in (small, large, binary))
    assert index.describe() == before
    assert index.train(**binary["options"])["result"]["code_bytes"] == 3


def test_compare_by_default_tries_what_suits_the_index(running, rows):
    index = running.create(12, metric="l2")
    index.add_samples(rows[:400, :12])
    result = running.finish(ok(index.post("compare"), 202))["result"]
    assert (result["measured_on"], result["rows"]) == ("samples", 400)
    tried = {found["options"]["quantizer"] for found in result["candidates"]}
    assert tried == METHODS.keys() - {"anisotropic"}


def test_compared_options_fix_the_lists_only_if_the_candidate_did(running, rows):
    index = running.create(12)
    index.add_samples(rows[:400, :12])
    job = running.finish(ok(index.post("compare", {"candidates": [{}, {"lists": 2}]}), 202))
    assert [found["options"].get("lists") for found in job["result"]["candidates"]] == [None, 2]


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"quantizer": "anisotropic"}, "l2"),
        ({"quantizer": "lopq", "partition": "none"}, "partition none"),
        ({"quantizer": "lopq", "rotation": "random"}, "must be parametric"),
        ({"quantizer": "opq", "rotation": "itq"}, "itq goes with binary"),
        ({"quantizer": "additive", "subquantizers": 17}, "at most 16"),
        ({"quantizer": "binary", "bits": 4}, "1 bit"),
        ({"quantizer": "scalar", "rotation": "identity", "code_bytes": 2}, "24 coordinates"),
        ({"partition": "multi_index", "lists": 10}, "such as 16"),
        ({"partition": "multi_index", "lists": 1}, "such as 4"),
    ],
)
def test_nonsense_is_refused_with_its_reason_and_no_job(running, rows, options, named):
    index = running.create(24, metric="l2")
    index.add_samples(rows[:300])
    for response in (
        index.post("train", options),
        index.post("compare", {"candidates": [options]}),
    ):
        assert response.status_code == 422
        assert named in response.json()["error"]["message"]
    assert jobs_of(index) == []
