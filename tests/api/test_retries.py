"""A write to rows that bears an Idempotency-Key runs once."""

from concurrent.futures import ThreadPoolExecutor

from tests.api.helpers import refusal
from tests.support.server import ok

UPSERT = {"items": [{"id": "a", "vector": [1, 0], "metadata": {"by": "first"}}]}


def send(index, route, body, key="key"):
    return index.post(route, body, headers={"Idempotency-Key": key})


def test_a_repeat_gets_the_first_answer_and_changes_nothing(server):
    index = server.create(2)
    for route, body, answer in [
        ("vectors/delete", {"ids": ["a"]}, {"deleted": 0}),
        ("vectors", UPSERT, {"upserted": 1}),
        ("vectors/update", {"items": [{"id": "a", "metadata": {"by": "first"}}]}, {"updated": 1}),
    ]:
        assert ok(send(index, route, body)) == answer
        index.add([[0, 1]], ["a"], [{"by": "second"}])
        assert ok(send(index, route, body)) == answer
        assert index.call("vectors/count", filter={"by": "second"}) == {"count": 1}
    assert "Idempotency-Key" in refusal(send(index, "vectors/delete", {"ids": ["b"]}), 409)


def test_copies_that_arrive_together_run_once(server):
    index = server.create(2)
    index.add([[1, 0]] * 3, metadata=[{"old": True}] * 3)
    with ThreadPoolExecutor(8) as pool:
        answers = pool.map(
            lambda _: ok(send(index, "vectors/delete", {"filter": {"old": True}})), range(8)
        )
    assert list(answers) == [{"deleted": 3}] * 8


def test_a_refused_write_does_not_use_up_its_key(server):
    index = server.create(2)
    refusal(send(index, "vectors", {"items": [{"id": "a", "vector": [1]}]}))
    assert ok(send(index, "vectors", UPSERT)) == {"upserted": 1}
