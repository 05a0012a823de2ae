import pytest

from tests.files.helpers import Reader


@pytest.fixture
def read(tmp_path):
    return Reader(tmp_path)
