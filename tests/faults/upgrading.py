"""Upgrades a data folder as a server and its worker would, and is killed at a chosen step.

python -m tests.faults.upgrading FOLDER STEP COUNT
"""

import os
import signal
import sys
import time
from itertools import count
from pathlib import Path

from sqlalchemy import Engine, event

from tests.support.stepped import SteppedEngine


def upgrade(folder, fatal_step, fatal_count):
    """A step is the start of an SQL statement, or the suffix of a file that was just written."""
    times = count(1)

    def step(taken):
        if taken.startswith(fatal_step) and next(times) == fatal_count:
            os.kill(os.getpid(), signal.SIGKILL)

    event.listen(Engine, "after_cursor_execute", lambda _, __, statement, *rest: step(statement))
    local = SteppedEngine(folder, None, lease_seconds=0.5)
    # Flushes and the import are left alone, since they change what a client reads.
    while due := [job for job in local.due() if job.kind == "compact"]:
        if job := next(filter(None, map(local.scheduler.queue.claim, due)), None):
            local.attempt(job, lambda key: step(Path(key).suffix))
        else:
            time.sleep(0.1)  # for the lease of a job that was killed
    local.close()


if __name__ == "__main__":
    upgrade(Path(sys.argv[1]), sys.argv[2], int(sys.argv[3]))
