"""Postgres behind PgBouncer in transaction mode, and with defaults that are not Nearkin's."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import psycopg
import pytest
from sqlalchemy import text

from tests.support.postgres import Pooler, find_pgbouncer, run_sql
from tests.support.programs import require
from tests.support.server import Index, Server, ok
from tests.support.stepped import SteppedEngine

_SETTINGS = (
    "SELECT current_setting('synchronous_commit'), current_setting('transaction_isolation'),"
    " current_setting('lock_timeout'), current_setting('idle_in_transaction_session_timeout')"
)


@pytest.fixture
def pooler(postgres):
    require(find_pgbouncer(), "PgBouncer")
    with Pooler(postgres) as running:
        yield running


def tuned_database(postgres, synchronous_commit="off", isolation="serializable"):
    url = postgres.new_database()
    alter = f"ALTER DATABASE {url.rpartition('/')[2]} SET"
    run_sql(url, f"{alter} synchronous_commit = {synchronous_commit}")
    run_sql(url, f"{alter} default_transaction_isolation = '{isolation}'")
    return url


def fill_pool(pooler, url):
    """Has PgBouncer open all of its connections. Returns the settings of each."""
    with ExitStack() as stack:
        clients = [stack.enter_context(psycopg.connect(url)) for _ in range(pooler.pool_size)]
        return {client.execute(_SETTINGS).fetchone() for client in clients}


@pytest.mark.parametrize(("default", "used"), [("off", "on"), ("remote_apply", "remote_apply")])
def test_each_transaction_has_our_settings_and_leaves_none_behind(
    postgres, pooler, tmp_path, default, used
):
    url = pooler.in_front_of(tuned_database(postgres, default))
    before = fill_pool(pooler, url)
    with closing(SteppedEngine(tmp_path / "data", url)) as local:
        database, backends = local.store.database, set()
        for _ in range(3 * pooler.pool_size):
            for begin, isolation in (
                (database.write, "read committed"),
                (database.read, "repeatable read"),
            ):
                with begin() as connection:
                    settings = connection.execute(text(_SETTINGS)).one()
                    backends.add(connection.scalar(text("SELECT pg_backend_pid()")))
                assert settings == (used, isolation, "1min", "5min")
    assert len(backends) == pooler.pool_size
    assert fill_pool(pooler, url) == before == {(default, "serializable", "0", "0")}


@pytest.mark.parametrize("is_direct", [True, False])
def test_statements_are_prepared_only_in_a_session_of_our_own(
    postgres, pooler, tmp_path, is_direct
):
    url = postgres.new_database()
    with closing(
        SteppedEngine(tmp_path / "data", url if is_direct else pooler.in_front_of(url))
    ) as local:
        for _ in range(10):
            with local.store.database.write() as connection:
                prepared = connection.scalar(text("SELECT count(*) FROM pg_prepared_statements"))
    assert bool(prepared) == is_direct


@pytest.mark.parametrize("isolation", ["repeatable read", "serializable"])
def test_writers_wait_their_turn_whatever_the_default_isolation(
    postgres, tmp_path, vectors, isolation
):
    url = tuned_database(postgres, isolation=isolation)
    with ExitStack() as stack, ThreadPoolExecutor() as pool:
        servers = [
            stack.enter_context(closing(SteppedEngine(tmp_path / "data", url))) for _ in range(3)
        ]
        servers[0].create()

        def write(number):
            for row in range(20):
                servers[number].upsert([f"{number}-{row}"], vectors[:1])

        list(pool.map(write, range(3)))
        assert len(servers[0].ids()) == 60


def test_every_process_and_command_works_through_it(
    postgres, pooler, start_server, tmp_path, vectors
):
    url = pooler.in_front_of(tuned_database(postgres))
    fill_pool(pooler, url)
    server = start_server(url)
    index = server.create(8)

    def write_and_find(row):
        index.add(vectors[row : row + 1], ids=[row])
        return index.search(vectors[row], k=1, exact=True)[0]["distance"]

    with ThreadPoolExecutor(8) as pool:
        assert max(pool.map(write_and_find, range(80))) < 1e-5
    index.add(vectors[80:400], ids=range(80, 400))
    index.train(quantizer="pq", bits=4, lists=4)
    assert server.finish(ok(index.post("compact"), 202))["state"] == "succeeded"

    restored = Server(tmp_path / "restored", pooler.in_front_of(tuned_database(postgres)))
    saved = tmp_path / "saved"
    for ran in server.run("check"), server.run("backup", saved), restored.run("restore", saved):
        assert (ran.returncode, "400 rows, sound" in ran.stdout) == (0, True), ran.stderr
    with restored:
        assert Index(restored, index.name).search(vectors[7], k=1)[0]["id"] == "7"
    server.stop()
    assert '"level": "error"' not in server.log.read_text()
    assert "Traceback" not in server.log.read_text()
