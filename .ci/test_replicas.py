"""docker/replicas.yaml, with its commands and variables run on this host's loopback."""

import os
import re
import shlex
import signal
import subprocess
import sys

import httpx
import pytest
from composition import SECRETS, resolve, services

from tests.faults.killing import send_signal
from tests.jobs.watching import descendants
from tests.support.embeddings import load_embeddings
from tests.support.fleet import Fleet, seen_from
from tests.support.postgres import Cluster
from tests.support.s3 import ObjectStore
from tests.support.server import free_port, wait_until
from tests.support.strace import events_in, story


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


def test_replicas_reach_the_object_store_only_through_the_relay(stack):
    listen, store, folder = stack["s3-sync"]["command"]
    assert store == "s3:8333"
    for name in ("api", "worker"):
        endpoint = stack[name]["environment"]["AWS_ENDPOINT_URL"]
        assert endpoint == f"http://s3-sync:{listen.removeprefix('0.0.0.0:')}"
        assert stack["s3"]["environment"].items() <= stack[name]["environment"].items()
    [stored], [synced] = (stack[name]["volumes"] for name in ("s3", "s3-sync"))
    assert f"-dir={stored['target']}" in stack["s3"]["command"]
    assert (synced["source"], synced["target"]) == (stored["source"], folder)


class ShippedObjectStore(ObjectStore):
    """The compose file's SeaweedFS, its relay and its bucket. One strace follows both servers."""

    def __init__(self, stack):
        super().__init__(stack["s3"]["command"], stack["s3"]["environment"])
        self.stack, self.trace, self.relay_port = stack, self.folder / "trace", free_port()
        self.variables["AWS_ENDPOINT_URL"] = f"http://127.0.0.1:{self.relay_port}"
        self.marks = 0

    def full_command(self):
        relay = [sys.executable, *self.stack["s3-sync"]["entrypoint"][1:]]
        relay += [f"127.0.0.1:{port}" for port in (self.relay_port, self.ports["s3.port"])]
        both = (
            f"{shlex.join([*relay, str(self.folder)])} & exec {shlex.join(super().full_command())}"
        )
        calls = "write,pwrite64,sendto,sendmsg,syncfs"
        strace = ["strace", "-fyy", "--seccomp-bpf", "-e", calls, "-o", self.trace]
        return [*strace, "sh", "-c", both]

    def kill(self):
        send_signal(descendants(self.process.pid), signal.SIGKILL)
        self.process.wait()

    def is_ready(self):
        """As the compose file's health check would say."""
        health = self.variables["AWS_ENDPOINT_URL"] + "/healthz"
        try:
            return httpx.get(health, trust_env=False).is_success
        except httpx.TransportError:
            return False

    def make_bucket(self):
        master = "127.0.0.1:{}.{}".format(self.ports["master.port"], self.ports["master.port.grpc"])
        making = self.stack["bucket"]
        script = making["command"][0].replace("s3:9333", master)
        subprocess.run([*making["entrypoint"], script], check=True, timeout=60)

    def mark(self):
        """The relay sends from one thread, so strace notes this 404 after every earlier reply."""
        with pytest.raises(FileNotFoundError):
            self.client("s3://nearkin").head("absent")
        self.marks += 1

    def steps_of(self, action):
        """What was written, synced and acknowledged during an action, in order."""
        folder = re.escape(str(self.folder))
        answer = rf"send\w+\(\d+<TCP:\[127.0.0.1:{self.relay_port}->.*HTTP/1.1"
        events = {
            "data": rf"pwrite64\(\d+<{folder}/nearkin_\d+\.dat>",
            "index": rf"p?write(64)?\(\d+<{folder}/nearkin_\d+\.idx>",
            "entry": rf"write\(\d+<{folder}/filerldb2/.*\.log>",
            "sync": rf"syncfs\(\d+<{folder}>",
            "reply": f"{answer} 2",
            "mark": f"{answer} 404",
        }
        self.mark()
        action()
        self.mark()

        def between_marks():
            parts = " ".join(name for _, name in events_in(self.trace, events)).split("mark")
            return len(parts) > self.marks and parts

        return wait_until(between_marks, 30, "the trace")[self.marks - 1].split()


@pytest.fixture(scope="module")
def s3(stack):
    with ShippedObjectStore(stack) as running:
        for _ in range(2):  # as at each `up`
            running.make_bucket()
        yield running


def test_its_object_store_syncs_before_it_acknowledges(s3):
    client, small, large = s3.client("s3://nearkin/synced"), os.urandom(999), os.urandom(12 * 2**20)
    for action, written in [
        (lambda: client.put("small", small), {"data", "index", "entry"}),
        (
            lambda: client.put("in-parts", large, chunk_size=5 * 2**20, max_concurrency=1),
            {"data", "index", "entry"},
        ),
        (lambda: client.delete("small"), {"entry"}),
    ]:
        # A deleted file's space is freed on a timer, which may fire just before the reply.
        steps = [step for step in s3.steps_of(action) if step in {*written, "sync", "reply"}]
        *requests, _ = story(steps).split("reply ")
        assert all(request.endswith("sync ") for request in requests), steps
        assert written <= set("".join(requests).split()), steps
    assert "sync" not in s3.steps_of(lambda: client.head("in-parts"))
    assert client.get("in-parts").bytes() == large


def test_its_object_store_serves_its_replicas(stack, s3, tmp_path):
    url, rows = stack["api"]["environment"]["NEARKIN_STORAGE_URL"], load_embeddings().rows[:100]
    with Cluster() as postgres, Fleet(tmp_path, postgres.new_database(), url) as fleet:
        fleet.worker()
        index = fleet.api().create(384)
        index.add(rows)
        index.settle()
        assert seen_from(fleet.api(), index).search(rows[7], k=1)[0]["id"] == "7"
    assert {name.rpartition(".")[2] for name in s3.files(url)} == {"rows", "vectors"}


def test_its_object_store_erases_what_is_deleted(s3):
    """However small a part of its volume. SeaweedFS vacuums each quarter hour, or when asked."""
    client, secret = s3.client("s3://nearkin/erased"), os.urandom(500)
    for number in range(30):
        client.put(f"kept-{number}", os.urandom(50_000))

    def is_held():
        return any(secret in path.read_bytes() for path in s3.folder.glob("*.dat"))

    def is_erased():
        vacuum = f"http://127.0.0.1:{s3.ports['master.port']}/vol/vacuum"
        httpx.get(vacuum, trust_env=False, timeout=300).raise_for_status()
        return not is_held()

    client.put("secret", secret)
    assert is_held()
    client.delete("secret")
    # The deletion reaches the volume a little later, and one vacuum can take a minute.
    wait_until(is_erased, 300, "the erasure", pause=1)
    assert len(client.get("kept-29").bytes()) == 50_000
