"""A node whose memory Ray takes to be full."""

from tests.support.fleet import Fleet
from tests.support.ray import RayCluster
from tests.support.server import ok


def test_it_is_not_taken_for_a_lost_node(postgres, s3, tmp_path, monkeypatch):
    monkeypatch.setenv("RAY_memory_usage_threshold", "0.0001")
    monkeypatch.setenv("RAY_memory_monitor_refresh_ms", "50")
    with (
        RayCluster(size=1) as ray,
        Fleet(tmp_path, postgres.new_database(), s3.new_url(), ray_address=ray.address) as fleet,
    ):
        fleet.worker()
        index = (api := fleet.api()).create(2)
        for ids in ("ab", "ac"):  # the first rows are encoded by the worker
            index.add([[1, 0], [0, 1]], ids)
            job = api.finish(ok(index.post("compact"), 202))
        assert (job["state"], "ran out of memory" in job["error"]) == ("failed", True)
