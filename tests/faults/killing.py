"""Ends a server's processes at random moments, while a ledger's load runs."""

import os
import random
import signal
import socket
import time
from contextlib import closing, suppress

from nearkin.indexes.store import Store
from nearkin.maintenance.check import check_store
from tests.jobs.watching import descendants, jobs_of, still_running
from tests.support.server import Server, wait_until

# A short lease and a small log keep jobs running, and starting again, most of the time.
BUSY = {"lease_seconds": 1, "max_tail_bytes": 2**22}
EXCUSED = ("no answer", "overloaded", "unavailable")  # a flush can lose all of its attempts


def send_signal(pids, number):
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, number)


def worker_of(server):
    """The worker, followed by all that it has started."""
    return wait_until(lambda: descendants(server.process.pid), what="a worker")


def job_processes(server):
    """The server starts the worker, which starts a helper, which starts them."""
    return descendants(server.process.pid, generations=[3])


class Killer:
    def __init__(self, server, load, seed=0):
        self.server, self.load, self.random = server, load, random.Random(seed)
        self.slowest_exit = 0

    def strike(self, target):
        """Waits for some writes and, more often than not, for a job to be under way."""
        load = self.load
        load.wait_for("writes acknowledged", self.random.randint(1, 8))
        if target == "job" or self.random.random() < 0.6:
            wait_until(lambda: load.raise_failures() or self.job_processes(), pause=0.1)
        load.keep_up_for(self.random.uniform(0, 0.15))
        load.count("kills during a job", bool(jobs_of(load.index, state="running")))
        getattr(self, f"kill_{target}")()
        load.count(f"kills of {target}")
        load.troubles += 1

    def job_processes(self):
        return job_processes(self.server)

    def kill_job(self):
        send_signal(wait_until(self.job_processes), signal.SIGKILL)

    def kill_worker(self):
        started = worker_of(self.server)
        send_signal(started[:1], signal.SIGKILL)
        self._await_exit(started)

    def kill_server(self, with_children=False):
        started = worker_of(self.server)
        send_signal([self.server.process.pid, *started * with_children], signal.SIGKILL)
        self.server.kill()
        self._await_exit(started)
        self.server.start()

    def kill_all(self):
        self.kill_server(with_children=True)

    def _await_exit(self, pids):
        began = time.monotonic()
        wait_until(lambda: not still_running(pids), 60, "orphans to end")
        self.slowest_exit = max(self.slowest_exit, time.monotonic() - began)


class Launched:
    """A command that a `Launcher` has started, with the methods of a Popen that a Server uses."""

    def __init__(self, launcher, command, server):
        self.pid = launcher.launch(command, server.environment, server.log)

    def poll(self):
        return None if still_running([self.pid]) else "ended"

    def wait(self, seconds=60):
        wait_until(self.poll, seconds, "a process to end", pause=0.01)

    def kill(self):
        send_signal([self.pid], signal.SIGKILL)

    def terminate(self):
        send_signal([self.pid], signal.SIGTERM)


class LaunchedServer(Server):
    """A server and a separate worker, which a launcher starts at a fraction of the usual cost."""

    def __init__(self, launcher, *store, **settings):
        super().__init__(*store, background_worker=False, **settings)
        self.launcher = launcher

    def spawn(self):
        wait_until(self._is_port_free, what="the last server's threads to let go of its port")
        return Launched(self.launcher, "serve", self)

    def _is_port_free(self):
        with suppress(OSError), socket.create_server(("127.0.0.1", self.port)):
            return True

    def start_worker(self):
        self.worker = Launched(self.launcher, "worker", self)

    def __enter__(self):
        self.start().start_worker()
        return self

    def __exit__(self, *_):
        self.worker.terminate()
        self.stop()
        self.worker.wait()


class LaunchedKiller(Killer):
    """Nothing supervises its worker, whose jobs go on while the server is down."""

    def job_processes(self):
        assert self.server.worker.poll() is None, "the worker has ended by itself"
        return descendants(self.server.worker.pid, generations=[2])

    def kill_worker(self, with_server=False):
        worker = self.server.worker.pid
        started = [worker, *descendants(worker)]
        send_signal(
            [self.server.process.pid, *started] if with_server else [worker], signal.SIGKILL
        )
        self._await_exit(started)
        self.server.start_worker()

    def kill_server(self):
        self.server.kill()
        self.server.start()

    def kill_all(self):
        self.kill_worker(with_server=True)
        self.kill_server()


def check_after(server):
    """Nothing is damaged or stray, and no error went unexplained."""
    with closing(Store(server.settings())) as store:
        report = check_store(store)
    assert (report.is_sound, report.strays) == (True, []), report
    # Python's own helpers may print one, outside the log's format, when a parent is killed.
    logged = [line for line in server.log.read_text().splitlines() if line.startswith("{")]
    assert logged
    assert [line for line in logged if "Traceback" in line] == []
