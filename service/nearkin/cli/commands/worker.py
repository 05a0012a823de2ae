"""Runs the worker until it is told to stop."""

import os
import select
import signal
import sys
import tempfile
import threading
from contextlib import closing

from nearkin.engine.opening import open_store
from nearkin.host import runtime_folder, temporary_folder
from nearkin.jobs.worker import Worker
from nearkin.logs import configure_logging
from nearkin.settings import Settings


def run_worker(supervised: bool) -> None:
    """A supervised worker also stops when its standard input closes, as its server's death does."""
    stopping = threading.Event()
    # A handler cannot set the event itself: the thread that it interrupts may hold its lock.
    signalled, signalling = os.pipe()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: os.write(signalling, b"."))

    def stop_when_told() -> None:
        select.select([signalled, sys.stdin.fileno()] if supervised else [signalled], [], [])
        stopping.set()

    threading.Thread(target=stop_when_told, daemon=True).start()
    settings = Settings.from_environment()
    configure_logging()
    with closing(open_store(settings)) as store:
        if not temporary_folder():  # the fork server's socket goes there
            tempfile.tempdir = str(runtime_folder(settings.data_dir))
        Worker(store).run(stopping)
