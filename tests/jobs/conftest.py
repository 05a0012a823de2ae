import pytest

from tests.support.server import Server


@pytest.fixture(scope="package")
def sqlite_server(tmp_path_factory):
    """For what does not depend on the database, and is too dear to run on both."""
    with Server(tmp_path_factory.mktemp("jobs") / "data") as running:
        yield running
    assert "Traceback" not in running.log.read_text()


@pytest.fixture(scope="session")
def rows(embeddings):
    return embeddings.rows[:, :24]


@pytest.fixture(scope="session")
def queries(embeddings):
    return embeddings.queries[:200, :24]
