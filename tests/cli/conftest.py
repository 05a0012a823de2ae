import json
import os
import shlex

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from typer.testing import CliRunner

from nearkin.cli.main import app
from tests.client.conftest import KEY, name, server

__all__ = ["name", "server"]


@pytest.fixture
def nearkin(server, monkeypatch, tmp_path):
    """Runs a command line in this process. Gives the parsed answer if it asks for --json."""
    for variable in os.environ:
        if variable.startswith(("NEARKIN_", "FORCE_COLOR")):
            monkeypatch.delenv(variable)
    monkeypatch.setenv("NEARKIN_URL", server.url)
    monkeypatch.setenv("NEARKIN_API_KEY", KEY)
    monkeypatch.chdir(tmp_path)

    def run(line, status=0, stdin=None):
        done = CliRunner().invoke(app, shlex.split(line), stdin, catch_exceptions=False)
        assert done.exit_code == status, done.output
        return json.loads(done.stdout) if "--json" in line and not status else done

    return run


@pytest.fixture
def words(embeddings, tmp_path):
    """words.parquet, with 600 rows."""
    vectors = embeddings.rows[:600, :32]
    table = {"id": [f"{n:03}" for n in range(600)], "topic": embeddings.topics[:600]}
    pq.write_table(pa.table(table | {"embedding": list(vectors)}), tmp_path / "words.parquet")
    return vectors
