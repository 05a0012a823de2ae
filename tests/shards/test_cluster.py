"""One store, through a server that uses Ray and one that does not. The last tests kill nodes."""

import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pytest

from nearkin.catalogue.manifest import store_files
from nearkin.indexes.store import Store
from tests.faults.killing import send_signal
from tests.files.helpers import parquet
from tests.jobs.watching import answers
from tests.support.embeddings import exact_neighbours
from tests.support.fleet import cached_files, seen_from
from tests.support.server import b64, ok, wait_until

# Every eleventh row is deleted, and these are added again under other ids, to make ties.
TWINS = 40


@pytest.fixture(scope="module")
def store(fleet, embeddings):
    worker, api = fleet.worker(), fleet.api(audit_queries=False)
    index, rows = api.create(384, auto_train=False), embeddings.rows
    file = parquet({"vector": list(rows), "topic": embeddings.topics}, row_group_size=1000)
    assert api.finish(ok(index.post("imports?format=parquet", content=file), 202))["result"]
    index.train()
    assert index.call("vectors/delete", ids=list(range(0, len(rows), 11)))["deleted"] == 1000
    index.add(rows[1:TWINS], range(10**6 + 1, 10**6 + TWINS))
    index.settle()
    alone = seen_from(fleet.api(ray_address="", audit_queries=False), index)
    live = np.flatnonzero(np.arange(len(rows)) % 11)
    return SimpleNamespace(index=index, alone=alone, live=live, worker=worker)


@pytest.mark.parametrize("condition", [None, {"topic": {"$gt": 10}}, {"topic": 5}, {"topic": 99}])
def test_exact_answers_are_those_of_one_process(store, embeddings, condition):
    queries = np.vstack([embeddings.queries[:40], embeddings.rows[:TWINS]])
    for k in (1, 10, 700):
        options = {"exact": True, "filter": condition, "k": k}
        assert answers(store.index, queries, **options) == answers(store.alone, queries, **options)


@pytest.mark.parametrize("least_topic", [0, 20])
@pytest.mark.parametrize("k", [1, 10, 100])
def test_the_recall_target_is_met(store, embeddings, k, least_topic):
    kept = store.live[embeddings.topics[store.live] >= least_topic]
    truth = kept[exact_neighbours(embeddings.rows[kept], embeddings.queries, "cosine", k)]
    condition = {"topic": {"$gte": least_topic}}
    for index in (store.index, store.alone):  # the second is as if all nodes but one were lost
        assert index.recall(embeddings.queries, truth, k, filter=condition) >= 0.95
    [result] = store.index.search_many(embeddings.queries[:1], explain=True, k=k)
    assert result["explain"]["plan"] == "index"


def test_the_stages_choose_as_in_one_process(store, embeddings):
    twin = store.alone.search(embeddings.rows[1], k=1, exact=True, include_metadata=False)[0]
    for stage in ({"group_by": "topic", "group_size": 3}, {"diversity": 0.5}, {"after": twin}):
        for query in (embeddings.rows[1], *embeddings.queries[:3]):
            hits = store.index.search(query, exact=True, **stage)
            assert len(hits) >= 10
            assert hits == store.alone.search(query, exact=True, **stage)


def test_the_nodes_keep_to_a_namespace(store, embeddings):
    index, rows = store.index.server.create(32, auto_train=False), embeddings.rows[:6000, :32]
    owners = np.array(["a", "b", "a", ""])[np.arange(len(rows)) % 4]
    file = parquet({"id": np.arange(len(rows)) // 2, "vector": list(rows), "tenant": owners})
    index.post("imports?format=parquet&namespace_column=tenant", content=file)
    index.settle()
    index.train()
    ok(index.server.http.delete(f"{index.path}/namespaces?name=b"), 204)
    queries = embeddings.queries[:300, :32]
    assert index.search(queries[0], namespace="b") == []
    for name in ("a", ""):
        kept = np.flatnonzero(owners == name)
        truth = kept[exact_neighbours(rows[kept], queries, "cosine")] // 2
        assert index.recall(queries, truth, namespace=name, exact=True) > 0.999
        assert index.recall(queries, truth, namespace=name) >= 0.95
    index.drop()


def test_recall_is_measured_across_the_nodes(store, embeddings):
    assert 0.94 <= store.index.call("recall")["recall"] < 1
    queries = list(map(b64, embeddings.queries[:200]))
    assert store.index.call("recall", queries=queries, nprobe=1)["recall"] < 0.9


def test_vectors_come_from_the_nodes(store, embeddings):
    ids = store.live[::17].tolist()
    items = store.index.call("vectors/fetch", ids=ids)["items"]
    assert np.array_equal(np.float32([item["vector"] for item in items]), embeddings.rows[ids])
    by_id = {"id": ids[7], "exact": True, "include_vector": True, "max_distance": 0.6}
    assert store.index.call("search", **by_id) == store.alone.call("search", **by_id)

    patches = [{"id": row, "metadata": {"seen": True}} for row in ids[:50]]
    assert store.index.call("vectors/update", items=patches) == {"updated": 50}
    patch = {"filter": {"$id": {"$in": ids[40:60]}}, "metadata": {"again": 1}}
    assert store.index.call("vectors/update", **patch) == {"updated": 20}
    for route, asked in [("facets", {"field": "topic"}), ("list", {"order_by": "again"})]:
        assert store.index.call(f"vectors/{route}", **asked) == store.alone.call(
            f"vectors/{route}", **asked
        )
    [hit] = store.index.search(embeddings.rows[ids[9]], k=1)
    assert (hit["id"], hit["metadata"]["seen"]) == (str(ids[9]), True)
    store.index.settle()


def test_only_the_nodes_hold_codes_and_vectors(store, fleet, s3, ray_cluster, embeddings):
    store.index.search(embeddings.queries[0])
    for member in (store.index.server, store.worker):
        kinds = {name.rpartition(".")[2] for name in cached_files(member.data_dir)}
        assert kinds <= {"rows", "model"}
    with closing(Store(store.alone.server.settings())) as opened, opened.database.read() as reading:
        keys = [key for key in store_files(reading) if key.endswith((".codes", ".vectors"))]
    current = {key: size for key, size in s3.files(fleet.storage_url).items() if key in keys}
    for node in ray_cluster.nodes:
        held = sum(current.get(name, 0) for name in node.cached())
        assert 0 < held <= sum(current.values()) / 2


def test_an_index_of_codes_alone(store, embeddings):
    index = store.index.server.create(384, keep_vectors="none")
    index.add(embeddings.rows[:3000])
    index.train(bits=4)
    index.call("vectors/update", items=[{"id": 3, "metadata": {"a": 1}}])
    index.call("vectors/delete", ids=[4])
    assert index.server.finish(ok(index.post("compact"), 202))["state"] == "succeeded"
    index.settle()
    alone, options = seen_from(store.alone.server, index), {"include_vector": True, "nprobe": 9999}
    queries = embeddings.rows[:20]
    assert answers(index, queries, **options) == answers(alone, queries, **options)
    index.drop()


def test_a_node_is_killed_under_load(store, ray_cluster, embeddings):
    queries, done, answered = embeddings.queries[:50], threading.Event(), []
    right = answers(store.alone, queries, exact=True)

    def search(number):
        while not done.is_set():
            number = (number + 1) % len(queries)
            assert store.index.search(queries[number], exact=True) == right[number]
            answered.append(number)

    def await_answers():
        wanted = len(answered) + 100
        wait_until(lambda: len(answered) > wanted or any(c.done() for c in clients))

    with ThreadPoolExecutor(4) as pool:
        clients = [pool.submit(search, 10 * number) for number in range(4)]
        try:
            await_answers()
            ray_cluster.nodes[-1].kill()
            await_answers()
            newcomer = ray_cluster.add()
            wait_until(lambda: newcomer.cached() or any(c.done() for c in clients))
            await_answers()
        finally:
            done.set()
    for client in clients:
        client.result()
    assert newcomer.cached()


def test_a_node_that_hangs_is_passed_over(store, ray_cluster, embeddings):
    queries, hung = embeddings.queries[:5], ray_cluster.nodes[1].pids("Shard")
    assert hung
    send_signal(hung, signal.SIGSTOP)
    try:
        assert answers(store.index, queries, exact=True) == answers(
            store.alone, queries, exact=True
        )
    finally:
        send_signal(hung, signal.SIGCONT)


def test_a_server_stops_cleanly_and_without_the_head_refuses(store, ray_cluster, embeddings):
    server, search = store.index.server, {"vector": b64(embeddings.queries[0])}
    server.stop()
    assert server.process.returncode == 0
    ray_cluster.nodes[0].kill()
    server.start()
    refusal = store.index.post("search", search)
    assert (refusal.status_code, "cannot be joined" in refusal.text) == (503, True)
    store.index.add(embeddings.queries[:1], ["still taken"])
    assert store.index.call("vectors/count") == store.alone.call("vectors/count")
