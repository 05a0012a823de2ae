"""Text and sparse vectors on the command line, and in files."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support.server import ok

TERMS = [{"indices": [1, 8], "values": [0.5, 2.0]}, None, {"indices": [8], "values": [1.5]}]
TEXTS = ["TIME_WAIT sockets", "time to wait", "closed sockets"]


def stored(server, name):
    listing = server.http.post(f"/v1/indexes/{name}/vectors/list", json={"include_vector": True})
    return ok(listing)["items"]


def write_file(path, dense):
    rows = [
        {"id": f"r{n}", "text": TEXTS[n], "terms": TERMS[n]} | ({"vector": [1, n]} if dense else {})
        for n in range(3)
    ]
    if path.suffix == ".parquet":
        pq.write_table(pa.Table.from_pylist(rows), path)
    elif path.suffix == ".csv":
        cells = [{**row, "terms": row["terms"] and json.dumps(row["terms"])} for row in rows]
        pa.Table.from_pylist(cells).to_pandas().to_csv(path, index=False)
    else:  # as a request has them
        sent = [{"vectors": {"terms": row.pop("terms")}} | row for row in rows]
        path.write_text("".join(json.dumps(row) + "\n" for row in sent))


@pytest.mark.parametrize(
    ("source", "dense", "export"),
    [
        ("parquet", True, "jsonl"),
        ("csv", True, "parquet"),
        ("jsonl", False, "parquet"),
        ("parquet", False, "jsonl"),
        ("csv", False, "jsonl"),
    ],
)
def test_rows_go_in_and_out_whole(nearkin, server, name, tmp_path, source, dense, export):
    write_file(tmp_path / f"rows.{source}", dense)
    flags = "--text-field text --sparse terms"
    if not dense:
        nearkin(f"indexes create {name} {flags}")
    nearkin(f"import {name} rows.{source} {flags}")
    rows = stored(server, name)
    assert [row["metadata"] for row in rows] == [{"text": text} for text in TEXTS]
    assert [row.get("vectors", {}).get("terms") for row in rows] == TERMS

    assert "add --text-field=text" in nearkin(f"export {name} out.{export}").stderr
    nearkin(f"indexes delete {name} --yes")
    nearkin(f"import {name} out.{export} --text-field=text")
    assert stored(server, name) == rows
    assert [hit["id"] for hit in nearkin(f"search {name} --text time_wait --json")["hits"]] == [
        "r0"
    ]


def test_searches_and_settings(nearkin, name, tmp_path):
    write_file(tmp_path / "rows.jsonl", dense=True)
    nearkin(f"import {name} rows.jsonl --sparse terms")
    nearkin(f"indexes set {name} --text-field text --language english")
    assert "text, in english" in nearkin(f"indexes wait {name}").stdout
    first, second = nearkin(f"search {name} --text socket --id r2 -k 2 --json")["hits"]
    assert (first["id"], first["score"], second["id"]) == ("r2", 2, "r0")
    assert nearkin(f"search {name} --text socket --id r2 -k 1 --after 2 r2 --json")["hits"] == [
        second
    ]
    shown = nearkin(
        f"search {name} --using terms --vector '{json.dumps(TERMS[2])}' --explain"
    ).stdout
    assert shown.split()[:5] == ["id", "score", "text", "r0", "3.0000"]
    assert "2 postings" in " ".join(shown.split())


def test_a_file_of_text_alone_is_told_what_it_needs(nearkin, name, tmp_path):
    (tmp_path / "rows.csv").write_text("id,title\na,Crème brûlée\nb,Tea\n")
    said = nearkin(f"import {name} rows.csv --text-field title", 2).stderr
    assert "create an index with no dimension" in " ".join(said.split())
    nearkin(f"indexes create {name} --text-field title")
    nearkin(f"import {name} rows.csv")
    assert [hit["id"] for hit in nearkin(f"search {name} --text creme --json")["hits"]] == ["a"]


def test_a_bad_sparse_vector_in_a_file_is_refused_by_its_line(nearkin, server, name, tmp_path):
    nearkin(f"indexes create {name} --sparse terms")
    repeated = {"indices": [2, 2], "values": [1, 1]}
    for bad, status, cause in [(repeated, 1, "2 repeated"), ([1], 1, "Expected `object`")]:
        rows = [{"id": 1, "terms": TERMS[0]}, {"id": 2, "terms": bad}]
        (tmp_path / "bad.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        said = " ".join(nearkin(f"import {name} bad.jsonl", status).stderr.split())
        assert "line 2" in said
        assert cause in said
    assert stored(server, name) == []
