"""Metrics, the log, readiness and shutdown."""

import logging
import os
import signal
import sqlite3
import time
from contextlib import ExitStack, closing

import psycopg

from nearkin.logs import _Lines
from tests.api.helpers import ADMIN_KEY, log_lines, refusal, scrape
from tests.api.sockets import read_answer, send, send_head
from tests.support.server import ok, wait_until


def test_metrics_describe_indexes_jobs_and_times(server, trained_index):
    def count_slowly(body):
        path = f"{trained_index.path}/vectors/count"
        with send_head(server, "POST", path, content_length=len(body)) as connection:
            time.sleep(0.001)  # a count alone may be quick enough for the first bucket
            connection.sendall(body)
            return read_answer(connection)

    before = scrape(server)
    ok(count_slowly(b"{}"))
    refusal(count_slowly(b'{"filter": 5}'))
    after = scrape(server)
    grown = {key: value - before.get(key, 0) for key, value in after.items()}
    assert grown["requests_total", "count_vectors", "200"] == 1
    assert grown["requests_total", "count_vectors", "422"] == 1
    assert grown["request_seconds_count", "count_vectors"] == 2
    assert grown["request_seconds_bucket", "0.0001", "count_vectors"] == 0
    assert ("request_seconds_bucket", "0.00025", "count_vectors") in after
    assert grown["request_seconds_bucket", "50", "count_vectors"] == 2
    assert 0.0002 < grown["request_seconds_sum", "count_vectors"] < 100
    assert after["index_rows", trained_index.name] == 600
    assert after["index_unindexed_rows", trained_index.name] == 0
    assert after["jobs", "train", "succeeded"] >= 1
    assert after["store_up",] == 1


def test_counts_cover_every_process_and_outlive_one(start_server):
    server = start_server(workers=2, background_worker=False, log_level="debug")
    index, sent = server.create(2), 0

    def search_until_served_by(processes):
        nonlocal sent
        while len(pids := {line["pid"] for line in log_lines(server, route="search")}) < processes:
            with ExitStack() as stack:
                path, body = f"{index.path}/search", b'{"vector": [1, 0]}'
                for connection in [
                    stack.enter_context(send(server, "POST", path, body)) for _ in range(8)
                ]:
                    sent += ok(read_answer(connection)) == {"hits": []}
            wait_until(lambda sent=sent: len(log_lines(server, route="search")) == sent)
        server.http.headers["Connection"] = "close"
        assert {scrape(server)["requests_total", "search", "200"] for _ in range(6)} == {sent}
        return pids

    wait_until(lambda: len(log_lines(server, message="Application startup complete.")) == 2)
    os.kill(search_until_served_by(2).pop(), signal.SIGKILL)
    wait_until(lambda: len(log_lines(server, message="Application startup complete.")) == 3)
    search_until_served_by(3)


def test_the_load_of_a_process_that_was_killed_is_not_reported(start_server):
    server = start_server(workers=2, background_worker=False, log_level="debug")
    index = server.create(2)
    wait_until(lambda: log_lines(server, route="create_index"))  # by when it has been counted
    wait_until(lambda: len(log_lines(server, message="Application startup complete.")) == 2)
    server.http.headers["Connection"] = "close"
    with send(server, "POST", f"{index.path}/vectors", b" " * 2**20, 2**21):
        wait_until(lambda: scrape(server)["buffered_bytes",] == 2**20)
        for line in log_lines(server, message="Application startup complete."):
            os.kill(line["pid"], signal.SIGKILL)
    wait_until(lambda: len(log_lines(server, message="Application startup complete.")) == 4)
    assert scrape(server)["buffered_bytes",] == 0
    assert scrape(server)["requests_total", "create_index", "201"] == 1


def test_every_answer_has_an_id_that_finds_its_line_in_the_log(keyed, stranger):
    index = keyed.create(2)
    for response, route, code in [
        (index.post("search", {"vector": [1, 0]}), "search", None),
        (index.post("search", {"vector": [1]}), "search", "invalid"),
        (keyed.http.get(index.path), "describe_index", None),
        (stranger.get(f"{index.path}?api_key={ADMIN_KEY}"), "describe_index", "unauthorized"),
        (keyed.http.get(f"{index.path}?api_key={ADMIN_KEY}"), "describe_index", "invalid"),
        (keyed.http.get("/a%0A%1B%22"), "unknown", "not_found"),
    ]:
        tag = response.headers["x-request-id"]
        [line] = wait_until(lambda tag=tag: log_lines(keyed, request_id=tag))
        assert (line["route"], line["status"], line.get("code")) == (
            route,
            response.status_code,
            code,
        )
        assert line["message"].split()[1] == response.url.raw_path.decode().partition("?")[0]
    assert ADMIN_KEY not in keyed.log.read_text()


def test_a_callers_id_is_kept_only_if_it_is_plain(keyed):
    def id_given(sent):
        return keyed.http.get("/healthz", headers={"X-Request-Id": sent}).headers["x-request-id"]

    assert id_given("trace-7.a") == "trace-7.a"
    for odd in (b'a" level="error', b"\xff", b"a\tb", b"x" * 129):
        assert int(id_given(odd), 16)


def test_by_default_a_change_is_logged_and_a_search_is_not(server):
    index = server.create(2)
    searched = index.post("search", {"vector": [1, 0]})
    index.drop()
    wait_until(lambda: log_lines(server, message=f"DELETE {index.path}", status=204))
    lines = log_lines(server, request_id=searched.headers["x-request-id"])
    assert all(line["milliseconds"] >= 1000 for line in lines)


def test_no_text_can_start_a_line_of_the_log_or_steer_a_terminal():
    text = "a\nERROR forged\r\x1b[2J\u2028\0"
    record = logging.makeLogRecord({"msg": text, "levelname": "INFO", "fields": {"name": text}})
    for as_json in (True, False):
        assert _Lines(as_json).format(record).isprintable()


def test_an_unexpected_failure_is_logged_under_its_id_and_not_shown(start_server):
    server = start_server(background_worker=False)
    index = server.create(2)
    with closing(sqlite3.connect(server.data_dir / "catalogue.sqlite")) as catalogue, catalogue:
        catalogue.execute("UPDATE indexes SET metric = 'nonsense', version = 9, layout = 9")
    for response in (server.http.get(index.path), index.post("search", {"vector": [1, 0]})):
        assert "nonsense" not in refusal(response, 500)
        ok(server.http.get("/healthz"))  # by when the lines have been written
        failure, request = log_lines(server, request_id=response.headers["x-request-id"])
        assert "nonsense" in failure["exception"]
        assert (request["level"], request["code"]) == ("error", "internal")


def test_readiness_follows_the_database_and_the_folder(start_server, postgres):
    address, name = postgres.new_database().rsplit("/", 1)
    server = start_server(f"{address}/{name}", background_worker=False)
    with psycopg.connect(f"{address}/postgres", autocommit=True) as admin:
        admin.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
        ending = "SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity WHERE datname = %s"
        admin.execute(ending, [name])
        assert name not in refusal(server.http.get("/readyz"), 503)
        assert name in server.log.read_text()
        ok(server.http.get("/healthz"))
        assert scrape(server)["store_up",] == 0
        assert scrape(server)["requests_total", "check_ready", "503"] == 1
        admin.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")
    ok(server.http.get("/readyz"))
    with psycopg.connect(f"{address}/{name}") as holder:
        holder.execute("LOCK TABLE names")
        assert "has not answered" in refusal(server.http.get("/readyz"), 503)
    wait_until(lambda: server.http.get("/readyz").is_success)
    (server.data_dir / "files").rename(server.data_dir / "elsewhere")
    assert "folder" in refusal(server.http.get("/readyz"), 503)


def test_shutdown_drains_then_finishes_what_it_can(start_server):
    server = start_server(background_worker=False, drain_seconds=3, shutdown_seconds=3)
    index, body = server.create(2), b'{"items": [{"id": 1, "vector": [1, 0]}]}'
    job = ok(index.post("compact"), 202)
    with (
        send(server, "POST", f"{index.path}/vectors", body[:9], len(body)) as writing,
        send(server, "POST", f"{index.path}/vectors", body[:9], len(body)) as stuck,
        send(server, "GET", f"/v1/jobs/{job['id']}?wait=3600") as watching,
    ):
        index.describe()
        server.process.terminate()
        assert ok(read_answer(watching))["state"] == "queued"
        assert "shutting down" in refusal(server.http.get("/readyz"), 503)
        assert index.search([1, 0]) == []
        wait_until(lambda: "Waiting for connections" in server.log.read_text())
        writing.sendall(body[9:])
        assert ok(read_answer(writing)) == {"upserted": 1}
        assert "shut down" in refusal(read_answer(stuck), 503)
    assert server.process.wait(60) == 0
    assert "Traceback" not in server.log.read_text()
