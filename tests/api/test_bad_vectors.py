"""A bad vector is refused on every path, by its row. `shared_indexes` checks that none was kept."""

import json

import numpy as np
import pytest

from tests.api.helpers import NPY, npy, refusal
from tests.support.server import b64

GOOD = [0.25] * 16


def messages(index, bad):
    """Sends the vector, as the second of two where a route takes many."""
    items = [{"id": "new", "vector": GOOD}, {"id": "bad", "vector": bad}]
    for route, body, place in [
        ("vectors", {"items": items}, "items[1].vector"),
        ("samples", {"vectors": [GOOD, bad]}, "vectors[1]"),
        ("search", {"vector": bad}, "vector"),
        ("search/batch", {"vectors": [GOOD, bad]}, "vectors[1]"),
        ("recall", {"queries": [GOOD, bad]}, "queries[1]"),
    ]:
        message = refusal(index.post(route, content=json.dumps(body)))
        assert message.startswith(place)
        yield message


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (np.nan, "finite"),
        (np.inf, "finite"),
        (-np.inf, "finite"),
        (1e39, "finite"),
        (1e20, "limit of 1e+16"),
        (0, "zero vector"),
        (1e-30, "zero vector"),
    ],
)
def test_a_value_with_no_distance(shared_indexes, value, cause):
    bad = [0] * 15 + [value]
    with np.errstate(over="ignore"):
        forms = [bad, b64(bad)]
    for index in shared_indexes:
        for form in forms:
            assert all(cause in message for message in messages(index, form))
        message = refusal(index.post("samples", content=npy(np.array([GOOD, bad])), headers=NPY))
        assert message.startswith("row 1 of the .npy file")
        assert cause in message


@pytest.mark.parametrize("length", [0, 15, 17, 3072])
def test_the_wrong_length(shared_indexes, length):
    expected = f"has {length} values, but this index has dimension 16"
    for index in shared_indexes:
        for form in ([0.123456789] * length, b64([1] * length)):
            assert all(expected in message for message in messages(index, form))


def test_something_other_than_a_vector(shared_indexes):
    for bad in ([GOOD], ["1"] * 16, [None] * 16, [True] * 16, {}, 5, "a text", "AAAA", [10**400]):
        for message in messages(shared_indexes[1], bad):
            assert "base64" in message or "3 bytes" in message


@pytest.mark.parametrize("metric", ["l2", "dot"])
def test_a_zero_vector_is_fine_under_other_metrics(server, metric):
    index = server.create(2, metric=metric)
    index.add([[0, 0]])
    assert index.search([0, 0]) == [{"id": "0", "distance": 0, "metadata": {}}]


@pytest.mark.parametrize(("value", "cause"), [(70_000, "65504"), (1e-9, "in float16, is a zero")])
def test_what_float16_cannot_hold(server, value, cause):
    index, pair = server.create(2, keep_vectors="float16"), [[1, 0], [value, 0]]
    for place, response in [
        ("items[1]", index.post("vectors", {"items": [{"id": 0, "vector": v} for v in pair]})),
        ("vectors[1]", index.post("samples", {"vectors": list(map(b64, pair))})),
        ("row 1", index.post("samples", content=npy(np.array(pair)), headers=NPY)),
    ]:
        assert refusal(response).startswith(place)
        assert cause in refusal(response)
    assert (index.describe()["count"], index.describe()["samples"]) == (0, 0)
    index.add([[65_504, 0]])
    assert index.search(pair[1])[0]["distance"] == pytest.approx(0, abs=1e-6)
