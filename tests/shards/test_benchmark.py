from tests.bench.running import run_quickly
from tests.support.postgres import find_programs
from tests.support.programs import require
from tests.support.s3 import find_weed


def test_the_benchmark_of_shards_prints_its_figures(tmp_path):
    require(find_programs() and find_weed(), "Postgres or SeaweedFS")
    assert "| Recall@10, no filter |" in run_quickly(tmp_path, "shards")
