"""docker/replicas.yaml, with its commands and variables run on this host's loopback."""

import subprocess

import httpx
import pytest
from composition import SECRETS, resolve, services

from tests.support.embeddings import load_embeddings
from tests.support.fleet import Fleet, seen_from
from tests.support.postgres import Cluster
from tests.support.s3 import ObjectStore


@pytest.fixture(scope="module")
def stack():
    return services("replicas.yaml", S3_SECRET_KEY="s3/cr+et")


def test_refuses_to_run_without_the_object_stores_key():
    refusal = resolve(SECRETS, "replicas.yaml")
    assert "required variable S3_SECRET_KEY is missing a value" in refusal.stderr


def test_replicas_share_no_folder_and_only_they_are_published(stack):
    assert [stack[name].get("volumes") for name in ("api", "worker")] == [None, None]
    published = {(n, p["host_ip"]) for n, s in stack.items() for p in s.get("ports", [])}
    assert published == {("api", "127.0.0.1")}
    assert "-master.telemetry=false" in stack["s3"]["command"]


class BareObjectStore(ObjectStore):
    """With no bucket. It is ready when the compose file's health check would say so."""

    def is_ready(self):
        try:
            return httpx.get(
                self.variables["AWS_ENDPOINT_URL"] + "/healthz", trust_env=False
            ).is_success
        except httpx.TransportError:
            return False


def test_its_object_store_serves_its_replicas(stack, tmp_path):
    keys, rows = stack["s3"]["environment"], load_embeddings().rows[:100]
    for name in ("api", "worker"):
        assert keys.items() <= stack[name]["environment"].items()
    url, making = stack["api"]["environment"]["NEARKIN_STORAGE_URL"], stack["bucket"]
    with Cluster() as postgres, BareObjectStore(stack["s3"]["command"], keys) as s3:
        master = "127.0.0.1:{}.{}".format(s3.ports["master.port"], s3.ports["master.port.grpc"])
        script = making["command"][0].replace("s3:9333", master)
        for _ in range(2):  # as at each `up`
            made = subprocess.check_output([*making["entrypoint"], script], text=True, timeout=60)
            assert '"fsync":true' in made.replace(" ", "")
        with Fleet(tmp_path, postgres.new_database(), url) as fleet:
            fleet.worker()
            index = fleet.api().create(384)
            index.add(rows)
            index.settle()
            assert seen_from(fleet.api(), index).search(rows[7], k=1)[0]["id"] == "7"
        assert {name.rpartition(".")[2] for name in s3.files(url)} == {"rows", "vectors"}
