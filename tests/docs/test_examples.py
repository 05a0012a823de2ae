"""Runs each page's examples in order, as written but for the server's port."""

import contextlib
import csv
import io
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from nearkin import Client
from tests.docs.pages import PAGES, ROOT, examples_of, matches, with_real_ids
from tests.support.server import Server, free_port

# curl is content with any answer unless told otherwise.
PRELUDE = 'curl() { command curl --silent --show-error --noproxy "*" --fail-with-body "$@"; }\n'
CURL_WAS_REFUSED = 22


@pytest.fixture(scope="module")
def open_server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("docs") / "data", qdrant_port=free_port()) as running:
        yield running


@pytest.fixture
def server(page, open_server, tmp_path_factory):
    """The page on keys supposes an admin key, and the others none."""
    if page != ROOT / "docs" / "keys.md":
        yield open_server
        return
    with Server(tmp_path_factory.mktemp("keys") / "data", api_key="the-admin-key") as running:
        yield running


@pytest.fixture
def page():
    """For tests that bring their own text."""


@pytest.fixture(scope="module")
def readers_files(embeddings, tmp_path_factory):
    """The files that the pages suppose their reader to have."""
    folder, vectors = tmp_path_factory.mktemp("files"), embeddings.rows[:400]
    rows = [
        {"id": str(n), "text": f"row {n}", "pos": "noun" if n % 3 else "verb", "topic": int(topic)}
        | {"vector": vector.tolist()}
        for n, (vector, topic) in enumerate(zip(vectors, embeddings.topics, strict=False))
    ]
    pq.write_table(pa.Table.from_pylist(rows), folder / "embeddings.parquet")
    (folder / "embeddings.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    with (folder / "embeddings.csv").open("w", newline="") as file:
        csv.writer(file).writerows([rows[0].keys(), *(row.values() for row in rows)])
    np.save(folder / "embeddings.npy", vectors)
    np.save(folder / "samples.npy", embeddings.rows[400:800])
    np.save(folder / "queries.npy", embeddings.queries[:20])
    return folder


@pytest.fixture
def run_page(server, readers_files, tmp_path, monkeypatch):
    for file in readers_files.iterdir():
        (tmp_path / file.name).write_bytes(file.read_bytes())
    for name in os.environ:
        if name.startswith(("NEARKIN_", "LANGSMITH_", "LANGCHAIN_", "FORCE_COLOR")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("NEARKIN_API_KEY", server.environment.get("NEARKIN_API_KEY", ""))
    monkeypatch.setenv("NEARKIN_PORT", str(server.port))
    monkeypatch.setenv("NEARKIN_DATA_DIR", str(server.data_dir))
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.chdir(tmp_path)
    variables, ids = {}, {}

    def run_page(text):
        for example in examples_of(text):
            example.check_contained()
            code = with_real_ids(example.code, ids).replace(":8000", f":{server.port}")
            code = code.replace(":6333", f":{server.environment.get('NEARKIN_QDRANT_PORT')}")
            if example.language == "sh":
                printed = run_sh(code, CURL_WAS_REFUSED if example.shows_a_refusal else 0)
            else:
                printed = run_python(code, variables)
            if example.output:
                printed = printed.replace(f":{server.port}", ":8000")
                complaint = f"line {example.line} printed:\n{printed}"
                assert matches(example.output, printed, ids), complaint

    yield run_page
    for value in variables.values():
        if isinstance(client := getattr(value, "client", value), Client):
            client.close()
    for alias in server.http.get("/v1/aliases").json()["aliases"]:
        server.http.delete(f"/v1/aliases/{alias['alias']}")
    for index in server.http.get("/v1/indexes").json()["indexes"]:
        server.http.delete(f"/v1/indexes/{index['name']}")


def run_sh(code, status):
    done = subprocess.run(
        ["bash", "-euo", "pipefail", "-c", PRELUDE + code],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert done.returncode == status, f"{code}\nexited with {done.returncode}:\n{done.stdout}"
    return re.sub(rf"curl: \({CURL_WAS_REFUSED}\).*\n", "", done.stdout)


def run_python(code, variables):
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        exec(code, variables)
    return printed.getvalue()


@pytest.mark.parametrize(
    "page", [page for page in PAGES if examples_of(page.read_text())], ids=lambda page: page.name
)
def test_the_examples_of(page, run_page):
    run_page(page.read_text())


@pytest.mark.parametrize(
    ("page", "complaint"),
    [
        ("```sh\ncurl localhost:8000/v1/indexes/none\necho on\n```", "not_found"),
        ("```sh\necho 2 rows\n```\n\n```text\n3 rows\n```", "line 1 printed"),
        ("```python\nprint([1.5])\n```\n```json\n[..., 2]\n```", "line 1 printed"),
        ("```sh\nls /var/lib\n```", "mark it"),
        ('```sh\necho \'{"error": 1}\'\n```\n```json\n{"error": 1}\n```', "exited with 0"),
    ],
)
def test_a_wrong_example_is_caught(run_page, page, complaint):
    with pytest.raises(AssertionError, match=complaint):
        run_page(page)
    run_page(f"<!-- not run: wrong -->\n{page}")


def test_an_id_that_has_been_shown_must_stay_the_same():
    shown, real, other = (f'{{"id": "{digit * 32}"}}' for digit in "abc")
    ids = {}
    assert matches(shown, real, ids)
    assert with_real_ids(shown, ids) == real
    assert not matches(shown, other, ids)
