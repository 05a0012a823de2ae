"""Named dense vectors where three nodes build and search the segments."""

import numpy as np

from tests.support.fleet import seen_from
from tests.support.server import b64, ok


def test_nodes_give_what_one_process_does(fleet):
    fleet.worker(max_segment_bytes=2**17)
    api, rng = fleet.api(max_segment_bytes=2**17), np.random.default_rng(0)
    index = api.create(8, vectors={"image": {"dimension": 48, "metric": "l2"}})
    alone = seen_from(fleet.api(ray_address=""), index)
    for first in range(0, 1500, 500):
        items = [
            {"id": n, "vector": b64(rng.normal(size=8))}
            | ({"vectors": {"image": b64(rng.normal(size=48))}} if n % 3 else {})
            for n in range(first, first + 520)
        ]
        index.call("vectors", items=items)
        assert api.finish(ok(index.post("compact"), 202))["state"] == "succeeded"
    training = ok(index.post("train", {"using": "image", "lists": 8}), 202)
    assert api.finish(training)["state"] == "succeeded"
    index.call("vectors/update", items=[{"id": n, "metadata": {"a": 1}} for n in range(9)])
    assert index.describe()["segments"] >= 3

    for effort in ({"exact": True}, {"nprobe": 8, "rerank": 2000}):
        asked = {"id": 100, "using": "image", "k": 30, "include_vector": True, **effort}
        assert index.call("search", **asked) == alone.call("search", **asked)
    assert index.call("vectors/fetch", ids=[0, 1, 99]) == alone.call(
        "vectors/fetch", ids=[0, 1, 99]
    )
    assert index.call("recall", using="image")["recall"] >= 0.93
