"""A real `nearkin serve` on a free loopback port, and a thin client for it."""

import base64
import fcntl
import os
import random
import socket
import ssl
import subprocess
import sys
import time
import uuid
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import httpx
import numpy as np

from nearkin.settings import Settings

_TLS = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # unused, but httpx's own takes long to load

# Above those of Ray's workers, and below those that the kernel hands out.
_PORTS = range(23000, 32768)
_untried_ports = iter(random.Random().sample(_PORTS, len(_PORTS)))


@cache
def _reservations():
    """A lock on byte N of this file reserves port N, until its process ends."""
    return os.open(f"/tmp/nearkin-test-ports-{os.getuid()}", os.O_RDWR | os.O_CREAT, 0o600)


def free_port():
    """No other test or connection takes it, however long its server needs to start or restart."""
    reservations = _reservations()
    for port in _untried_ports:
        with suppress(OSError), socket.socket() as probe:
            fcntl.lockf(reservations, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, port)
            probe.bind(("127.0.0.1", port))
            return port
    raise AssertionError("no port is free")


def wait_until(condition, seconds=120, what="the condition", pause=0.05):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(pause)
    return found


def b64(vector):
    return base64.b64encode(np.asarray(vector, "<f4").tobytes()).decode()


def ok(response, status=200):
    assert response.status_code == status, response.text
    return response.json() if response.content else None


class Server:
    """Keyword arguments are settings: `max_k=5` sets NEARKIN_MAX_K."""

    def __init__(self, data_dir, database_url=None, command=None, **settings):
        self.data_dir, self.port = Path(data_dir), free_port()
        self.data_dir.mkdir(parents=True, exist_ok=True)
        self.log = self.data_dir.with_suffix(".log")
        self.command = command or [sys.executable, "-m", "nearkin", "serve"]
        settings |= {"data_dir": data_dir, "port": self.port, "database_url": database_url or ""}
        self.environment = {k: v for k, v in os.environ.items() if not k.startswith("NEARKIN_")}
        self.environment |= {f"NEARKIN_{k.upper()}": str(v) for k, v in settings.items()}
        self.url = f"http://127.0.0.1:{self.port}"
        key = settings.get("api_key")
        self.headers = {"Authorization": f"Bearer {key}"} if key else {}

    def settings(self):
        """Those that lead to its store."""
        url, bucket = (self.environment.get(f"NEARKIN_{k}_URL") for k in ("DATABASE", "STORAGE"))
        return Settings(data_dir=self.data_dir, database_url=url or None, storage_url=bucket)

    def run(self, *arguments):
        """Runs another `nearkin` command on its store."""
        command = [sys.executable, "-m", "nearkin", *arguments]
        return subprocess.run(command, env=self.environment, capture_output=True, text=True)

    @contextmanager
    def beside(self, *command):
        """Keeps another process running on its store."""
        with subprocess.Popen(command, env=self.environment) as process:
            try:
                yield process
            finally:
                process.terminate()

    def spawn(self):
        with self.log.open("a") as log:
            return subprocess.Popen(self.command, env=self.environment, stdout=log, stderr=log)

    def start(self):
        self.process = self.spawn()
        self.http = httpx.Client(
            base_url=self.url, headers=self.headers, timeout=300, trust_env=False, verify=_TLS
        )
        wait_until(self._is_ready, 600, "the server to start")
        return self

    def _is_ready(self):
        assert self.process.poll() is None, self.log.read_text()
        try:
            return self.http.get("/readyz").status_code == 200
        except httpx.TransportError:
            return False

    def stop(self):
        self.http.close()
        self.process.terminate()
        self.process.wait(60)

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.http.close()

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()

    def create(self, dimension, name=None, **options):
        name = name or f"test-{uuid.uuid4().hex[:12]}"
        ok(
            self.http.post("/v1/indexes", json={"name": name, "dimension": dimension, **options}),
            201,
        )
        return Index(self, name)

    def finish(self, job):
        """Waits for a job to end, and returns it."""
        return ok(self.http.get(f"/v1/jobs/{job['id']}", params={"wait": 280}))


class Index:
    def __init__(self, server, name):
        self.server, self.name, self.path = server, name, f"/v1/indexes/{name}"

    def post(self, route, body=None, **request):
        """The raw response, for tests of errors."""
        return self.server.http.post(f"{self.path}/{route}", json=body, **request)

    def call(self, route, **body):
        return ok(self.post(route, body))

    def describe(self):
        return ok(self.server.http.get(self.path))

    def drop(self):
        ok(self.server.http.delete(self.path), 204)

    def add(self, vectors, ids=None, metadata=None, batch=1000):
        """Ids default to the rows' numbers."""
        ids = range(len(vectors)) if ids is None else ids
        for start in range(0, len(vectors), batch):
            rows = range(start, min(start + batch, len(vectors)))
            items = [
                {"id": str(ids[row]), "vector": b64(vectors[row])}
                | ({"metadata": metadata[row]} if metadata else {})
                for row in rows
            ]
            self.call("vectors", items=items)

    def add_samples(self, vectors, batch=5000):
        for start in range(0, len(vectors), batch):
            self.call("samples", vectors=[b64(v) for v in vectors[start : start + batch]])

    def train(self, **options):
        job = self.server.finish(ok(self.post("train", options), 202))
        assert job["state"] == "succeeded", job
        return job

    def settle(self, seconds=120):
        """Waits until there is no upkeep left to do, and returns the index."""

        def settled():
            return (index := self.describe())["pending_jobs"] == 0 and index

        return wait_until(settled, seconds, f"{self.name} to settle")

    def search(self, vector, **options):
        return self.call("search", vector=b64(vector), **options)["hits"]

    def search_many(self, vectors, **options):
        """Each query's result: its `hits` and, if asked for, its `explain`."""
        return self.call("search/batch", vectors=[b64(v) for v in vectors], **options)["results"]

    def recall(self, queries, truth, k=10, **options):
        """`truth` has each query's nearest ids, as integers."""
        results = self.search_many(queries, k=k, include_metadata=False, **options)
        found = [{int(hit["id"]) for hit in result["hits"]} for result in results]
        return np.mean(
            [len(f & set(t[:k])) / len(t[:k]) for f, t in zip(found, truth, strict=True)]
        )
