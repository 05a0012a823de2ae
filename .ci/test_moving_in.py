"""The recipes of docs/moving-in.md, run as they are written, with the real programs."""

import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import faiss
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from nearkin import Client
from tests.support.postgres import Cluster, run_sql
from tests.support.server import Server

ROOT, PROGRAMS = Path(__file__).parents[1], Path(sys.executable).parent
COUNT = 1100  # over one page
VECTORS = np.random.default_rng(0).normal(size=(COUNT, 8)).astype(np.float32)
FIELDS = [{"zip": f"{n:05}", "n": n, "note": 'é "a"\\\n\t'} for n in range(COUNT)]
NO_TELEMETRY = {"ANONYMIZED_TELEMETRY": "False"}


def blocks(heading):
    section = (ROOT / "docs" / "moving-in.md").read_text().split(f"## {heading}\n")[1]
    return dict(re.findall(r"(?s)```(\w+)\n(.*?)```", section.partition("\n## ")[0]))


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("moving") / "data") as running:
        yield running


@pytest.fixture(scope="module")
def tools():
    """Apart from CI's other programs, where this Postgres would hide Debian's."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)  # for the user postgres
        wanted = ["--override-channels", "-c", "conda-forge", "postgresql", "pgvector", "uv"]
        subprocess.run(["micromamba", "create", "-yq", "-p", f"{folder}/env", *wanted], check=True)
        yield Path(folder, "env", "bin")


@pytest.fixture(scope="module")
def peers_python(tools, tmp_path_factory):
    folder, uv = tmp_path_factory.mktemp("peers"), [tools / "uv", "--quiet"]
    subprocess.run([*uv, "venv", "--python", sys.executable, folder], check=True)
    wanted = ["--python", folder, "-r", ROOT / "requirements" / "moving-in.txt"]
    subprocess.run([*uv, "pip", "install", *wanted], check=True)
    return folder / "bin" / "python"


@pytest.fixture
def index(server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(PROGRAMS), prepend=os.pathsep)
    monkeypatch.setenv("NEARKIN_URL", server.url)
    Path("given.json").write_text(json.dumps({"vectors": VECTORS.tolist(), "fields": FIELDS}))
    with Client(server.url) as client:
        yield client.index("docs")
        client.delete_index("docs")


def python(program, code):
    """With no network, so that nothing can be reported to a vendor."""
    command = ["unshare", "--net", program, "-c", code]
    subprocess.run(command, env=os.environ | NO_TELEMETRY, check=True)


def fill(program, code):
    python(program, f"import json; globals().update(json.load(open('given.json')))\n{code}")


def sh(code):
    subprocess.run(["bash", "-euo", "pipefail", "-c", code], check=True)


def check_rows(index, ids, fields, vectors=VECTORS, using=None, namespace=None):
    rows = {r.id: r for page in index.pages(include_vector=True, namespace=namespace) for r in page}
    assert rows.keys() == set(map(str, ids))
    in_order = [rows[str(id)] for id in ids]
    assert [row.metadata for row in in_order] == fields
    stored = [row.vectors[using] if using else row.vector for row in in_order]
    np.testing.assert_allclose(stored, vectors, atol=1e-6)


@pytest.mark.parametrize(
    "kind", ["HNSW8", "IDMap,Flat", "IVF4,Flat", "IDMap2,IVF4,Flat", "IVF4,PQ8x4fs"]
)
def test_faiss(index, kind):
    old, ids = faiss.index_factory(8, kind), np.arange(COUNT)
    old.train(VECTORS)
    if kind == "HNSW8":
        old.add(VECTORS)
    else:
        old.add_with_ids(VECTORS, ids := 10**12 - 7 * ids)
    faiss.write_index(old, "docs.faiss")
    exec(blocks("FAISS")["python"], {})
    sh(blocks("FAISS")["sh"])
    kept = old.pq.decode(old.pq.compute_codes(VECTORS)) if "PQ" in kind else VECTORS
    check_rows(index, ids, [{}] * COUNT, kept)
    assert index.schema().metric == "l2"


def test_chroma(index, peers_python):
    fill(
        peers_python,
        "import chromadb; ids = [f'k{n}' for n in range(len(vectors))]\n"
        "docs = chromadb.PersistentClient('chroma').create_collection('docs')\n"
        "docs.add(ids, vectors, [None, *fields[1:]], documents=ids)",
    )
    python(peers_python, blocks("Chroma")["python"])
    sh(blocks("Chroma")["sh"])
    ids = [f"k{n}" for n in range(COUNT)]
    check_rows(
        index, ids, [f | {"documents": i} for f, i in zip([{}, *FIELDS[1:]], ids, strict=True)]
    )


@pytest.mark.parametrize("is_named", [False, True])
def test_qdrant(index, peers_python, is_named):
    fill(
        peers_python,
        "from qdrant_client import QdrantClient, models as m; old = QdrantClient(path='qdrant')\n"
        "space, more = m.VectorParams(size=8, distance='Dot'), {}\n"
        f"if {is_named}:\n"
        "    space = {'text': space, 'image': space}\n"
        "    sparse = m.SparseVector(indices=[3], values=[2])\n"
        "    vectors = [{'text': v, 'image': v[::-1], 'splade': sparse} for v in vectors]\n"
        "    more = {'sparse_vectors_config': {'splade': m.SparseVectorParams()}}\n"
        "old.create_collection('docs', space, **more)\n"
        "points = enumerate(zip(vectors, fields))\n"
        "old.upsert('docs', [m.PointStruct(id=n, vector=v, payload=f) for n, (v, f) in points])\n"
        "old.close()",
    )
    python(peers_python, blocks("Qdrant")["python"])
    if is_named:
        sh("nearkin indexes create docs --dense text=8 --dense image=8,dot --sparse splade")
    sh(blocks("Qdrant")["sh"])
    check_rows(index, range(COUNT), FIELDS, using="text" if is_named else None)
    if is_named:
        check_rows(index, range(COUNT), FIELDS, VECTORS[:, ::-1], "image")
        assert index.search({"indices": [3], "values": [4]}, k=1, using="splade")[0].score == 8


def test_pgvector(index, tools, monkeypatch):
    monkeypatch.setenv("PATH", str(tools), prepend=os.pathsep)
    with Cluster() as cluster:
        monkeypatch.setenv("DATABASE_URL", url := cluster.new_database())
        rows = [
            {"id": n, "embedding": str(vector), "collection_id": "a", "cmetadata": fields}
            for n, (vector, fields) in enumerate(zip(VECTORS.tolist(), FIELDS, strict=True))
        ]
        run_sql(
            url,
            "CREATE EXTENSION vector; CREATE TABLE items AS SELECT * FROM json_to_recordset("
            f"$${json.dumps([*rows, {'id': -1}])}$$) "
            "AS _(id int, embedding vector(8), collection_id text, cmetadata jsonb)",
        )
        sh(recipe := blocks("pgvector")["sh"].strip())
        check_rows(index, range(COUNT), [{"collection_id": "a", "cmetadata": f} for f in FIELDS])
        run_sql(url, "ALTER TABLE items ALTER embedding TYPE halfvec(8)")
        sh(f"{recipe} --metadata-column cmetadata --namespace-column collection_id")
        check_rows(index, range(COUNT), FIELDS, VECTORS.astype(np.float16), namespace="a")


def test_the_shapes_that_pinecone_documents(index):
    ids, values = [f"k{n}" for n in range(COUNT)], VECTORS.tolist()
    for name in ("__default__", "acme"):
        Path("export", name).mkdir(parents=True)
    table = pa.table({"id": ids, "values": values, "metadata": list(map(json.dumps, FIELDS))})
    for start in range(0, COUNT, 100):
        pq.write_table(table.slice(start, 100), f"export/__default__/{start}.parquet")
        fetched = {
            ids[n]: {"id": ids[n], "values": values[n], "metadata": FIELDS[n]}
            for n in range(start, start + 100)
        }
        answer = {"vectors": fetched, "namespace": "acme", "usage": {"readUnits": 1}}
        Path(f"export/acme/{start}.json").write_text(json.dumps(answer))
    sh(blocks("Pinecone")["sh"])
    check_rows(index, ids, FIELDS)
    check_rows(index, ids, [fields | {"namespace": "acme"} for fields in FIELDS], namespace="acme")
