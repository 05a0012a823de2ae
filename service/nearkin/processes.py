"""What each of Nearkin's processes sets up for itself."""

import multiprocessing
import os
import resource
import threading
from contextlib import suppress
from pathlib import Path


def exit_with_parent() -> None:
    """A child must not outlive a parent that was killed. All that it does is safe to cut short."""
    if (parent := multiprocessing.parent_process()) is None:
        return

    def watch() -> None:
        parent.join()
        os._exit(1)

    threading.Thread(target=watch, name="parent-watch", daemon=True).start()


def offer_to_oom_killer(pid: int | None) -> None:
    """When Linux runs out of memory, it is to end this process rather than the server."""
    with suppress(OSError):  # the process has ended, or this is not Linux
        Path(f"/proc/{pid}/oom_score_adj").write_text("1000")


def raise_open_file_limit() -> None:
    """Each connection holds a descriptor, and the usual soft limit of 1,024 is soon reached."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 2**20 if hard == resource.RLIM_INFINITY else hard
    with suppress(ValueError, OSError):  # macOS has a lower limit than it reports
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
