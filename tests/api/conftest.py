import httpx
import numpy as np
import pytest

from tests.api.helpers import ADMIN_KEY, PAGE, READING_KEY, SMALL_MODEL
from tests.support.server import Server


@pytest.fixture(scope="session")
def rows(embeddings):
    """What `exact_index` and `trained_index` hold."""
    return np.ascontiguousarray(embeddings.rows[:600, :16])


def filled(server, rows):
    index = server.create(16)
    index.add(rows, metadata=[{"n": n} for n in range(len(rows))])
    return index


@pytest.fixture(scope="session")
def exact_index(server, rows):
    return filled(server, rows)


@pytest.fixture(scope="session")
def trained_index(server, rows):
    index = filled(server, rows)
    index.train(**SMALL_MODEL)
    assert index.settle()["unindexed"] == 0
    return index


@pytest.fixture
def shared_indexes(exact_index, trained_index):
    """Before and after training. Tests must leave them as they were."""
    yield exact_index, trained_index
    for index in (exact_index, trained_index):
        described = index.describe()
        assert (described["count"], described["samples"]) == (600, 0)


@pytest.fixture(scope="session")
def keyed(tmp_path_factory):
    """A server with both keys, which logs all that it can."""
    settings = {"api_key": ADMIN_KEY, "read_only_api_key": f"{READING_KEY}\n", "log_level": "debug"}
    settings |= {"cors_origins": f"http://localhost:3000, {PAGE}/", "background_worker": False}
    with Server(tmp_path_factory.mktemp("keyed") / "data", **settings) as server:
        yield server
    for unwanted in (ADMIN_KEY, READING_KEY, "Traceback"):
        assert unwanted not in server.log.read_text()


@pytest.fixture
def stranger(keyed):
    with httpx.Client(base_url=keyed.url, trust_env=False) as client:
        yield client
