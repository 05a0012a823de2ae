"""A Chroma server on loopback, on its default settings and with its telemetry off."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import httpx

from bench.servers import listening
from bench.sets import DataSet
from nearkin.arrays import Array, chunks
from tests.support.server import b64, free_port

_COLLECTIONS = "/api/v2/tenants/default_tenant/databases/default_database/collections"


@contextmanager
def chroma_collection() -> Iterator[str]:
    """The URL of an empty cosine collection."""
    if not (program := shutil.which("chroma")):
        raise SystemExit("this needs `chroma` on the PATH; install chromadb in a venv of its own")
    port, quiet = free_port(), {"ANONYMIZED_TELEMETRY": "False", "OTEL_SDK_DISABLED": "true"}
    with tempfile.TemporaryDirectory() as folder:
        command = [program, "run", "--path", folder, "--host", "127.0.0.1", "--port", str(port)]
        with listening(command, port, os.environ | quiet) as url:
            body = {"name": "bench", "configuration": {"hnsw": {"space": "cosine"}}}
            created = httpx.post(url + _COLLECTIONS, json=body, trust_env=False).raise_for_status()
            yield f"{url}{_COLLECTIONS}/{created.json()['id']}"


def add_bodies(data: DataSet, batch: int) -> Iterator[dict[str, Any]]:
    for part in chunks(len(data.rows), batch):
        yield {
            "ids": list(map(str, range(part.start, part.stop))),
            "embeddings": list(map(b64, data.rows[part])),
            "metadatas": data.metadata[part],
        }


def query_body(query: Array, condition: Any) -> dict[str, Any]:
    return {
        "query_embeddings": [query.tolist()],
        "n_results": 10,
        "where": condition,
        "include": ["metadatas", "distances"],
    }
