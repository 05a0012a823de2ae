"""What a container's host does to a server: its variables, its read-only root and its limits."""

import os
import shutil
import subprocess
import sys

import httpx
import numpy as np
import pytest

from nearkin import Client
from nearkin.errors import Misconfigured
from nearkin.settings import Settings
from tests.api.helpers import SMALL_MODEL, refusal
from tests.hosting.patching import patched_python
from tests.support.programs import require
from tests.support.server import Server, ok, wait_until
from tests.support.service_links import service_links

ROWS = np.random.default_rng(0).standard_normal((400, 16), np.float32)
UNSHARE = ["unshare", "--mount", *([] if os.geteuid() == 0 else ["--map-root-user"])]
# Takes the data folder, the folders to make read-only, and the command. Root is bound by modes.
READ_ONLY = """
mount --bind "$1" "$1"
for folder in $2; do mount --rbind $folder $folder && mount -o remount,bind,ro $folder; done
shift 2 && cd /var/tmp && exec env -u TMPDIR setpriv --bounding-set=-dac_override "$@"
"""


@pytest.mark.parametrize("protocol", ["tcp", "udp", "sctp"])
def test_no_variable_of_a_service_is_taken_for_a_setting(monkeypatch, protocol):
    for name in list(os.environ):
        if name.startswith("NEARKIN_"):
            monkeypatch.delenv(name)
    usual = Settings.from_environment()
    # Any setting whose name ends as one of those variables does can be hit by some Service.
    stems = {name.rpartition("_")[0] for name in Settings.model_fields}
    for service in (f"nearkin-{stem}".removesuffix("-") for stem in stems):
        for name, value in service_links(service, protocol).items():
            monkeypatch.setenv(name, value)
    assert os.environ["NEARKIN_PORT"].startswith(protocol)
    assert Settings.from_environment() == usual
    with Client() as client:
        assert "http://127.0.0.1:8000" in repr(client.index("any"))

    monkeypatch.setenv("NEARKIN_PORT", "http://127.0.0.1:9000")
    with pytest.raises(Misconfigured, match="NEARKIN_PORT"):
        Settings.from_environment()


@pytest.mark.parametrize("in_memory", ["", "/dev/shm"], ids=["with /dev/shm", "without it"])
def test_jobs_run_when_only_the_data_folder_can_be_written_to(tmp_path, in_memory):
    can_mount = shutil.which("unshare") and subprocess.run([*UNSHARE, "true"]).returncode == 0
    require(can_mount, "unshare, with leave to mount,")
    # Without /dev/shm the sockets go in the data folder, and this one's path is too long for them.
    data = tmp_path / ("long" * 25)
    server = Server(data, workers=2 if in_memory else 1)
    nearkin = [*UNSHARE, "sh", "-ec", READ_ONLY, "-", data, f"/tmp /var/tmp {in_memory}"]
    nearkin += [sys.executable, "-m", "nearkin"]
    server.command = [*nearkin, "serve", f"--port={server.port}"]
    server.environment |= service_links("nearkin") | service_links("nearkin-qdrant")
    with server:
        index = server.create(16)
        index.add(ROWS)
        index.train(**SMALL_MODEL)
        assert index.settle()["unindexed"] == 0

        # While no job is under way, which would meet the same refusal.
        data.chmod(0o500)
        assert "cannot be written" in refusal(server.http.get("/readyz"), 503)
        data.chmod(0o700)
        ok(server.http.get("/readyz"))

        if in_memory:
            for command in (["backup"], ["restore", f"--index={index.name}", "--as=again"]):
                subprocess.run([*nearkin, *command, data / "saved", "--data-dir", data], check=True)

        # SQLite erases by way of a temporary file, once its catalogue has outgrown its cache.
        bulky = server.create(16)
        bulky.add(ROWS[:40], metadata=[{"text": "x" * 500_000}] * 40)
        index.drop()
    log = server.log.read_text()
    assert ("jobs start slowly" in log) == bool(in_memory)
    # A flush's read may put off the checkpoint, but only after VACUUM has used its temporary file.
    assert log.count("will erase") == log.count("will erase what was deleted: a long read")
    assert "Traceback" not in log


NO_PROCESSES = """
import errno, os, sys
from multiprocessing import util

def spawn(*arguments, real=util.spawnv_passfds):
    if "worker" in sys.argv and os.path.exists(os.environ["WHILE_THIS_EXISTS"]):
        raise OSError(errno.EAGAIN, "Resource temporarily unavailable")
    return real(*arguments)

util.spawnv_passfds = spawn
"""


@pytest.mark.parametrize("workers", [1, 2])
def test_a_server_is_not_ready_while_its_worker_can_run_no_job(tmp_path, workers):
    (flag := tmp_path / "flag").touch()
    server = Server(tmp_path / "data", workers=workers)
    server.environment |= patched_python(tmp_path, NO_PROCESSES) | {"WHILE_THIS_EXISTS": str(flag)}

    def readiness(status):
        answer = httpx.get(f"{server.url}/readyz", trust_env=False, timeout=60)
        return answer.status_code == status and answer

    with server:
        index = server.create(16)
        index.add(ROWS)
        job = ok(index.post("compact"), 202)
        assert "worker keeps failing" in refusal(wait_until(lambda: readiness(503)), 503)
        assert "cannot start a process for its jobs" in server.log.read_text()
        flag.unlink()
        assert server.finish(job)["state"] == "succeeded"
        wait_until(lambda: readiness(200))
    assert "Traceback" not in server.log.read_text()
