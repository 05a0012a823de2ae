"""Where to keep stores that are synced and deleted thousands of times."""

import shutil
from pathlib import Path


def quick_folder():
    """One in memory if there is room, or None for the usual temporary folder."""
    memory = Path("/dev/shm")
    return memory if memory.is_dir() and shutil.disk_usage(memory).free > 2**32 else None
