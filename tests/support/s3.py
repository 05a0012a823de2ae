"""A private SeaweedFS, which speaks S3 on loopback to whoever has the test keys."""

import os
import shutil
import subprocess
import tempfile
import uuid
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path
from unittest import mock

from obstore.exceptions import BaseError
from obstore.store import S3Store

from tests.support.server import free_port, wait_until

BUCKET = "nearkin"
KEYS = {"AWS_ACCESS_KEY_ID": "test-key", "AWS_SECRET_ACCESS_KEY": "test-secret"}
_COMMAND = ["server", "-s3", "-master.volumeSizeLimitMB=1024", "-volume.max=64"]


def find_weed():
    return shutil.which("weed")


class ObjectStore:
    """While it is entered, the AWS_ variables lead to it and to nothing else."""

    def __init__(self, command=_COMMAND, keys=KEYS):
        self.command = command
        self.folder = Path(tempfile.mkdtemp(prefix="nearkin-s3-"))
        parts = [
            f"{part}.port{kind}"
            for part in ("master", "volume", "filer", "s3")
            for kind in ("", ".grpc")
        ]
        ports = set()
        while len(ports) < len(parts):
            ports.add(free_port())
        self.ports = dict(zip(parts, ports, strict=True))
        endpoint = f"http://127.0.0.1:{self.ports['s3.port']}"
        self.variables = {
            "AWS_ENDPOINT_URL": endpoint,
            "AWS_METADATA_ENDPOINT": endpoint,  # should a test ever lose the keys
            **keys,  # which SeaweedFS takes as its admin's
        }

    def full_command(self):
        return [
            *(find_weed(), *self.command, "-dir=.", "-volume.minFreeSpace=0"),
            *("-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3.port.iceberg=0"),
            *("-master.telemetry=false", "-master.raftHashicorp", "-master.electionTimeout=1s"),
            *(f"-{part}.localSocket={self.folder}/{part}.sock" for part in ("filer", "s3")),
            *(f"-{part}={port}" for part, port in self.ports.items()),
        ]

    def start(self):
        command = self.full_command()
        with (self.folder / "log").open("a") as log:
            self.process = subprocess.Popen(command, cwd=self.folder, stdout=log, stderr=log)
        wait_until(self.is_ready, what="SeaweedFS to start", pause=0.2)

    def is_ready(self):
        assert self.process.poll() is None, (self.folder / "log").read_text()[-3000:]
        try:  # an admin's first write makes the bucket
            if self._is_warming_up():  # a write would back off, and end seconds after it
                return False
            self.client(f"s3://{BUCKET}", retry_config={"max_retries": 0}).put("ready", b"x" * 4096)
        except (BaseError, OSError):
            return False
        return True

    def _is_warming_up(self):
        """Once it has a volume, SeaweedFS holds back writes until 15 seconds after its start.

        No option shortens that. Meanwhile its master will not say that a volume is absent.
        """
        with closing(HTTPConnection("127.0.0.1", self.ports["master.port"], timeout=60)) as master:
            master.request("GET", "/dir/lookup?volumeId=999999")
            with master.getresponse() as answer:
                return answer.status == 503

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        others = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")}
        self._environment = mock.patch.dict(os.environ, others | self.variables, clear=True)
        self._environment.start()
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()
        self._environment.stop()
        shutil.rmtree(self.folder)
        for port in self.ports.values():  # no option moves these
            for socket in Path("/tmp").glob(f"seaweedfs-*-{port}.sock"):
                socket.unlink()

    def new_url(self):
        """Waits out the warm-up, in which a write would time out, and land after its retry."""
        wait_until(lambda: not self._is_warming_up(), what="SeaweedFS to warm up", pause=0.2)
        return f"s3://{BUCKET}/{uuid.uuid4().hex}"

    def client(self, url, **options):
        return S3Store.from_url(url, client_options={"allow_http": True}, **options)

    def files(self, url):
        """Each file's size, by its name."""
        listed = self.client(url).list("files").collect()
        return {entry["path"].removeprefix("files/"): entry["size"] for entry in listed}
