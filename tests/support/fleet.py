"""Servers and workers that share a database and a bucket, and nothing else."""

import subprocess
import sys
from contextlib import ExitStack, suppress

from tests.support.server import Index, Server


class Fleet(ExitStack):
    """Keyword arguments are settings for all of them."""

    def __init__(self, folder, database_url, storage_url, **settings):
        super().__init__()
        self.folder, self.database_url, self.storage_url = folder, database_url, storage_url
        self.settings, self.members = settings, []

    def member(self, **settings):
        """Not started."""
        settings = {"storage_url": self.storage_url} | self.settings | settings
        data_dir = self.folder / f"member-{len(self.members)}"
        self.members.append(Server(data_dir, self.database_url, **settings))
        return self.members[-1]

    def api(self, **settings):
        return self.enter_context(self.member(background_worker=False, **settings))

    def worker(self, **settings):
        return self.enter_context(Worker(self.member(**settings)))

    def logged_tracebacks(self):
        """Python's own helpers may print one, outside the log's format, when a parent is killed."""
        lines = "".join(m.log.read_text() for m in self.members if m.log.exists()).splitlines()
        return [line for line in lines if line.startswith("{") and "Traceback" in line]


class Worker:
    def __init__(self, member):
        self.member, self.data_dir = member, member.data_dir

    def start(self):
        command, environment = [sys.executable, "-m", "nearkin", "worker"], self.member.environment
        with self.member.log.open("a") as log:
            self.process = subprocess.Popen(command, env=environment, stdout=log, stderr=log)
        return self

    def kill(self):
        self.process.kill()
        self.process.wait()

    __enter__ = start

    def __exit__(self, *_):
        self.process.terminate()
        self.process.wait(60)


def seen_from(server, index):
    return Index(server, index.name)


def cached_files(data_dir):
    """Each file's size, by its name."""
    sizes = {}
    for path in (data_dir / "cache" / "copies").glob("*"):
        with suppress(FileNotFoundError):
            sizes[path.name] = path.stat().st_size
    return sizes
