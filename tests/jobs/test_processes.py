"""The API and the worker as separate processes."""

import subprocess
import sys

import httpx

from tests.jobs.watching import descendants, still_running
from tests.support.server import Server, b64, ok, wait_until


def test_writers_get_429_until_a_lone_worker_drains_the_tail(start_server, new_database, rows):
    server = start_server(
        new_database(), background_worker=False, max_tail_bytes=20_000, write_wait_seconds=0.1
    )
    index = server.create(24)
    index.add(rows[:300])
    late = {"items": [{"id": "late", "vector": b64(rows[300])}]}
    refused = index.post("vectors", late)
    assert refused.status_code == 429
    assert int(refused.headers["Retry-After"]) >= 1
    assert (index.describe()["count"], index.describe()["pending_jobs"]) == (300, 1)
    job = ok(index.post("train", {"bits": 4}), 202)

    command = [sys.executable, "-m", "nearkin", "worker"]
    with subprocess.Popen(command, env=server.environment) as worker:
        try:
            assert server.finish(job)["state"] == "succeeded"
            ok(index.post("vectors", late))
            described = index.settle()
        finally:
            worker.terminate()
    assert worker.returncode == 0
    assert (described["count"], described["unindexed"]) == (301, 0)


def test_every_api_process_reads_every_acknowledged_write(start_server, new_database, rows):
    server = start_server(new_database(), workers=2)
    wait_until(lambda: server.log.read_text().count("startup complete") == 2)
    index = server.create(24, auto_train=False)
    index.add(rows[:300])
    job = ok(index.post("train", {"bits": 4}), 202)
    # A new connection for each request, so that both processes take some.
    limits = httpx.Limits(max_keepalive_connections=0)
    with httpx.Client(base_url=server.url, limits=limits, timeout=300, trust_env=False) as fresh:

        def call(route, **body):
            return ok(fresh.post(f"{index.path}/{route}", json=body))

        for row in range(300, 360):
            call("vectors", items=[{"id": row, "vector": b64(rows[row])}])
            assert call("search", vector=b64(rows[row]), k=1, exact=True)["hits"][0]["id"] == str(
                row
            )
            assert call("vectors/delete", ids=[row - 300]) == {"deleted": 1}
            assert call("vectors/count") == {"count": 300}
    assert server.finish(job)["state"] == "succeeded"

    started = descendants(server.process.pid)
    server.kill()
    wait_until(lambda: not still_running(started), 60, "the server's children to end")


def test_a_worker_stops_though_the_signal_comes_while_it_looks_for_one(tmp_path):
    script = """
import signal
from nearkin.cli.commands import worker

def run(_, stopping):
    with stopping._cond:  # as for a moment in each wait
        signal.raise_signal(signal.SIGTERM)
    assert stopping.is_set()

worker.Worker.run = run
worker.run_worker(supervised=False)
"""
    environment = Server(tmp_path / "data").environment
    subprocess.run([sys.executable, "-c", script], env=environment, timeout=60, check=True)
