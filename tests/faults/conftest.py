import pytest

from tests.store.conftest import local, no_grace, open_local, read_in_process, tmp_path, vectors
from tests.support.stepped import SteppedEngine

__all__ = ["local", "no_grace", "open_local", "read_in_process", "tmp_path", "vectors"]


@pytest.fixture
def on_sqlite(tmp_path):
    """For what does not depend on the database."""
    opened = SteppedEngine(tmp_path / "data", None)
    yield opened
    opened.close()
