from concurrent.futures import ThreadPoolExecutor
from subprocess import PIPE, Popen
from sys import executable

import pytest
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext
from sqlalchemy import JSON, text

from nearkin.catalogue import tables
from nearkin.catalogue.database.migrate import migrate
from nearkin.errors import Misconfigured
from tests.support.server import Server


def defaults_differ(context, found, declared, found_default, default, rendered):
    """Postgres cannot compare JSON values. None leaves the other types to Alembic."""
    if isinstance(declared.type, JSON) and found_default and default is not None:
        return found_default.removesuffix("::json") != f"'{default.arg}'"
    return None


def test_the_migrations_build_the_declared_tables(local):
    with local.store.database.read() as connection:
        options = {"compare_server_default": defaults_differ}
        context = MigrationContext.configure(connection, opts=options)
        assert compare_metadata(context, tables.metadata) == []


def test_migrating_again_keeps_the_rows(local, vectors):
    local.create()
    local.upsert("ab", vectors[:2])
    migrate(local.store.database)
    local.restart()
    assert local.ids() == ["a", "b"]


def test_a_newer_schema_is_refused(local):
    with local.store.database.write() as connection:
        connection.execute(text("UPDATE alembic_version SET version_num = 'future'"))
    with pytest.raises(Misconfigured, match=r"revision future.*upgrade Nearkin"):
        migrate(local.store.database)


def test_two_processes_can_start_on_one_empty_database(new_database, tmp_path):
    environment = Server(tmp_path / "data", new_database()).environment
    script = (
        "from nearkin.engine.opening import open_store, Settings;"
        "print('ready', flush=True); input();"
        "open_store(Settings()).close()"
    )
    pipes = {"stdin": PIPE, "stdout": PIPE, "stderr": PIPE, "text": True}
    starting = [Popen([executable, "-c", script], env=environment, **pipes) for _ in range(2)]
    assert [process.stdout.readline() for process in starting] == ["ready\n"] * 2
    with ThreadPoolExecutor() as pool:
        errors = list(pool.map(lambda process: process.communicate("\n", 120)[1], starting))
    assert [process.returncode for process in starting] == [0, 0], errors
