"""Writes tests/data/stores/VERSION.tar.xz: a data folder, and what must be read from it.

Run it once for each release that changes the tables or the files, and keep every earlier archive:

    python -m tests.data.make_store
"""

import json
import tarfile
from contextlib import closing
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from nearkin.engine.store_requests import NewIndex
from nearkin.maintenance.backup import back_up
from nearkin.quantize.methods import METHODS
from tests.support.embeddings import load_embeddings
from tests.support.server import Index, Server, ok
from tests.support.stepped import CHEAP_TRAINING, DIMENSION, SteppedEngine

STORES = Path(__file__).with_name("stores")
FILTER = {"about.topic": {"$gte": 10}, "tags": "odd"}
# Each index's name, its settings, and its training.
_INDEXES = {
    "untrained": ({}, None),
    "halves": ({"keep_vectors": "float16"}, {"partition": "multi_index", "lists": 4}),
    "codes": ({"keep_vectors": "none", "metric": "l2"}, {"subquantizers": 4, "bits": 8}),
    **{name: ({}, {"quantizer": name}) for name in METHODS},
    "anisotropic": ({"metric": "dot"}, {"quantizer": "anisotropic"}),
}


def observe(server, name, queries):
    """All that a client can read of an index."""
    index = Index(server, name)
    described = index.describe()
    kept = "dimension", "metric", "keep_vectors", "count", "unindexed", "samples", "aliases"
    estimates = index.search_many(queries, k=1000, rerank=0, include_metadata=False)
    return {
        "index": {key: described[key] for key in kept},
        "quantizer": described["model"] and described["model"]["quantizer"],
        "rows": index.call("vectors/list", limit=1000, include_vector=True)["items"],
        "matching": [
            row["id"] for row in index.call("vectors/list", limit=1000, filter=FILTER)["items"]
        ],
        "estimates": [{hit["id"]: hit["distance"] for hit in found["hits"]} for found in estimates],
    }


def _fill(local, name, settings, training):
    embeddings = load_embeddings()
    vectors = embeddings.rows[:, :DIMENSION]

    def add(ids, start):
        rows = range(start, start + len(ids))
        metadata = [
            {"about": {"topic": int(embeddings.topics[row])}, "tags": ["row", "odd"][: 1 + row % 2]}
            for row in rows
        ]
        local.upsert(ids, vectors[start : rows.stop], metadata, name)

    local.indexes.create(NewIndex(name=name, dimension=DIMENSION, auto_train=False, **settings))
    index = local.store.record(name)
    local.samples.add(index, vectors[-300:])
    add([*range(40), "naïve/名前", 2**53 + 1], 0)
    if training:
        local.run("train", name=name, **dict.fromkeys(CHEAP_TRAINING) | {"seed": 0} | training)
    else:
        local.run("flush", name=name)
    add(range(35, 50), 100)
    local.delete([1, 2, 36], name)
    local.run("flush", name=name)
    add([3, 45, "late"], 200)
    local.delete([4, 46], name)
    local.update([5], [{"note": 1.5}], name)
    local.indexes.set_alias(f"{name}.live", name)


def main():
    queries = load_embeddings().queries[:2, :DIMENSION]
    with TemporaryDirectory() as scratch:
        folder, kept = Path(scratch) / "data", Path(scratch) / "kept"
        with closing(SteppedEngine(folder, None)) as local:
            for name, (settings, training) in _INDEXES.items():
                _fill(local, name, settings, training)
            job = local.request_import(["imported"], np.ones((1, DIMENSION)), [{}], "untrained")
            back_up(local.store, kept / "data")
        with Server(folder, background_worker=False) as server:
            indexes = {name: observe(server, name, queries) for name in _INDEXES}
            job = ok(server.http.get(f"/v1/jobs/{job.id}"))
        expected = {"queries": queries.tolist(), "indexes": indexes, "import": job}
        (kept / "expected.json").write_text(json.dumps(expected))
        STORES.mkdir(exist_ok=True)
        with tarfile.open(STORES / f"{version('nearkin')}.tar.xz", "w:xz") as archive:
            for path in sorted(kept.iterdir()):
                archive.add(path, path.name)


if __name__ == "__main__":
    main()
