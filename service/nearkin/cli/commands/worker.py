"""Runs the worker until it is told to stop."""

import os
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


class _Stopping(threading.Event):
    """An event that also counts as set once a signal has come, though that wakes no `wait`.

    A handler must not call `set`, since the thread that it interrupts may hold the event's lock.
    """

    _was_signalled = False

    def on_signal(self, *_: object) -> None:
        self._was_signalled = True

    def is_set(self) -> bool:
        return self._was_signalled or super().is_set()


def run_worker(supervised: bool) -> None:
    """A supervised worker also stops when its standard input closes, as its server's death does."""
    stopping = _Stopping()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, stopping.on_signal)

    def stop_with_server() -> None:
        os.read(sys.stdin.fileno(), 1)
        stopping.set()

    if supervised:
        threading.Thread(target=stop_with_server, daemon=True).start()
    settings = Settings.from_environment()
    configure_logging()
    with closing(open_store(settings)) as store:
        if not temporary_folder():  # the fork server's socket goes there
            tempfile.tempdir = str(runtime_folder(settings.data_dir))
        Worker(store).run(stopping)
