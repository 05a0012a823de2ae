"""A Postgres primary with a streaming standby, which takes its place."""

from contextlib import ExitStack, closing

import pytest

from nearkin.jobs.context import JobContext
from tests.support.postgres import Cluster, Pooler, find_pgbouncer, find_programs, run_sql
from tests.support.programs import require
from tests.support.server import ok, wait_until
from tests.support.stepped import SteppedEngine


class Pair(ExitStack):
    def __init__(self):
        super().__init__()
        self.primary = self.enter_context(Cluster())
        self.name = self.primary.new_database().rpartition("/")[2]
        self.standby = self.enter_context(Cluster(primary=self.primary))

    def url(self, *clusters):
        hosts = "&".join(f"host=127.0.0.1:{cluster.port}" for cluster in clusters)
        return f"postgresql://nearkin@/{self.name}?{hosts}"

    def wait_for_standby(self, progress="replay"):
        written = self.primary.run_sql("SELECT pg_current_wal_flush_lsn()")
        reached = f"SELECT pg_last_wal_{progress}_lsn() >= '{written}'"
        wait_until(lambda: self.standby.run_sql(reached), what="the standby")

    def cut_off_standby(self):
        self.wait_for_standby()
        self.standby.kill()

    def fail_over(self):
        """To a standby that was cut off, and so lacks what has been written since."""
        self.primary.kill()
        self.standby.start()
        self.standby.promote()


@pytest.fixture
def pair():
    require(find_programs(), "Postgres")
    with Pair() as running:
        yield running


def statuses(index):
    """Of a read, a write and the check of readiness."""
    return {
        index.post("search", {"vector": [1, 0]}).status_code,
        index.post("vectors/count", {}).status_code,
        index.post("vectors", {"items": [{"id": "late", "vector": [0, 1]}]}).status_code,
        index.server.http.get("/readyz").status_code,
    }


def found(index):
    return {hit["id"] for hit in index.search([1, 0])}


@pytest.mark.parametrize("ending", ["the primary returns", "the standby is promoted"])
@pytest.mark.parametrize("route", ["two hosts", "PgBouncer"])
def test_a_standby_is_never_read_and_the_server_finds_the_primary(
    pair, start_server, route, ending
):
    url, pooler = pair.url(pair.primary, pair.standby), None
    if route == "PgBouncer":
        require(find_pgbouncer(), "PgBouncer")
        pooler = pair.enter_context(Pooler(pair.primary))
        url = pooler.in_front_of(f"/{pair.name}")
    server = start_server(url)
    index = server.create(2)
    index.add([[1, 0], [1, 1]], ids=["deleted", "kept"])
    pair.wait_for_standby()
    pair.standby.run_sql("SELECT pg_wal_replay_pause()")
    index.call("vectors/delete", ids=["deleted"])
    pair.wait_for_standby("receive")

    if pooler:
        pooler.lead_to(pair.standby)
    pair.primary.kill()
    for _ in range(5):
        assert statuses(index) == {503}
    # If its reload cuts a login short, PgBouncer refuses everyone for a second, in its own words.
    wait_until(
        lambda: "standby" in str(ok(index.post("search", {"vector": [1, 0]}), 503)),
        60 if pooler else 0,
        "the refusal to name the standby",
    )

    if ending == "the standby is promoted":
        pair.standby.promote()
    else:
        pair.primary.start()
        if pooler:
            pooler.lead_to(pair.primary)
    wait_until(lambda: statuses(index) == {200}, 60, "the server to find the primary")
    assert found(index) == {"kept", "late"}
    assert server.finish(ok(index.post("compact"), 202))["state"] == "succeeded"
    assert "Traceback" not in server.log.read_text()
    server.stop()


def test_the_primary_is_found_wherever_it_is_listed(pair, tmp_path, vectors):
    with closing(SteppedEngine(tmp_path / "data", pair.url(pair.standby, pair.primary))) as local:
        local.create()
        local.upsert("a", vectors[:1])
        assert local.ids() == ["a"]


def test_a_primary_that_was_made_read_only_is_left(pair, tmp_path, vectors):
    """As in a planned switchover, which ends no connection."""
    with closing(SteppedEngine(tmp_path / "data", pair.url(pair.primary, pair.standby))) as local:
        local.create()
        local.upsert("ab", vectors[:2])
        pair.wait_for_standby()
        pair.standby.promote()
        pair.primary.run_sql("ALTER SYSTEM SET default_transaction_read_only = on")
        pair.primary.run_sql("SELECT pg_reload_conf()")
        wait_until(lambda: pair.primary.run_sql("SHOW transaction_read_only") == "on")
        assert local.delete("a") == 1
        assert local.ids() == ["b"]
    assert run_sql(f"{pair.standby.url}/{pair.name}", "SELECT live_rows FROM indexes") == 1


def test_servers_forget_the_writes_that_a_failover_lost(pair, tmp_path, vectors):
    """Versions are used again, so the version of a snapshot no longer says what is in it."""
    url = pair.url(pair.primary, pair.standby)
    reading, writing, other = (
        pair.enter_context(closing(SteppedEngine(tmp_path / "data", url))) for _ in range(3)
    )
    writing.create()
    writing.upsert("a", vectors[:1])
    pair.cut_off_standby()
    writing.upsert("b", vectors[:1])
    before = writing.snapshot()
    assert reading.ids() == ["a", "b"]

    pair.fail_over()
    other.upsert("c", vectors[:1])
    assert reading.ids() == ["a", "c"]
    with writing.store.locked(before.index.id) as (_, now):
        assert now.index.version == before.index.version
        assert now is not before
    assert writing.ids() == ["a", "c"]


def test_a_job_publishes_nothing_that_it_read_before_a_failover(pair, tmp_path, vectors):
    url = pair.url(pair.primary, pair.standby)
    local, other = (
        pair.enter_context(closing(SteppedEngine(tmp_path / "data", url))) for _ in range(2)
    )
    local.create()
    local.upsert("a", vectors[:1])
    job = local.claim(local.request("flush"))
    pair.cut_off_standby()
    local.upsert("b", vectors[:1])
    publishing = JobContext.publishing

    def after_failover(run):
        pair.fail_over()
        other.upsert("c", vectors[:1])
        return publishing(run)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(JobContext, "publishing", after_failover)
        assert local.attempt(job).state == "queued"
    assert local.catalogued_files() == set()
    local.run("flush")
    assert local.ids() == other.ids() == ["a", "c"]
