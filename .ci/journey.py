"""What every way of installing Nearkin must be able to do."""

import io

import pyarrow as pa
import pyarrow.parquet as pq

from tests.support.embeddings import exact_neighbours, load_embeddings
from tests.support.server import ok


def write_search_restart_read(server):
    """Training is part of it, so that the worker and the native engine run too."""
    embeddings = load_embeddings()
    rows, queries = embeddings.rows[:4000], embeddings.queries[:50]
    with server:
        index = server.create(rows.shape[1], metric="cosine")
        index.add(rows, metadata=[{"row": row} for row in range(len(rows))])
        index.train()
        assert index.settle()["unindexed"] == 0
        assert index.recall(queries, exact_neighbours(rows, queries, "cosine")) >= 0.9
        found = index.search(queries[0])
        import_a_file(server, queries)
        assert "<title>" in server.http.get("/").text
        assert server.http.get("/console/main.js").status_code == 200
    assert server.process.returncode == 0, server.log.read_text()

    with server:
        assert index.describe()["count"] == len(rows)
        assert index.search(queries[0]) == found
        assert index.call("vectors/fetch", ids=["7"])["items"][0]["metadata"] == {"row": 7}
    assert "Traceback" not in server.log.read_text()


def import_a_file(server, vectors):
    file, index = io.BytesIO(), server.create(vectors.shape[1])
    pq.write_table(pa.table({"vector": list(vectors)}), file)
    job = server.finish(ok(index.post("imports?format=parquet", content=file.getvalue()), 202))
    assert job["state"] == "succeeded", job
    assert index.search(vectors[7], k=1)[0]["id"] == "7"
