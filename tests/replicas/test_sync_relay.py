"""The relay on a disk that fails. .ci/test_replicas.py shows it syncing the stack that we ship."""

import shutil
import subprocess
import sys

import httpx
import pytest
from obstore.exceptions import BaseError

from tests.support.programs import require
from tests.support.server import free_port, wait_until


def is_up(endpoint):
    try:
        return httpx.get(f"{endpoint}/healthz", trust_env=False).is_success
    except httpx.TransportError:
        return False


def test_a_write_that_cannot_be_synced_is_not_acknowledged(s3, tmp_path):
    require(shutil.which("strace"), "strace")
    url, address = s3.new_url(), f"127.0.0.1:{free_port()}"
    s3.client(url).put("earlier", b"text")
    failing = ["strace", "-Df", "-e", "syncfs", "-e", "inject=syncfs:error=EIO"]
    relay = [sys.executable, "-m", "nearkin.storage.sync_relay", address]
    command = [*failing, "-o", tmp_path / "trace", *relay, f"127.0.0.1:{s3.ports['s3.port']}"]
    with subprocess.Popen([*command, s3.folder], stderr=subprocess.PIPE, text=True) as process:
        try:
            wait_until(lambda: is_up(f"http://{address}"), 60, "the relay to start")
            client = s3.client(url, endpoint=f"http://{address}", retry_config={"max_retries": 0})
            assert client.get("earlier").bytes() == b"text"
            with pytest.raises(BaseError):
                client.put("later", b"text")
            assert "Input/output error" in process.stderr.readline()
        finally:
            process.terminate()
