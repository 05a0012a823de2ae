"""Trouble while clients write, judged by their ledger. `make soak` runs much more of the first."""

import psycopg

from tests.faults.killing import BUSY, EXCUSED, Killer, check_after, worker_of
from tests.faults.ledger import Load
from tests.jobs.watching import still_running
from tests.support.postgres import Cluster
from tests.support.server import wait_until


def test_kills_lose_nothing_that_was_acknowledged(start_server, new_database, embeddings):
    server = start_server(new_database(), **BUSY)
    with Load([server], embeddings.rows, EXCUSED, pause=0.04).running() as load:
        killer = Killer(server, load)
        for target in ("job", "worker", "server"):
            killer.strike(target)
        load.wait_for("writes acknowledged", 5)
    check_after(server)


def test_two_servers_share_a_folder_and_one_is_stopped(start_server, embeddings):
    # With a short lease, workers on a slow machine would keep taking each other's jobs.
    staying, leaving = start_server(lease_seconds=60), start_server(lease_seconds=60)
    with Load([staying, leaving], embeddings.rows, pause=0.04).running() as load:
        load.wait_for("train jobs succeeded")
        load.wait_for("writes acknowledged", 20)
        load.excused |= {"no answer", "unavailable"}
        started = worker_of(leaving)
        leaving.stop()
        load.troubles += 1
        load.urls = [staying.url]
        assert leaving.process.returncode == 0
        wait_until(lambda: not still_running(started), 60, "its children to end")
        load.wait_for("writes acknowledged", 20)
    # A request was either answered or not begun.
    assert load.tally["writes in doubt, found whole"] == 0
    check_after(staying)


def test_postgres_crashes_in_the_middle_of_requests(postgres, start_server, embeddings):
    """It is tuned to lose its latest commits, which Nearkin's connections must not allow."""
    with Cluster("-c synchronous_commit=off -c wal_writer_delay=10s") as cluster:
        url = cluster.new_database()
        with psycopg.connect(url) as connection:
            assert connection.execute("SHOW synchronous_commit").fetchone() == ("off",)
        server = start_server(url, **BUSY)
        with Load([server], embeddings.rows, ["unavailable"], pause=0.04).running() as load:
            load.wait_for("writes acknowledged", 30)
            cluster.kill()
            load.troubles += 1
            load.wait_for("unavailable", 3)
            assert server.http.get("/readyz").status_code == 503
            cluster.start()
            load.wait_for("writes acknowledged", 20)
        check_after(server)
        server.stop()
