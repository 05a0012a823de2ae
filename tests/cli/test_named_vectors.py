"""Named dense vectors on the command line, and in files."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.cli.test_text import stored
from tests.support.server import ok

IMAGES = [None, [0.5, 2.0, 0.0], [1.0, 0.0, 0.25]]


@pytest.mark.parametrize(
    ("source", "has_unnamed", "export"),
    [("parquet", True, "jsonl"), ("csv", True, "parquet"), ("jsonl", False, "parquet")],
)
def test_rows_go_in_and_out_whole(nearkin, server, name, tmp_path, source, has_unnamed, export):
    rows = [
        {"id": f"r{n}", "image": IMAGES[n]} | ({"vector": [1, n]} if has_unnamed else {})
        for n in range(3)
    ]
    path, flags = tmp_path / f"rows.{source}", "--dense image=3,dot"
    if source == "parquet":
        pq.write_table(pa.Table.from_pylist(rows), path)
    elif source == "csv":
        pa.Table.from_pylist(rows).to_pandas().to_csv(path, index=False)
    else:
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
        nearkin(f"indexes create {name} {flags}")
    nearkin(f"import {name} {path.name} {flags}")
    assert [item.get("vectors", {}).get("image") for item in stored(server, name)] == IMAGES

    nearkin(f"export {name} out.{export}")
    nearkin(f"import {name}-copy out.{export}")
    assert stored(server, f"{name}-copy") == stored(server, name)
    copy = ok(server.http.get(f"/v1/indexes/{name}-copy/schema"))
    server.http.delete(f"/v1/indexes/{name}-copy")
    assert copy | {"name": name} == ok(server.http.get(f"/v1/indexes/{name}/schema"))


@pytest.mark.parametrize("vector_name", ["title", "metadata"])
def test_a_vector_may_have_the_name_of_a_column(nearkin, server, name, tmp_path, vector_name):
    row = {"id": "a", "vector": [1, 0], "vectors": {vector_name: [0, 2]}}
    if vector_name == "title":
        (tmp_path / "rows.jsonl").write_text(json.dumps(row | {"title": "Emma"}))
        nearkin(f"import {name} rows.jsonl --dense title=2")
    else:
        nearkin(f"indexes create {name} --dimension 2 --dense metadata=2")
        items = [row | {"metadata": {"title": "Emma"}}]
        ok(server.http.post(f"/v1/indexes/{name}/vectors", json={"items": items}))
    nearkin(f"export {name} out.jsonl")
    nearkin(f"import {name} out.jsonl")
    assert stored(server, name) == [row | {"metadata": {"title": "Emma"}}]


def test_commands_name_one(nearkin, server, name, tmp_path):
    np.save(tmp_path / "rows.npy", np.random.default_rng(0).random((400, 8)))
    for command in [
        "import {} rows.npy",
        "samples add {} rows.npy",
        "train {} --lists 4",
        "indexes set {} --target-recall 0.9",
        "recall {} --queries rows.npy --at-least 0.9",
        "search {} --queries rows.npy -k 1",
        "search {} --id 3 --after 0 3",
    ]:
        nearkin(command.format(name) + " --using image")
    image = ok(server.http.get(f"/v1/indexes/{name}"))["vectors"]["image"]
    assert (image["count"], image["samples"], image["target_recall"]) == (400, 400, 0.9)
    assert image["model"]["lists"] == 4
