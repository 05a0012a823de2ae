"""Postgres as providers hand it out: their URLs, a user with few rights, and a shared database."""

import asyncio
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from nearkin.api.monitoring.readiness import Readiness
from nearkin.errors import Misconfigured, Unavailable
from tests.support.postgres import run_sql
from tests.support.relay import Relay
from tests.support.server import Server, free_port
from tests.support.silence import lose_patience
from tests.support.stepped import NAME, SteppedEngine


@pytest.fixture
def works(tmp_path, vectors):
    """Writes, flushes and reads, with text that is not ASCII wherever the catalogue takes any."""

    def check(url):
        with closing(SteppedEngine(tmp_path / uuid.uuid4().hex, url)) as local:
            local.create(text_fields=["本文"], metadata={"名": "ü"})
            local.upsert(["猫"], vectors[:1], [{"本文": "cat"}])
            local.run("flush")
            local.restart()
            assert (local.ids(), local.due()) == (["猫"], [])
            assert local.indexes.describe(NAME).metadata == {"名": "ü"}

    return check


@pytest.fixture
def refusal(tmp_path):
    def of(url):
        with pytest.raises((Misconfigured, Unavailable)) as raised:
            SteppedEngine(tmp_path / uuid.uuid4().hex, url)
        assert "\n" not in str(raised.value)
        assert "s3cret" not in str(raised.value)
        return str(raised.value)

    return of


def new_user(postgres, url, options=""):
    """A user who owns nothing, and the URL by which it reaches the same database."""
    postgres.run_sql(f"CREATE USER {(user := f'app_{uuid.uuid4().hex}')} {options}")
    run_sql(url, "REVOKE CREATE ON SCHEMA public FROM PUBLIC")  # as from Postgres 15 on
    return user, url.replace("nearkin@", f"{user}:s3cret@")


@pytest.mark.parametrize(
    "form",
    [
        "postgres://nearkin@127.0.0.1:{port}/{name}?pgbouncer=true&sslmode=disable",
        "postgresql://nearkin:a%2Cb,c@127.0.0.1:{closed},[::1]:{closed},127.0.0.1:{port}/{name}",
        "postgresql://nearkin@/{name}?host=127.0.0.1,127.0.0.1&port={closed},{port}",
    ],
)
def test_urls_that_work(postgres, works, form):
    name = postgres.new_database().rpartition("/")[2]
    works(form.format(port=postgres.port, closed=free_port(), name=name))


@pytest.mark.parametrize(
    ("rest", "cause"),
    [
        ("127.0.0.1:{}/db?connection_limit=1", "connection_limit"),
        ("127.0.0.1:{}/db?connect_timeout=soon", "connect_timeout"),
        ("/db?host=127.0.0.1,127.0.0.1&port={},1,2", "ports"),
        ("127.0.0.1:port/db", "must look like"),
    ],
)
def test_a_url_that_cannot_work_is_named(postgres, refusal, rest, cause):
    message = refusal("postgresql://nearkin:s3cret@" + rest.format(postgres.port))
    assert "NEARKIN_DATABASE_URL" in message
    assert cause in message


def test_a_user_who_does_not_own_the_schema(postgres, works, refusal, tmp_path):
    user, as_user = new_user(postgres, url := postgres.new_database())
    ran = Server(tmp_path / "data", as_user).run("serve")
    [line] = ran.stderr.splitlines()
    assert (ran.returncode, "permission denied for schema public" in line) == (1, True)
    assert "CREATE SCHEMA" in line
    assert "CREATE SCHEMA" in refusal(f"{as_user}?options=-csearch_path%3Dabsent")
    works(url)
    assert "permission denied for table" in refusal(as_user)
    run_sql(url, f"CREATE SCHEMA own AUTHORIZATION {user}")
    works(f"{as_user}?options=-csearch_path%3Down")


@pytest.mark.parametrize(
    "theirs",
    [
        "CREATE TABLE jobs (title text)",
        "CREATE TYPE jobs AS ENUM ('cook')",
        "CREATE TABLE alembic_version (version_num text)",
        "CREATE VIEW api_keys AS SELECT 1",
        "CREATE TABLE alembic_version AS SELECT '0001' AS version_num",
        "CREATE TABLE alembic_version AS SELECT '0002' AS version_num",
    ],
)
def test_a_database_that_another_program_uses_is_left_alone(postgres, works, refusal, theirs):
    run_sql(url := postgres.new_database(), theirs)
    assert "search_path" in refusal(url)
    assert run_sql(url, "SELECT to_regclass('indexes')") is None
    run_sql(url, "CREATE SCHEMA vectors")
    works(f"{url}?options=-csearch_path%3Dvectors")


def test_encodings(postgres, works, refusal):
    def encoded(encoding):
        name = f"test_{uuid.uuid4().hex}"
        postgres.run_sql(
            f"CREATE DATABASE {name} TEMPLATE template0 LOCALE 'C' ENCODING {encoding}"
        )
        return f"{postgres.url}/{name}"

    works(encoded("SQL_ASCII"))
    assert "ENCODING 'UTF8'" in refusal(encoded("LATIN1"))


async def test_a_process_keeps_to_its_number_of_connections(postgres, tmp_path, vectors):
    user, as_user = new_user(postgres, url := postgres.new_database(), "CONNECTION LIMIT 4")
    run_sql(url, f"GRANT CREATE ON SCHEMA public TO {user}")

    def work(number):
        local.create(name := f"index-{number}")
        local.upsert("a", vectors[:1], name=name)
        local.run("flush", name=name)
        return local.ids(name)

    with (
        closing(SteppedEngine(tmp_path / "data", as_user, database_connections=4)) as local,
        closing(local.store.database.shared_peeks()) as peeks,
        ThreadPoolExecutor(12) as pool,
    ):
        await peeks.peek(NAME)
        assert list(pool.map(work, range(12))) == [["a"]] * 12
        ours = f"application_name = 'nearkin' AND usename = '{user}'"
        assert run_sql(url, f"SELECT count(*) FROM pg_stat_activity WHERE {ours}") == 4
        with pytest.raises(Unavailable, match="NEARKIN_DATABASE_CONNECTIONS"):
            SteppedEngine(tmp_path / "data", as_user)


async def test_a_server_is_ready_again_after_its_connections_go_silent(
    postgres, tmp_path, vectors, monkeypatch
):
    """As when a firewall forgets them."""
    with Relay(postgres.port) as relay:
        url = postgres.new_database().replace(f":{postgres.port}/", f":{relay.port}/")
        with closing(SteppedEngine(tmp_path / "data", url)) as local:
            local.create()
            await (readiness := Readiness(local.store)).check()
            lose_patience(monkeypatch)
            monkeypatch.setattr("nearkin.api.monitoring.readiness._PATIENCE_SECONDS", 60)
            relay.go_silent()
            await asyncio.gather(readiness.check(), asyncio.to_thread(local.create, "other"))
            local.upsert("a", vectors[:1])
            assert local.ids() == ["a"]
