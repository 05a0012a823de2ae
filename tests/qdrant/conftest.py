import uuid

import httpx
import pytest

from tests.support.server import Server, free_port

KEY = "the-admin-key"


@pytest.fixture(scope="session")
def both_ports(tmp_path_factory):
    """A server with two processes. `http` calls its native port, and `qdrant` the other."""
    folder, port = tmp_path_factory.mktemp("qdrant") / "data", free_port()
    with Server(folder, qdrant_port=port, api_key=KEY, workers=2) as server:
        server.qdrant_url = f"http://127.0.0.1:{port}"
        with httpx.Client(
            base_url=server.qdrant_url, headers={"api-key": KEY}, timeout=300, trust_env=False
        ) as server.qdrant:
            yield server
    assert "Traceback" not in server.log.read_text()


@pytest.fixture
def name():
    return f"test-{uuid.uuid4().hex[:12]}"
