"""A Ray cluster on this machine, which starts only in a network namespace that leads nowhere.

Ray's head asks cloud metadata addresses where it runs unless HOME holds ray_bootstrap_config.yaml,
and with its statistics off it still posts a report that says so.
"""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from unittest import mock

from tests.jobs.watching import descendants
from tests.support.fleet import cached_files
from tests.support.server import free_port, wait_until


def is_cut_off():
    """Whether no interface but loopback has an address."""
    listed = subprocess.run(["ip", "-o", "address"], capture_output=True, text=True, check=True)
    return {line.split()[1] for line in listed.stdout.splitlines()} == {"lo"}


class Node:
    def __init__(self, folder, number, arguments, settings):
        self.folder, ports = folder / f"node-{number}", 20000 + 500 * number
        self.folder.mkdir()
        command = [
            *(Path(sys.executable).with_name("ray"), "start", "--block", *arguments),
            *(f"--node-ip-address=127.0.0.{number + 1}", "--num-cpus=1", "--num-gpus=0"),
            *(f"--min-worker-port={ports}", f"--max-worker-port={ports + 499}"),
            *("--object-store-memory=100000000", "--disable-usage-stats"),
        ]
        environment = os.environ | {f"NEARKIN_{k.upper()}": str(v) for k, v in settings.items()}
        environment |= {"NEARKIN_DATA_DIR": str(self.folder), "PYTHONUNBUFFERED": "1"}
        with (self.folder / "log").open("w") as log:
            self.process = subprocess.Popen(command, env=environment, stdout=log, stderr=log)

    def await_start(self):
        def has_started():
            assert self.process.poll() is None, (self.folder / "log").read_text()
            return "Ray runtime started" in (self.folder / "log").read_text()

        wait_until(has_started, what="a Ray node to start")

    def pids(self, title=""):
        """Of its processes whose command line has this in it."""
        found = []
        for pid in [self.process.pid, *descendants(self.process.pid)]:
            with suppress(OSError):
                found += [pid] * (title in Path(f"/proc/{pid}/cmdline").read_text())
        return found

    def kill(self):
        for pid in self.pids() if self.process.poll() is None else ():
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        self.process.wait()

    def cached(self):
        return cached_files(self.folder)


class RayCluster:
    """Keyword arguments are the nodes' settings. Enter an ObjectStore first, for its keys."""

    def __init__(self, size=3, **settings):
        self.size, self.settings, self.nodes = size, settings, []

    def __enter__(self):
        assert is_cut_off(), "Ray runs only in a network namespace of its own; see `make test-ray`"
        self.folder, port = Path(tempfile.mkdtemp(prefix="ray-")), free_port()
        self.address = f"127.0.0.1:{port}"
        (self.folder / "ray_bootstrap_config.yaml").write_text("{}\n")
        quiet = {
            "HOME": str(self.folder),
            "RAY_TMPDIR": str(self.folder),
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": os.urandom(16).hex(),
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": f"http://127.0.0.1:{free_port()}/",
        }
        self._environment = mock.patch.dict(os.environ, quiet)
        self._environment.start()
        try:
            self._start(["--head", f"--port={port}", "--include-dashboard=false"]).await_start()
            for _ in range(self.size - 1):  # nodes that start together can pick one socket's name
                self.add().await_start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def add(self):
        return self._start([f"--address={self.address}"])

    def _start(self, arguments):
        self.nodes.append(Node(self.folder, len(self.nodes), arguments, self.settings))
        return self.nodes[-1]

    def __exit__(self, *_):
        for node in self.nodes:
            node.kill()
        self._environment.stop()
        shutil.rmtree(self.folder, ignore_errors=True)
