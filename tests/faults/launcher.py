"""Starts `nearkin` commands by forking a process that has already imported them.

Imports are most of what a restart costs. The launcher opens no store, so each command begins with
nothing in memory but code.
"""

import gc
import importlib
import json
import os
import runpy
import signal
import subprocess
import sys
import threading
from pathlib import Path

_MODULES = (
    *("nearkin.cli.main", "nearkin.cli.commands.serve", "nearkin.cli.commands.worker"),
    *("nearkin.api.app", "nearkin.catalogue.database.postgres"),
    *("sqlalchemy.dialects.sqlite", "sqlalchemy.dialects.postgresql.psycopg"),
)


class Launcher(subprocess.Popen):
    def __init__(self):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        super().__init__([sys.executable, "-m", __name__], **pipes, text=True, bufsize=1)
        self._turn = threading.Lock()

    def launch(self, command, environment, log):
        """Returns the id of the new process, which is not the caller's child."""
        with self._turn:
            print(json.dumps([command, environment, str(log)]), file=self.stdin)
            return int(self.stdout.readline())


def _become(command, environment, log):
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    with Path(os.devnull).open() as nothing, Path(log).open("a") as output:
        for file, descriptor in ((nothing, 0), (output, 1), (output, 2)):
            os.dup2(file.fileno(), descriptor)
    os.environ.clear()
    os.environ.update(environment)
    sys.argv[1:] = [command]
    runpy.run_module("nearkin", run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    for module in _MODULES:
        importlib.import_module(module)
    gc.freeze()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # so that none is left a zombie
    for line in sys.stdin:
        if not (pid := os.fork()):
            _become(*json.loads(line))
            break
        print(pid, flush=True)
