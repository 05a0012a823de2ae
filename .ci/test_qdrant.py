"""Programs that were written for Qdrant, each of which is given only a URL and a key."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.server import Server, free_port

HERE = Path(__file__).parent
NO_TELEMETRY = {
    "DO_NOT_TRACK": "1",
    "HAYSTACK_TELEMETRY_ENABLED": "False",
    "LANGSMITH_TRACING": "false",
}


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    folder, port, key = tmp_path_factory.mktemp("qdrant"), free_port(), "the-admin-key"
    with Server(folder / "data", qdrant_port=port, api_key=key) as server:
        address = {"QDRANT_URL": f"http://127.0.0.1:{port}", "QDRANT_API_KEY": key}
        yield os.environ | NO_TELEMETRY | address | {"HOME": str(folder), "NO_PROXY": "*"}
    assert "Traceback" not in server.log.read_text()


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    """That of an environment which has the frameworks, and no Nearkin."""
    folder, pins = tmp_path_factory.mktemp("frameworks"), HERE.parent / "requirements/qdrant.txt"
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    install = ["install", "--quiet", "--no-compile", "--no-deps", "-r", pins]
    subprocess.run([folder / "bin" / "pip", *install], check=True)
    return folder / "bin" / "python"


@pytest.mark.parametrize("program", ["client", "langchain", "llama_index", "haystack"])
def test_a_python_program_writes_filters_searches_and_deletes(python, environment, program):
    subprocess.run([python, HERE / "qdrant" / f"with_{program}.py"], env=environment, check=True)


def test_a_javascript_program_writes_filters_searches_and_deletes(node_project, environment):
    subprocess.run(["node", "qdrant.mjs"], cwd=node_project, env=environment, check=True)
