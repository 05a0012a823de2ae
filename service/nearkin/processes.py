"""What each of Nearkin's processes sets up for itself."""

import multiprocessing
import os
import threading


def exit_with_parent() -> None:
    """A child must not outlive a parent that was killed. All that it does is safe to cut short."""
    if (parent := multiprocessing.parent_process()) is None:
        return

    def watch() -> None:
        parent.join()
        os._exit(1)

    threading.Thread(target=watch, name="parent-watch", daemon=True).start()
