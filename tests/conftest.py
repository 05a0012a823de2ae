import pytest
from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers

from tests.support.embeddings import load_embeddings
from tests.support.postgres import Cluster, find_programs
from tests.support.programs import require
from tests.support.s3 import ObjectStore, find_weed
from tests.support.server import Server

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_collection_finish():
    """Hypothesis draws on the constants of the modules loaded so far, and has no setting for it.

    Left so, a test's examples would depend on which tests its process had run before. They
    still depend on which files were collected, so repeat a failure with the same files and `-k`.
    """
    constants = providers._get_local_constants()
    providers._get_local_constants = lambda: constants


@pytest.fixture(scope="session")
def embeddings():
    return load_embeddings()


@pytest.fixture(scope="session")
def postgres():
    require(find_programs(), "Postgres")
    with Cluster() as cluster:
        yield cluster


@pytest.fixture(scope="session")
def s3():
    require(find_weed(), "SeaweedFS")
    with ObjectStore() as running:
        yield running


@pytest.fixture(scope="session", params=["sqlite", "postgres"])
def new_database(request):
    """Gives the URL of an empty database, or None for SQLite in the data folder."""
    if request.param == "sqlite":
        return lambda: None
    return request.getfixturevalue("postgres").new_database


@pytest.fixture(scope="session")
def server(new_database, tmp_path_factory):
    """Shared by many tests, each with indexes of its own. Once on each database."""
    with Server(tmp_path_factory.mktemp("shared") / "data", new_database()) as running:
        yield running
    assert "Traceback" not in running.log.read_text()


@pytest.fixture
def start_server(tmp_path):
    """Starts servers of the test's own, on one data folder, with the settings given."""
    started = []

    def start(database_url=None, **settings):
        started.append(Server(tmp_path / "data", database_url, **settings))
        return started[-1].start()

    yield start
    for running in started:
        running.stop()
