import pytest

from nearkin.catalogue import garbage
from tests.store.conftest import no_grace, read_in_process, tmp_path, vectors
from tests.support.fleet import Fleet
from tests.support.stepped import SteppedEngine

__all__ = ["no_grace", "read_in_process", "tmp_path", "vectors"]


@pytest.fixture
def fleet(postgres, s3, tmp_path):
    with Fleet(tmp_path, postgres.new_database(), s3.new_url()) as members:
        yield members
    assert members.logged_tracebacks() == []


@pytest.fixture
def open_replica(postgres, s3, tmp_path, monkeypatch):
    """Opens stores in this process, on one database and bucket. Each has its own cache."""
    monkeypatch.setattr(garbage, "FETCH_SECONDS", 0)
    shared, opened = {"database_url": postgres.new_database(), "storage_url": s3.new_url()}, []

    def open_one(**settings):
        opened.append(
            SteppedEngine(**{"data_dir": tmp_path / f"cache-{len(opened)}"} | shared | settings)
        )
        return opened[-1]

    yield open_one
    for local in opened:
        local.close()
