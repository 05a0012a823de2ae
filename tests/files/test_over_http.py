import gzip
import io
import socket

import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from tests.api.helpers import refusal
from tests.files.helpers import npy, parquet, vecs
from tests.support.server import Server, ok, wait_until

CSV = "id,x,y\na,1,2\n"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """On SQLite alone: test_import_job.py has what touches the database."""
    limits = {"max_body_bytes": 4000, "max_upload_bytes": 2**21, "max_metadata_bytes": 500}
    with Server(tmp_path_factory.mktemp("files") / "data", max_samples=9000, **limits) as running:
        yield running
        wait_until(lambda: not uploads(running), 30, "the uploads to be swept")
    assert "Traceback" not in running.log.read_text()


def uploads(server):
    return list((server.data_dir / "files").glob("*.upload*"))


def imported(index, content, **query):
    return index.server.finish(ok(index.post("imports", content=content, params=query), 202))


def hdf5(**dataset):
    with h5py.File(file := io.BytesIO(), "w") as opened:
        opened.create_dataset("train", **dataset)
    return file.getvalue()


@pytest.mark.parametrize("kind", ["parquet", "csv", "jsonl", "hdf5", "fvecs"])
def test_a_file_becomes_searchable_rows(server, embeddings, kind):
    vectors, topics = embeddings.rows[:120], embeddings.topics[:120]
    frame = pd.DataFrame({"id": range(120), "embedding": vectors.tolist(), "topic": topics})
    content = {
        "parquet": frame.to_parquet,
        "csv": frame.to_csv,
        "jsonl": lambda: frame.to_json(orient="records", lines=True, double_precision=15),
        "hdf5": lambda: hdf5(data=vectors),
        "fvecs": lambda: vecs(vectors),
    }[kind]()
    index = server.create(384)
    job = imported(index, content, format=kind)
    assert (job["kind"], job["state"], job["result"]["rows"]) == ("import", "succeeded", 120)
    (hit,) = index.search(vectors[7], k=1, include_vector=True)
    assert (hit["id"], hit["vector"]) == ("7", vectors[7].tolist())
    if kind not in ("hdf5", "fvecs"):
        count = index.call("vectors/count", filter={"topic": int(topics[7])})["count"]
        assert count == (topics == topics[7]).sum()


def test_samples_take_files_and_options(server):
    index = server.create(2)

    def send(content, **query):
        return index.post("samples", content=content, params=query)

    table = "a;b;c;d\n" + "1;2;3;4\n" * 8700
    assert ok(send(table, format="csv", vector_column="c..d")) == {"samples": 8700}
    assert "row 2 of the .fvecs" in refusal(send(vecs([[1, 2], [3, 4], [0, 0]]), format="fvecs"))
    assert "over the limit of 9000" in refusal(send(npy(np.ones((301, 2))), format="npy"))
    assert "format=" in refusal(send(CSV, id_column="id"))
    assert index.describe()["samples"] == 8700


def test_a_retry_with_the_same_key_is_the_same_job(server):
    index = server.create(2)

    def send(content, kind="npy"):
        return index.post(
            f"imports?format={kind}", content=content, headers={"Idempotency-Key": "k"}
        )

    content = npy(np.eye(2))
    first = server.finish(ok(send(content), 202))
    assert ok(send(iter([content[:9], content[9:]])), 202) == first
    refusal(send(npy(-np.eye(2))), 409)
    refusal(send(content, "fvecs"), 409)
    assert index.describe()["count"] == 2


def test_a_bad_request_is_refused_before_any_job(server):
    index = server.create(2)
    for query, content, status, cause in [
        ("", CSV, 422, "format="),
        ("format=xlsx", CSV, 422, "not a known format"),
        ("format=csv&id_colum=id", CSV, 422, "id_colum"),
        ("format=csv", "", 422, "empty"),
        ("format=csv", bytes(2**21 + 1), 413, str(2**21)),
        ("format=csv", iter([bytes(2**20)] * 2 + [b"x"]), 413, str(2**21)),
    ]:
        assert cause in refusal(index.post(f"imports?{query}", content=content), status)
    refusal(server.http.post("/v1/indexes/absent/imports?format=csv", content=CSV), 404)
    assert ok(server.http.get("/v1/jobs", params={"index": index.name})) == {"jobs": []}


def test_an_upload_that_breaks_off_imports_nothing(server):
    index = server.create(2)
    wait_until(lambda: not uploads(server), 30)
    with socket.create_connection(("127.0.0.1", server.port)) as connection:
        head = f"POST {index.path}/imports?format=csv HTTP/1.1\r\nHost: localhost\r\n"
        connection.sendall(f"{head}Content-Length: 999\r\n\r\n{CSV}".encode())
        wait_until(lambda: uploads(server), 30)
    wait_until(lambda: not uploads(server), 30)
    assert ok(server.http.get("/v1/jobs", params={"index": index.name})) == {"jobs": []}


def test_rows_that_the_index_cannot_take_fail_the_job(server):
    index = server.create(2, keep_vectors="float16")
    for kind, content, cause in [
        ("npy", npy(np.ones((1, 3))), "has 3 values, but this index has dimension 2"),
        ("npy", npy([[1, 2], [1, 70_000]]), "row 1 of the .npy file has a value beyond"),
        ("jsonl", f'{{"id": "{"x" * 513}", "vector": [1, 2]}}', "id of line 1 is 513 bytes"),
        ("jsonl", f'{{"t": "{"x" * 500}", "vector": [1, 2]}}', "metadata of line 1 is 508 bytes"),
        ("csv", npy([[1, 2]]), "format=npy"),
    ]:
        job = imported(index, content, format=kind)
        assert job["state"] == "failed"
        assert cause in job["error"]
    assert index.describe()["count"] == 0


def test_a_small_file_that_expands_without_end_is_refused(server):
    index, count = server.create(2), 2_200_000
    ones = pa.FixedSizeListArray.from_arrays(np.ones(2 * count, np.int8), 2)
    for kind, content, cause in [
        ("csv.gz", gzip.compress(b"1,2\n" * 2**18) * 1000, "expands to over"),
        ("hdf5", hdf5(shape=(10**12, 2), dtype="f4", chunks=(64, 2), fillvalue=1), "expands to"),
        ("parquet", parquet({"vector": ones}), "expands to over"),
        ("csv", "x,y," + "name" * 2**17 + "\n1,2,t" * 8000, "expands to over"),
    ]:
        assert cause in refusal(index.post(f"samples?format={kind}", content=content))
