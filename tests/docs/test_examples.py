"""Runs each page's examples in order, as written but for the server's port."""

import contextlib
import csv
import io
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from nearkin import Client
from tests.docs.pages import PAGES, examples_of, matches
from tests.support.server import Server

# curl is content with any answer unless told otherwise.
PRELUDE = 'curl() { command curl --silent --show-error --noproxy "*" --fail-with-body "$@"; }\n'


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("docs") / "data") as running:
        yield running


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
    monkeypatch.setenv("NEARKIN_PORT", str(server.port))
    monkeypatch.setenv("NEARKIN_DATA_DIR", str(server.data_dir))
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.chdir(tmp_path)
    variables = {}

    def run_page(text):
        for example in examples_of(text):
            example.check_contained()
            code = example.code.replace(":8000", f":{server.port}")
            printed = run_sh(code) if example.language == "sh" else run_python(code, variables)
            if example.output:
                printed = printed.replace(f":{server.port}", ":8000")
                assert matches(example.output, printed), f"line {example.line} printed:\n{printed}"

    yield run_page
    for value in variables.values():
        if isinstance(client := getattr(value, "client", value), Client):
            client.close()
    for index in server.http.get("/v1/indexes").json()["indexes"]:
        server.http.delete(f"/v1/indexes/{index['name']}")


def run_sh(code):
    done = subprocess.run(
        ["bash", "-euo", "pipefail", "-c", PRELUDE + code],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert done.returncode == 0, f"{code}\nfailed:\n{done.stdout}"
    return done.stdout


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
    ],
)
def test_a_wrong_example_is_caught(run_page, page, complaint):
    with pytest.raises(AssertionError, match=complaint):
        run_page(page)
    run_page(f"<!-- not run: wrong -->\n{page}")
