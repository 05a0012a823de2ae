from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pytest

from nearkin.catalogue import garbage
from nearkin.formats import isolation
from tests.support.scratch import quick_folder
from tests.support.stepped import DIMENSION, SteppedEngine


@pytest.fixture
def tmp_path():
    with TemporaryDirectory(prefix="nearkin-", dir=quick_folder()) as folder:
        yield Path(folder)


@pytest.fixture(autouse=True)
def no_grace(monkeypatch):
    """A replaced file goes at the next sweep."""
    monkeypatch.setattr(garbage, "GRACE_SECONDS", -1)


@pytest.fixture(autouse=True)
def read_in_process(monkeypatch):
    """An import's own reading process would take longer to start than the rest of a test."""
    monkeypatch.setattr(isolation, "MATRICES", ("jsonl",))


@pytest.fixture
def open_local(new_database, tmp_path):
    """Opens stores on one database and one data folder, with the settings given."""
    url, opened = new_database(), []

    def open_one(**settings):
        opened.append(SteppedEngine(tmp_path / "data", url, **settings))
        return opened[-1]

    yield open_one
    for local in opened:
        local.close()


@pytest.fixture
def local(open_local):
    return open_local()


@pytest.fixture(scope="session")
def vectors(embeddings):
    cut = embeddings.rows[:, :DIMENSION]
    return cut / np.linalg.norm(cut, axis=1, keepdims=True)
