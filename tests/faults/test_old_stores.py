"""What any release has written, every later one must open whole."""

import json
import subprocess
from contextlib import closing

import pytest

from tests.data.make_store import STORES, observe
from tests.support.server import Index, ok
from tests.support.stepped import SteppedEngine


def assert_same(found, expected):
    """But for rounding in what is computed from codes, which differs between processors."""
    for estimates in expected["estimates"]:
        assert found["estimates"].pop(0) == pytest.approx(estimates, abs=1e-4)
    is_decoded = expected["index"]["keep_vectors"] == "none"
    rows = [
        row | {"vector": pytest.approx(row["vector"], rel=0, abs=1e-5 * is_decoded)}
        for row in expected["rows"]
    ]
    assert found == expected | {"rows": rows, "estimates": []}


@pytest.mark.parametrize("archive", sorted(STORES.iterdir()), ids=lambda path: path.name)
def test_a_data_folder_of_an_earlier_release(archive, start_server, tmp_path):
    subprocess.run(["tar", "-xf", archive, "--no-same-owner", "-C", tmp_path], check=True)
    expected = json.loads((tmp_path / "expected.json").read_text())
    server = start_server(background_worker=False)
    for name, index in expected["indexes"].items():
        assert_same(observe(server, f"{name}.live", expected["queries"]), index)

    # It can also be worked on: its import finishes, its rows are rewritten, its samples trained on.
    with closing(SteppedEngine(server.data_dir, None)) as local:
        local.attempt(local.claim(next(job for job in local.due() if job.kind == "import")))
        local.settle(most_jobs=50)
        assert local.delete(["imported"], "untrained") == 1
        local.run("train", name="untrained")
    assert ok(server.http.get(f"/v1/jobs/{expected['import']['id']}"))["state"] == "succeeded"
    for name, index in expected["indexes"].items():
        listed = Index(server, name).call("vectors/list", limit=1000)["items"]
        assert [(r["id"], r["metadata"]) for r in listed] == [
            (row["id"], row["metadata"]) for row in index["rows"]
        ]
    assert server.run("check").returncode == 0
