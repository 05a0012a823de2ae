import pickle
from contextlib import closing

import numpy as np
import pytest

import nearkin
from nearkin import Client
from nearkin.client import Conflict, Invalid, JobFailed, NotFound, TimedOut
from tests.support.damage import break_compaction
from tests.support.server import Index
from tests.support.stepped import NAME, SteppedEngine


def test_samples_training_and_recall(connect, name, embeddings):
    client, rows = connect(batch_bytes=50_000), embeddings.rows[:600, :32]
    index = client.create_index(name, 32, "l2", target_recall=0.9)
    assert index.add_samples(rows) == 600
    index.upsert(range(600), rows)

    seen = []
    job = client.wait(index.train(wait=False, quantizer="pq", code_bytes=8), watch=seen.append)
    assert (job.state, job.result["code_bytes"]) == ("succeeded", 8)
    assert seen[-1] == job == client.job(job.id) == client.jobs(name, kind="train")[0]

    about = index.settle()
    assert (about.model.trained_on, about.unindexed, about.target_recall) == ("samples", 0, 0.9)
    assert index.model()["rotation"].shape == (32, 32)
    measured = index.recall(embeddings.queries[:100, :32], k=5)
    assert (measured.queries, measured.k) == (100, 5)
    assert measured.recall >= 0.85
    [compared] = index.compare([{"quantizer": "pq", "code_bytes": 4}]).result["candidates"]
    assert compared["code_bytes"] == 4
    index.delete_samples()
    assert index.configure(target_recall=0.99).samples == 0
    assert index.describe().target_recall == 0.99


def test_upkeep_is_listed_apart_from_the_jobs_that_were_asked_for(client, name):
    index = client.create_index(name, 2)
    index.upsert(range(200), [[1, 0]] * 200)
    index.settle()
    asked = index.compact()
    assert client.jobs(name, automatic=False) == [asked]
    assert client.jobs(name, automatic=True)[-1].kind == "flush"
    assert asked not in client.jobs(name, automatic=True)


def test_files_are_streamed_and_a_bad_one_fails_its_job(client, name, tmp_path, embeddings):
    index, shares = client.create_index(name, 384), []
    np.save(tmp_path / "rows.npy", embeddings.rows[:1500])
    assert index.import_file(tmp_path / "rows.npy", progress=shares.append).result["rows"] == 1500
    assert len(shares) == 3 and shares == sorted(shares) and shares[-1] == 1
    assert index.fetch([1499]).vectors.tobytes() == embeddings.rows[1499].tobytes()
    assert index.import_samples(str(tmp_path / "rows.npy")) == 1500

    (tmp_path / "short").write_text('{"id": "a", "vector": [1, 2]}\n')
    with pytest.raises(JobFailed, match=r"the import job failed: .*384") as raised:
        index.import_file(tmp_path / "short", format="jsonl")
    assert pickle.loads(pickle.dumps(raised.value)).job.state == "failed"


def test_a_files_options_are_heeded_and_checked(client, name, tmp_path):
    index, file = client.create_index(name, 2), tmp_path / "rows.csv"
    file.write_text('id,vector,zip,secret\na,"[1, 2]",1234,hunter2\n')
    index.import_file(file, ignore="secret", text_column=["zip"], header=None)
    assert index.fetch(["a"])[0].metadata == {"zip": "1234"}
    with pytest.raises(Invalid, match="ignored"):
        index.import_file(file, ignored=["zip"])


def test_indexes_and_aliases(client, name):
    client.create_index(name, 2)
    with pytest.raises(Conflict):
        client.create_index(name, 2)
    client.create_index(name, 2, exist_ok=True)
    client.set_alias(f"{name}.live", name)
    assert client.index(f"{name}.live").describe().name == name
    assert client.aliases()[f"{name}.live"] == name
    client.delete_alias(f"{name}.live")
    assert f"{name}.live" not in client.aliases()
    assert [index.aliases for index in client.indexes() if index.name == name] == [[]]
    client.delete_index(name)
    with pytest.raises(NotFound, match=name):
        client.index(name).count()
    with pytest.raises(NotFound):
        client.jobs("")


@pytest.mark.parametrize("kind", ["blocking", "local"])
def test_waiting_ends_at_the_timeout_or_the_cancel(kind, start_server, embeddings, monkeypatch):
    monkeypatch.setenv("NEARKIN_BACKGROUND_WORKER", "false")
    is_local = kind == "local"
    with (
        nearkin.open() if is_local else Client(start_server(background_worker=False).url) as client
    ):
        index = client.create_index("idle", 384)
        index.add_samples(embeddings.rows[:300])
        job = index.train(wait=False)
        with pytest.raises(TimedOut, match="still queued"):
            client.wait(job, timeout=0.1)
        with pytest.raises(TimedOut, match="pending"):
            index.settle(timeout=0)
        assert client.cancel(job).has_ended
        with pytest.raises(JobFailed, match="the train job was cancelled"):
            client.wait(job)


def test_settle_raises_the_error_of_upkeep_that_failed(client, server, name):
    index = client.create_index(name, 2)
    mend = break_compaction(Index(server, name))
    about = index.describe()
    error = about.last_error
    assert (about.pending_jobs, error.kind, "is damaged" in error.message) == (1, "compact", True)
    assert (error.retry_at - error.failed_at).total_seconds() == pytest.approx(120, abs=0.01)
    with pytest.raises(JobFailed, match=r"the compact job failed: .* is damaged") as raised:
        index.settle()
    assert raised.value.job.id == error.job

    mend()
    index.compact()
    assert index.settle().last_error is None


def test_settle_waits_for_one_retry_of_a_flush(start_server):
    """With no worker, the test ends each flush itself."""
    server = start_server(background_worker=False)
    with Client(server.url) as client, closing(SteppedEngine(server.data_dir, None)) as local:
        index = client.create_index(NAME, 2)
        index.upsert(range(200), [[1, 0]] * 200)

        def cancel_a_flush(_=None):
            local.cancel(local.request("flush"))

        for _ in range(4):  # the retry is now 8 s away
            cancel_a_flush()
        with pytest.raises(TimedOut, match=r"the last flush job did not succeed \(.* cancelled"):
            index.settle(timeout=0)
        with pytest.raises(JobFailed, match="the flush job was cancelled"):
            index.settle(until=cancel_a_flush)
        settled = index.settle(until=lambda _: not local.run("flush"))
        assert (settled.pending_jobs, settled.last_error) == (0, None)


def test_the_indexes_come_by_prefix_and_in_pages(client, name):
    names = [f"{name}-{number}" for number in range(3)]
    for each in names:
        client.create_index(each, 2)
    first = client.indexes(name, limit=2)
    rest = client.indexes(name, cursor=first.cursor)
    assert ([index.name for index in first + rest], len(first), rest.cursor) == (names, 2, None)
    assert set(names) <= {index.name for index in client.indexes()}
    for each in names:
        client.delete_index(each)
