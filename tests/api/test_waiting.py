"""`?wait=` on the routes that start a job."""

import pytest

from tests.api.helpers import refusal
from tests.api.sockets import read_answer, send
from tests.support.server import ok, wait_until

ROWS = b"".join(b'{"id": %d, "vector": [%d, %d]}\n' % (n, n % 17, n // 17 + 1) for n in range(300))
ONE_ROW = b'{"id": "a", "vector": [1, 0]}'


def test_the_answer_is_the_job_at_its_end(server):
    index = server.create(2)
    imported = ok(index.post("imports?format=jsonl&wait=280", content=ROWS), 202)
    assert (imported["state"], imported["result"]["rows"]) == ("succeeded", 300)
    assert ok(index.post("train?wait=280", {"quantizer": "pq"}), 202)["state"] == "succeeded"
    failed = ok(index.post("imports?format=jsonl&wait=280", content=b'{"vector": [1]}'), 202)
    assert failed["state"] == "failed"


@pytest.mark.parametrize("wait", ["-1", "3601", "nan", "soon"])
def test_a_bad_wait_starts_nothing(server, wait):
    index = server.create(2)
    for route in ("compact?", "imports?format=jsonl&"):
        assert "wait" in refusal(index.post(f"{route}wait={wait}", content=b"{}"))
    assert ok(server.http.get("/v1/jobs", params={"index": index.name}))["jobs"] == []


def test_a_request_that_waits_keeps_no_slot_in_its_lane(start_server):
    server = start_server(background_worker=False, max_running_requests=1)
    index = server.create(2)
    index.add([[n % 17, n // 17 + 1] for n in range(300)])

    def queued():
        return ok(server.http.get("/v1/jobs?state=queued&automatic=false"))["jobs"]

    bodies = {"train?": b"{}", "compare?": b"{}", "compact?": b"", "imports?format=jsonl&": ONE_ROW}
    for route, body in bodies.items():
        with send(server, "POST", f"{index.path}/{route}wait=3600", body) as waiting:
            wait_until(queued)
            [job] = queued()
            other = ok(index.post("imports?format=jsonl&wait=0.05", content=ONE_ROW), 202)
            assert other["state"] == "queued"
            for started in (other, job):
                ok(server.http.post(f"/v1/jobs/{started['id']}/cancel"))
            answer = ok(read_answer(waiting), 202)
            assert (answer["id"], answer["state"]) == (job["id"], "cancelled")
