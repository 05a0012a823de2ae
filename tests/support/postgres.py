"""A private Postgres cluster on a free loopback port, and a PgBouncer to put in front of it."""

import os
import shutil
import signal
import subprocess
import tempfile
import uuid
from pathlib import Path

import psycopg

from tests.support.scratch import quick_folder
from tests.support.server import free_port, wait_until


def find_programs():
    """The folder that holds initdb and pg_ctl, or None."""
    if initdb := shutil.which("initdb"):
        return Path(initdb).resolve().parent
    installed = Path("/usr/lib/postgresql").glob("*/bin/initdb")
    return max((p.parent for p in installed), key=lambda p: float(p.parent.name), default=None)


def find_pgbouncer():
    return shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")


_USER = "postgres" if os.geteuid() == 0 else None  # neither program will run as root


def _new_folder(place):
    folder = Path(tempfile.mkdtemp(prefix="nearkin-postgres-", dir=place))
    if _USER:
        shutil.chown(folder, _USER)
    return folder


def run_sql(url, statement):
    """The first value that it returns, if any."""
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(statement)
        return cursor.fetchone()[0] if cursor.description else None


class Cluster:
    """Given a `primary`, it is a streaming standby of that."""

    def __init__(self, options="", on_disk=False, primary=None):
        self.options = options
        self.programs, self.port = find_programs(), free_port()
        self.url = f"postgresql://nearkin@127.0.0.1:{self.port}"
        self.folder = _new_folder(None if on_disk else quick_folder())
        if primary:
            self._run("pg_basebackup", "-D", "data", "-d", primary.url, "-RN", "-c", "fast")
        else:
            self._run("initdb", "-D", "data", "-U", "nearkin", "-A", "trust", "-E", "UTF8", "-N")

    def _run(self, program, *arguments):
        command = [self.programs / program, *arguments]
        subprocess.run(command, cwd=self.folder, user=_USER, check=True, capture_output=True)

    def start(self):
        options = f"-h 127.0.0.1 -p {self.port} -k '' {self.options}"
        self._run("pg_ctl", "-D", "data", "-l", "log", "-w", "-o", options, "start")

    def kill(self):
        self._run("pg_ctl", "-D", "data", "-m", "immediate", "-w", "stop")

    def promote(self):
        self._run("pg_ctl", "-D", "data", "-w", "promote")

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        if (self.folder / "data" / "postmaster.pid").exists():
            self.kill()
        shutil.rmtree(self.folder)

    def run_sql(self, statement):
        return run_sql(f"{self.url}/postgres", statement)

    def new_database(self):
        """The URL of an empty database."""
        name = f"test_{uuid.uuid4().hex}"
        self.run_sql(f"CREATE DATABASE {name}")
        return f"{self.url}/{name}"


class Pooler:
    """PgBouncer in transaction mode. Successive transactions get different connections."""

    def __init__(self, cluster, pool_size=3):
        self.port, self.folder, self.pool_size = free_port(), _new_folder(None), pool_size
        self.url = f"postgresql://nearkin@127.0.0.1:{self.port}"
        self._configure(cluster)

    def _configure(self, cluster):
        (self.folder / "pgbouncer.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={cluster.port} user=nearkin\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {self.port}\n"
            "unix_socket_dir =\nauth_type = any\npool_mode = transaction\nserver_round_robin = 1\n"
            f"default_pool_size = {self.pool_size}\nserver_login_retry = 1\n"
        )

    def lead_to(self, cluster):
        self._configure(cluster)
        self.process.send_signal(signal.SIGHUP)

    def in_front_of(self, database_url):
        return f"{self.url}/{database_url.rpartition('/')[2]}"

    def __enter__(self):
        log = self.folder / "log"
        with log.open("w") as output:
            command = [find_pgbouncer(), "pgbouncer.ini"]
            self.process = subprocess.Popen(command, cwd=self.folder, user=_USER, stderr=output)
        wait_until(lambda: "process up" in log.read_text(), 30, "PgBouncer to start")
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        shutil.rmtree(self.folder)
