import pytest

from tests.support.fleet import Fleet
from tests.support.ray import RayCluster


@pytest.fixture(scope="module")
def ray_cluster(s3):
    """One for each file, since some tests kill its nodes and its head."""
    with RayCluster() as cluster:
        yield cluster


@pytest.fixture(scope="module")
def fleet(postgres, s3, ray_cluster, tmp_path_factory):
    settings = {"ray_address": ray_cluster.address, "max_segment_bytes": 2**21}
    folder = tmp_path_factory.mktemp("fleet")
    with Fleet(folder, postgres.new_database(), s3.new_url(), **settings) as members:
        yield members
    assert members.logged_tracebacks() == []
