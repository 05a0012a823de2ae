"""Runs uvicorn, with the worker beside it."""

import logging
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import uvicorn

from nearkin.api.admission.access import is_loopback
from nearkin.api.monitoring.counters import shared_counters
from nearkin.api.transport.protocol import KEEP_ALIVE_SECONDS, HttpProtocol
from nearkin.cli.startup import open_migrated_store
from nearkin.errors import Misconfigured
from nearkin.settings import Settings

logger = logging.getLogger(__name__)


def run_server() -> None:
    settings = Settings.from_environment()
    if not settings.api_key and not is_loopback(settings.host):
        raise Misconfigured(
            f"serving on {settings.host!r} would open the store to the network; set "
            "NEARKIN_API_KEY, or serve on 127.0.0.1"
        )
    open_migrated_store(settings).close()
    # uvicorn raises the signal again once it has shut down; the worker must still be stopped.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    worker = _supervised_worker() if settings.background_worker else nullcontext()
    with worker, shared_counters(settings.workers):
        uvicorn.run(
            "nearkin.api.app:create_served_app",
            factory=True,
            host=settings.host,
            port=settings.port,
            workers=settings.workers,
            http=HttpProtocol,
            lifespan="on",
            ws="none",
            log_config=None,
            log_level=max(logging.INFO, logging.getLogger("nearkin").level),
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=KEEP_ALIVE_SECONDS,
            timeout_lame_duck=settings.drain_seconds,
            timeout_graceful_shutdown=settings.shutdown_seconds,
        )


@contextmanager
def _supervised_worker() -> Iterator[None]:
    """Restarts the worker whenever it ends. It stops by itself once its standard input closes."""
    stopping = threading.Event()

    def supervise() -> None:
        command = [sys.executable, "-P", "-m", "nearkin", "worker", "--supervised"]
        while not stopping.is_set():
            with subprocess.Popen(command, stdin=subprocess.PIPE) as worker:
                while worker.poll() is None and not stopping.wait(0.5):
                    pass
            if not stopping.wait(0.5):
                logger.error("the worker ended with status %s; restarting it", worker.returncode)

    supervisor = threading.Thread(target=supervise, name="worker-supervisor")
    supervisor.start()
    try:
        yield
    finally:
        stopping.set()
        supervisor.join()
