"""Keeps what is stored from the machine's other users, whatever the umask."""

import logging
import os
import stat
from contextlib import suppress
from pathlib import Path

logger = logging.getLogger(__name__)

FOLDER_MODE, _FILE_MODE, _READ_ONLY_MODE = 0o700, 0o600, 0o400
_OTHERS = stat.S_IRWXG | stat.S_IRWXO


def create_private_file(path: Path) -> None:
    """Creates an empty file. One that exists is not opened, which would drop SQLite's locks."""
    with suppress(FileExistsError):
        path.touch(_FILE_MODE, exist_ok=False)
        if os.geteuid() == 0:  # or after `sudo nearkin check`, the server could not read it
            folder = path.parent.stat()
            with suppress(PermissionError):  # a container's root may lack the capability
                os.chown(path, folder.st_uid, folder.st_gid, follow_symlinks=False)


def make_read_only(path: Path) -> None:
    with suppress(OSError):  # it has been removed, is another user's, or the disk has no modes
        if stat.S_IMODE(path.lstat().st_mode) != _READ_ONLY_MODE and not path.is_symlink():
            path.chmod(_READ_ONLY_MODE)


def make_private(path: Path) -> None:
    """Closes a file, or a folder and all in it, to others. Links in a folder are not followed."""
    try:
        with suppress(FileNotFoundError):
            if path.is_dir():
                for entry in path.iterdir():
                    if not entry.is_symlink():
                        make_private(entry)
            _close_to_others(path)
    except OSError as error:  # it is another user's, or on a file system without modes
        logger.warning("other users may be able to read %s: %s", path, error.strerror)


def close_data_folder(folder: Path) -> None:
    """Closes the folder itself, unless it is one that others need, as `.` or /tmp may be.

    Requires that the store's own entries are private already, so nothing is exposed if it fails.
    """
    with suppress(OSError):
        is_shared = folder.stat().st_mode & stat.S_ISVTX
        if not is_shared and not any(entry.stat().st_mode & _OTHERS for entry in folder.iterdir()):
            _close_to_others(folder)


def _close_to_others(path: Path) -> None:
    if (mode := stat.S_IMODE(path.stat().st_mode)) & _OTHERS:
        path.chmod(mode & ~_OTHERS)
