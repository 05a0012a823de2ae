"""A real nginx on a free loopback port."""

import os
import shutil
import socket
import subprocess
from contextlib import contextmanager

from tests.support.programs import require
from tests.support.server import wait_until

_BUFFERS = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")


@contextmanager
def running_nginx(folder, port, http):
    """`http` is the inside of the http block, and must listen on `port`."""
    program = shutil.which("nginx", path=f"{os.environ['PATH']}:/usr/sbin")
    require(program, "nginx")
    paths = "".join(f"{name}_temp_path {folder / name};" for name in _BUFFERS)
    (folder / "nginx.conf").write_text(
        f"daemon off; master_process off; pid {folder}/pid; events {{}}\n"
        + ("user root;" if os.geteuid() == 0 else "")
        + f"http {{ access_log off; {paths}\n{http}\n}}"
    )
    command = [program, "-e", folder / "log", "-c", folder / "nginx.conf"]

    def is_listening():
        assert nginx.poll() is None, (folder / "log").read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen(command) as nginx:
        try:
            wait_until(is_listening, what="nginx to start")
            yield
        finally:
            nginx.kill()  # with no master, it misses a SIGTERM that comes just before it sleeps
