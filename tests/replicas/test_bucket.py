import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from sqlalchemy import update

from nearkin.catalogue.garbage import abandon, adopt, forget_garbage, garbage_files, retire, staging
from nearkin.catalogue.tables import jobs
from nearkin.engine.keys import KeyRequest
from nearkin.errors import Conflict, Misconfigured, Unavailable
from nearkin.indexes.store import Store
from nearkin.maintenance.backup import back_up, restore
from nearkin.maintenance.check import check_store
from nearkin.maintenance.opening import existing_store
from nearkin.settings import Settings
from nearkin.storage.files import s3 as s3_client
from nearkin.storage.files.base import SweptAway
from tests.faults.stocking import contents, stock
from tests.store.machine import explore
from tests.support.server import free_port, wait_until
from tests.support.stepped import NAME, SteppedEngine


def test_random_histories(open_replica, vectors):
    assert explore(open_replica(), vectors, "float32", histories=2)["steps"] > 20


def test_a_store_moves_from_sqlite_to_a_bucket_and_back(postgres, s3, tmp_path, vectors):
    small = SteppedEngine(tmp_path / "small", None)
    stock(small, vectors)
    rows = contents(small)
    back_up(small.store, tmp_path / "backup")
    small.close()

    shared = {"database_url": postgres.new_database(), "storage_url": s3.new_url()}
    settings = Settings(data_dir=tmp_path / "operator", max_cache_bytes=1, **shared)
    assert restore(tmp_path / "backup", settings).is_sound
    with pytest.raises(Conflict, match="already has indexes"):
        restore(tmp_path / "backup", settings)
    replica = SteppedEngine(tmp_path / "replica", **shared)
    assert contents(replica) == rows
    replica.run("train")
    replica.close()

    with existing_store(settings) as store:
        assert back_up(store, tmp_path / "again").is_sound
    assert list(settings.data_dir.iterdir()) == []
    back = SteppedEngine(tmp_path / "again", None)
    assert contents(back) == rows
    back.close()


def test_a_database_and_files_that_do_not_belong_together(open_replica, postgres, s3, tmp_path):
    first = open_replica()
    others = {"database_url": postgres.new_database(), "storage_url": s3.new_url()}
    open_replica(**others)
    in_a_folder = postgres.new_database()
    open_replica(database_url=in_a_folder, storage_url=None)
    for wrong in (
        {"storage_url": s3.new_url()},
        {"storage_url": others["storage_url"]},
        {"storage_url": None},
        {"database_url": in_a_folder},
    ):
        with pytest.raises(Misconfigured, match="is not this database's"):
            open_replica(**wrong)
    with pytest.raises(Misconfigured, match="belongs to another database"):
        open_replica(database_url=postgres.new_database())

    back_up(first.store, tmp_path / "backup")
    taken = {"database_url": postgres.new_database(), "storage_url": others["storage_url"]}
    with pytest.raises(Misconfigured, match="belongs to another database"):
        restore(tmp_path / "backup", Settings(data_dir=tmp_path / "operator", **taken))


def test_an_upload_that_ends_after_its_sweep_leaves_nothing(open_replica):
    replica = open_replica()
    store = replica.store
    with pytest.raises(SweptAway), staging(store.database, store.files, ["late"], None):
        abandon(store.database, ["late"])
        replica.sweep()
        store.files.write("late", [memoryview(b"data")], reserved=True)
        assert replica.files() == {"late"}
    assert replica.files() == set()


def sweep_an_hour_later(replica, monkeypatch):
    database = replica.store.database
    monkeypatch.setattr(database, "now", database.now + 3600)
    replica.sweep()


def test_a_write_that_timed_out_and_lands_after_its_sweep_leaves_nothing(open_replica, monkeypatch):
    replica = open_replica()
    store = replica.store
    with staging(store.database, store.files, ["late"], None):
        pass
    abandon(store.database, ["late"])
    replica.sweep()
    store.files.write("late", [memoryview(b"data")])
    assert check_store(store).strays == []
    with pytest.raises(SweptAway), store.database.write() as connection:
        adopt(connection, store.files, ["late"])

    sweep_an_hour_later(replica, monkeypatch)
    with store.database.read() as connection:
        assert (replica.files(), garbage_files(connection)) == (set(), [])


def test_a_backup_is_restored_into_its_own_store_and_no_sweep_takes_its_files(
    postgres, s3, tmp_path, vectors, monkeypatch
):
    shared = {"database_url": postgres.new_database(), "storage_url": s3.new_url()}
    with closing(SteppedEngine(tmp_path / "replica", **shared, api_key="admin")) as replica:
        stock(replica, vectors)
        rows = contents(replica)
        replica.keys.create(KeyRequest(access="read"))
        back_up(replica.store, tmp_path / "backup")
        replica.indexes.delete(NAME)
        sweep_an_hour_later(replica, monkeypatch)
        assert restore(tmp_path / "backup", Settings(data_dir=tmp_path / "own", **shared)).is_sound
        sweep_an_hour_later(replica, monkeypatch)
    with closing(SteppedEngine(tmp_path / "uncached", **shared)) as replica:
        assert contents(replica) == rows


def test_a_restore_forgets_what_a_sweep_under_way_lists_again(open_replica, postgres, monkeypatch):
    replica, database = open_replica(), open_replica().store.database
    with database.write() as connection:
        retire(database, connection, ["old"])

    def forget():
        with database.write() as connection:
            forget_garbage(connection)

    def remove_meanwhile(_keys):
        forgetting.append(pool.submit(forget))
        waiting = "SELECT count(*) FROM pg_locks WHERE NOT granted"
        wait_until(lambda: postgres.run_sql(waiting), what="the restore to wait for the sweep")

    monkeypatch.setattr(replica.store.files, "remove", remove_meanwhile)
    with ThreadPoolExecutor(1) as pool:
        forgetting = []
        sweep_an_hour_later(replica, monkeypatch)
    forgetting[0].result()
    with database.read() as connection:
        assert garbage_files(connection) == []


def test_those_who_queued_behind_a_failed_call_do_not_call_again(s3, monkeypatch, caplog):
    monkeypatch.setattr(s3_client, "_RETRY_SECONDS", 0)
    monkeypatch.setattr(s3_client, "_SILENT_SECONDS", 600)
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{free_port()}")
    client = s3_client.S3(s3.new_url())
    for _ in range(3):
        with pytest.raises(Unavailable, match="does not answer"):
            client.size("file")
    assert caplog.text.count("the object store failed") == 1


def test_a_job_waits_out_an_outage_and_keeps_its_turn(open_replica, vectors, monkeypatch):
    replica = open_replica()
    replica.create()
    first, second = (replica.request_import(["a"], vectors[:1], [{"turn": n}]) for n in (1, 2))
    worker, queue = open_replica(), replica.scheduler.queue
    with monkeypatch.context() as outage:
        outage.setattr(s3_client, "_RETRY_SECONDS", 0)
        outage.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{free_port()}")
        for wait in (1, 2, 4, 8):
            waiting = worker.attempt(worker.claim(first))
            assert (waiting.state, waiting.lease_expires - waiting.started_at >= wait) == (
                "queued",
                True,
            )
            assert queue.claimable([waiting, second], ["import"], waiting.started_at) is None
            with replica.store.database.write() as connection:
                connection.execute(update(jobs).values(lease_expires=None))
    assert worker.attempt(worker.claim(first)).state == "succeeded"


@pytest.mark.parametrize(
    ("variables", "error", "cause"),
    [
        ({"AWS_SECRET_ACCESS_KEY": "wrong"}, Unavailable, "SignatureDoesNotMatch"),
        ({"AWS_ACCESS_KEY_ID": "unknown"}, Unavailable, "InvalidAccessKeyId"),
        ({"AWS_ACCESS_KEY_ID": ""}, Misconfigured, "no keys"),
        ({"AWS_ENDPOINT_URL": "127.0.0.1:1"}, Misconfigured, "must start with"),
        ({"AWS_ENDPOINT_URL": "http://127.0.0.1:{}"}, Unavailable, "object store is unavailable"),
        ({"NEARKIN_STORAGE_URL": "s3://absent"}, Unavailable, "NoSuchBucket"),
        ({"NEARKIN_STORAGE_URL": "s3://key:secret@bucket"}, Misconfigured, "must look like s3://"),
        ({"NEARKIN_STORAGE_URL": "/var/lib/nearkin"}, Misconfigured, "must look like s3://"),
        ({"NEARKIN_DATABASE_URL": ""}, Misconfigured, "needs a Postgres database"),
        ({"NEARKIN_RAY_ADDRESS": "local"}, Misconfigured, "host:port"),
        (
            {"NEARKIN_RAY_ADDRESS": "127.0.0.1:1", "NEARKIN_STORAGE_URL": ""},
            Misconfigured,
            "needs NEARKIN_STORAGE_URL",
        ),
    ],
)
def test_a_wrong_setting_is_named(s3, tmp_path, monkeypatch, variables, error, cause):
    monkeypatch.setattr(s3_client, "_RETRY_SECONDS", 0)
    right = {
        "NEARKIN_DATA_DIR": str(tmp_path),
        "NEARKIN_DATABASE_URL": "postgresql://127.0.0.1:1/unused",
        "NEARKIN_STORAGE_URL": s3.new_url(),
    }
    for name, value in (right | variables).items():
        monkeypatch.setenv(name, value.format(free_port()))
    with pytest.raises(error, match=cause) as refusal:
        Store(Settings.from_environment()).files.marks()
    assert os.environ["AWS_SECRET_ACCESS_KEY"] not in str(refusal.value)
