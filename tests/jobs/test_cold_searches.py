"""Searches through a real server whose vectors are not in the page cache."""

from tests.support.cold import disk_bytes_read, evict, on_a_disk
from tests.support.server import Server, b64


def test_they_read_little_and_never_on_the_event_loop(embeddings):
    queries = list(map(b64, embeddings.queries[:11]))
    with on_a_disk() as folder, Server(folder / "data", audit_queries=False) as server:
        index = server.create(384, auto_train=False)
        index.add(embeddings.rows[:4000])
        index.train(quantizer="pq", bits=4, subquantizers=192)
        index.settle()
        warm = [index.call("search", vector=query, k=3)["hits"] for query in queries]
        server.stop()  # mapped pages cannot be evicted
        evict((server.data_dir / "files").glob("*.vectors"))
        server.start()
        index.call("search", vector=queries[0], k=3)  # opens the index

        pid = server.process.pid
        process, loop = pid, f"{pid}/task/{pid}"
        before = {task: disk_bytes_read(task) for task in (process, loop)}
        cold = [index.call("search", vector=query, k=3, explain=True) for query in queries[1:]]
        read = {task: disk_bytes_read(task) - earlier for task, earlier in before.items()}
    needed = embeddings.rows[0].nbytes * sum(answer["explain"]["rows_reranked"] for answer in cold)
    assert [answer["hits"] for answer in cold] == warm[1:]
    assert read[loop] == 0 < read[process] <= 10 * needed
