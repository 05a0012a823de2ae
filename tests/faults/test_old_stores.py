"""What any release has written, every later one must open whole."""

import json
import signal
import subprocess
import sys
from contextlib import closing

import pytest

from nearkin.catalogue.indexes import read_indexes
from nearkin.catalogue.manifest import read_summaries
from nearkin.maintenance.backup import restore
from nearkin.maintenance.index_restore import restore_index
from nearkin.settings import Settings
from nearkin.storage.container import FORMAT_VERSION
from tests.data.make_store import STORES, observe
from tests.support.server import Index, ok
from tests.support.stepped import SteppedEngine


def assert_same(found, expected):
    """But for rounding in what is computed from codes, which differs between processors."""
    for estimates in expected["estimates"]:
        assert found["estimates"].pop(0) == pytest.approx(estimates, abs=1e-4)
    is_decoded = expected["index"]["keep_vectors"] == "none"
    rows = [
        row | {"vector": pytest.approx(row["vector"], rel=0, abs=1e-5 * is_decoded)}
        for row in expected["rows"]
    ]
    assert found == expected | {"rows": rows, "estimates": []}


@pytest.fixture(params=sorted(STORES.iterdir()), ids=lambda path: path.name)
def expected(request, tmp_path):
    """Unpacks a release's folder as `data`, and gives what must be read from it."""
    subprocess.run(["tar", "-xf", request.param, "--no-same-owner", "-C", tmp_path], check=True)
    return json.loads((tmp_path / "expected.json").read_text())


def assert_whole(server, expected):
    for name, index in expected["indexes"].items():
        assert_same(observe(server, f"{name}.live", expected["queries"]), index)


def format_versions(local):
    """Of the segments, by the catalogue and by their files."""
    with local.store.database.read() as connection:
        stored = [
            (i.id, s) for i in read_indexes(connection) for s in read_summaries(connection, i.id)
        ]
    keys = [key for index_id, summary in stored for key in summary.files(index_id)]
    in_files = {local.store.files.open(key).version for key in keys}
    return in_files | {summary.format_version for _, summary in stored}


def test_a_data_folder_of_an_earlier_release(expected, start_server):
    server = start_server(background_worker=False)
    assert_whole(server, expected)

    # It can also be worked on: its import finishes, its rows are rewritten, its samples trained on.
    with closing(SteppedEngine(server.data_dir, None)) as local:
        local.attempt(local.claim(next(job for job in local.due() if job.kind == "import")))
        local.settle(most_jobs=50)
        assert local.delete(["imported"], "untrained") == 1
        assert format_versions(local) == {FORMAT_VERSION}
        local.run("train", name="untrained")
    assert ok(server.http.get(f"/v1/jobs/{expected['import']['id']}"))["state"] == "succeeded"
    for name, index in expected["indexes"].items():
        listed = Index(server, name).call("vectors/list", limit=1000)["items"]
        assert [(r["id"], r["metadata"]) for r in listed] == [
            (row["id"], row["metadata"]) for row in index["rows"]
        ]
    assert server.run("check").returncode == 0


def test_it_is_whole_after_kills_in_the_middle_of_its_upgrade(expected, start_server, tmp_path):
    def upgrade(step, count):
        command = [sys.executable, "-m", "tests.faults.upgrading", tmp_path / "data", step, count]
        return subprocess.run(list(map(str, command)), timeout=120).returncode

    assert upgrade("ALTER TABLE", 1) == upgrade("UPDATE alembic_version", 1) == -signal.SIGKILL
    server = start_server(background_worker=False)
    assert_whole(server, expected)
    for step in (".vectors", "DELETE FROM segments"):
        assert upgrade(step, 3) == -signal.SIGKILL
        assert_whole(server, expected)

    with closing(SteppedEngine(server.data_dir, None)) as local:
        assert format_versions(local) == {1, FORMAT_VERSION}
        local.jobs.cancel(expected["import"]["id"])  # which its index's upkeep would wait for
        assert upgrade("no step", 1) == 0
        assert format_versions(local) == {FORMAT_VERSION}
    assert_whole(server, expected)
    assert server.run("check").returncode == 0


def test_its_backup_is_restored_onto_postgres(expected, start_server, postgres, tmp_path):
    backup, url = (tmp_path / "data").rename(tmp_path / "backup"), postgres.new_database()
    assert restore(backup, Settings(data_dir=tmp_path / "data", database_url=url)).is_sound
    assert_whole(start_server(url, background_worker=False), expected)


def test_each_index_of_its_backup_is_restored_into_a_live_store(expected, start_server, tmp_path):
    backup = (tmp_path / "data").rename(tmp_path / "backup")
    server = start_server(background_worker=False)
    with closing(SteppedEngine(server.data_dir, None)) as local:
        for name in expected["indexes"]:
            restore_index(backup, name, local.store)
            local.indexes.set_alias(f"{name}.live", name)
        assert_whole(server, expected)
        local.settle(most_jobs=50)
        assert format_versions(local) == {FORMAT_VERSION}
