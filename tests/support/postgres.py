"""A private Postgres cluster on a free loopback port."""

import os
import shutil
import subprocess
import tempfile
import uuid
from pathlib import Path

import psycopg

from tests.support.scratch import quick_folder
from tests.support.server import free_port


def find_programs():
    """The folder that holds initdb and pg_ctl, or None."""
    if initdb := shutil.which("initdb"):
        return Path(initdb).resolve().parent
    installed = Path("/usr/lib/postgresql").glob("*/bin/initdb")
    return max((p.parent for p in installed), key=lambda p: float(p.parent.name), default=None)


class Cluster:
    def __init__(self, options="", on_disk=False):
        self.options = options
        self.programs, self.port = find_programs(), free_port()
        place = None if on_disk else quick_folder()
        self.folder = Path(tempfile.mkdtemp(prefix="nearkin-postgres-", dir=place))
        self.user = "postgres" if os.geteuid() == 0 else None  # Postgres refuses to run as root
        if self.user:
            shutil.chown(self.folder, self.user)
        self._run("initdb", "-D", "data", "-U", "nearkin", "-A", "trust", "-E", "UTF8", "--no-sync")

    def _run(self, program, *arguments):
        command = [self.programs / program, *arguments]
        subprocess.run(command, cwd=self.folder, user=self.user, check=True, capture_output=True)

    def start(self):
        options = f"-h 127.0.0.1 -p {self.port} -k '' {self.options}"
        self._run("pg_ctl", "-D", "data", "-l", "log", "-w", "-o", options, "start")

    def kill(self):
        self._run("pg_ctl", "-D", "data", "-m", "immediate", "-w", "stop")

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()
        shutil.rmtree(self.folder)

    def new_database(self):
        """The URL of an empty database."""
        server, name = f"postgresql://nearkin@127.0.0.1:{self.port}", f"test_{uuid.uuid4().hex}"
        with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"{server}/{name}"
