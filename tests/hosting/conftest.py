import pytest

from tests.support.server import Server

KEY = "a-key-for-the-proxy"
MOST_BODY_BYTES = 6 * 2**20


@pytest.fixture(scope="package")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hosting") / "data"
    with Server(folder, api_key=KEY, max_body_bytes=MOST_BODY_BYTES) as running:
        yield running
    assert "Traceback" not in running.log.read_text()
